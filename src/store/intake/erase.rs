//! Removing everything that is stored about a tenant.

use std::time::Duration;

use super::{IntakeError, Store};

const LOOK_AGAIN: Duration = Duration::from_millis(100);

/// With no lease left and nothing due, no worker can write anything more for the tenant.
const STEPS: [&str; 8] = [
    "DELETE FROM triage.waiting WHERE tenant = $1",
    "DELETE FROM triage.alerts WHERE tenant = $1",
    "DELETE FROM triage.attempts WHERE tenant = $1",
    "DELETE FROM triage.verdict_log WHERE tenant = $1",
    "DELETE FROM triage.usage_archive WHERE tenant = $1",
    "DELETE FROM triage.rejected WHERE tenant = $1",
    "DELETE FROM triage.tenants WHERE name = $1",
    "SELECT triage.erase_output($1)",
];

impl Store {
    /// Holds the tenant, lets its calls in flight end, then erases it in one transaction.
    /// Returns how many incidents it had.
    pub async fn erase_tenant(&self, tenant: &str) -> Result<u64, IntakeError> {
        self.require_tenant(tenant).await?;
        loop {
            // Again each time, since a failed call puts its incident back.
            self.hold_tenant(tenant).await?;
            if let Some(erased) = self.erase_if_idle(tenant).await? {
                self.forget_turn(tenant).await?;
                return Ok(erased);
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// Taking a live lease away would free its slot while the call goes on, and overfill the valve.
    async fn erase_if_idle(&self, tenant: &str) -> Result<Option<u64>, IntakeError> {
        let mut transaction = self.lock_whole_tenant(tenant).await?;
        sqlx::query(
            "DELETE FROM triage.running WHERE tenant = $1 AND lease_until < clock_timestamp()",
        )
        .bind(tenant)
        .execute(&mut *transaction)
        .await?;
        let busy: bool = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM triage.running WHERE tenant = $1)
                 OR EXISTS (SELECT FROM triage.waiting WHERE tenant = $1 AND due_at IS NOT NULL)",
        )
        .bind(tenant)
        .fetch_one(&mut *transaction)
        .await?;
        if busy {
            return Ok(None);
        }
        let incidents = sqlx::query("DELETE FROM triage.incidents WHERE tenant = $1");
        let erased = incidents
            .bind(tenant)
            .execute(&mut *transaction)
            .await?
            .rows_affected();
        for step in STEPS {
            sqlx::query(step)
                .bind(tenant)
                .execute(&mut *transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(Some(erased))
    }

    /// A queue remembers whose turn it was last. This is apart from the rest because claims wait for its lock.
    async fn forget_turn(&self, tenant: &str) -> Result<(), IntakeError> {
        let mut transaction = self.pool().begin().await?;
        for step in [
            "SELECT triage.lock_queue(queue) FROM triage.queue_state WHERE turn = $1 ORDER BY queue",
            "UPDATE triage.queue_state SET turn = '' WHERE turn = $1",
        ] {
            sqlx::query(step)
                .bind(tenant)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }
}
