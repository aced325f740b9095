//! Removing everything that is stored about a tenant.

use std::time::Duration;

use super::{IntakeError, Store};

const LOOK_AGAIN: Duration = Duration::from_millis(100);

impl Store {
    /// Holds the tenant, lets its calls in flight end, then erases it in one transaction.
    /// Returns how many incidents it had.
    pub async fn erase_tenant(&self, tenant: &str) -> Result<u64, IntakeError> {
        self.require_tenant(tenant).await?;
        loop {
            // Again each time, since a failed call puts its incident back.
            self.hold_tenant(tenant, "erasure").await?;
            if let Some(erased) = self.erase_if_idle(tenant).await? {
                self.forget_turn(tenant).await?;
                // What was posted meanwhile is left whole, and its tenant is no longer held.
                self.release_stranded().await?;
                return Ok(erased);
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    async fn erase_if_idle(&self, tenant: &str) -> Result<Option<u64>, IntakeError> {
        let mut transaction = self.lock_whole_tenant(tenant).await?;
        let erase = sqlx::query_scalar("SELECT triage.erase_tenant($1)").bind(tenant);
        let erased: Option<i64> = erase.fetch_one(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(erased.map(i64::unsigned_abs))
    }

    /// A queue remembers whose turn it was last. This is apart from the rest because claims wait for its lock.
    async fn forget_turn(&self, tenant: &str) -> Result<(), IntakeError> {
        let mut transaction = self.pool.begin().await?;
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
