//! Holding, connecting, moving and annotating tenants.

use std::collections::BTreeMap;

use serde::Serialize;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{IntakeError, check_tenant};
use crate::store::{Result, Store};

#[derive(Debug, Serialize, sqlx::FromRow)]
pub struct TenantRow {
    pub name: String,
    pub held: bool,
    pub incidents: i64,
    /// Incidents that wait for the tenant to be connected.
    pub held_incidents: i64,
    /// Incidents that wait for a worker, by queue.
    #[sqlx(json)]
    pub waiting: BTreeMap<String, i64>,
    pub note: Option<String>,
}

#[derive(Debug, Default, sqlx::FromRow)]
pub struct TenantSettings {
    pub held: bool,
    pub note: Option<String>,
}

/// A tenant's held incidents.
#[derive(sqlx::FromRow)]
pub struct Parked {
    /// How many incidents have each size of evidence, in bytes.
    pub sizes: Json<Vec<(u64, u64)>>,
    pub note_bytes: i32,
}

impl Store {
    /// Every tenant that has incidents, a hold or a note.
    pub async fn list_tenants(&self) -> Result<Vec<TenantRow>> {
        sqlx::query_as(
            "WITH known AS (SELECT tenant AS name, count(*) AS incidents FROM triage.incidents GROUP BY 1),
             queued AS (
                 SELECT tenant AS name, sum(parked)::bigint AS parked,
                        jsonb_object_agg(queue, waiting) FILTER (WHERE waiting > 0) AS waiting
                 FROM (SELECT tenant, queue, count(*) FILTER (WHERE state <> 'parked') AS waiting,
                              count(*) FILTER (WHERE state = 'parked') AS parked
                       FROM triage.waiting GROUP BY 1, 2) by_queue
                 GROUP BY 1)
             SELECT name, coalesce(held, false) AS held, coalesce(incidents, 0) AS incidents,
                    coalesce(parked, 0) AS held_incidents, coalesce(waiting, '{}') AS waiting, note
             FROM known FULL JOIN triage.tenants USING (name) LEFT JOIN queued USING (name)
             WHERE held OR note IS NOT NULL OR resource IS NOT NULL OR incidents > 0
             ORDER BY name",
        )
        .fetch_all(&self.pool)
        .await
        .map_err(Into::into)
    }

    /// Fails unless something is stored about the tenant, so that a misspelt name does not pass for done.
    pub async fn require_tenant(&self, tenant: &str) -> Result<(), IntakeError> {
        check_tenant(tenant)?;
        let found = sqlx::query(
            "SELECT FROM triage.tenants WHERE name = $1
             UNION ALL SELECT FROM triage.alerts WHERE tenant = $1
             UNION ALL SELECT FROM triage.rejected WHERE tenant = $1
             UNION ALL SELECT FROM triage.usage_archive WHERE tenant = $1
             UNION ALL SELECT FROM triage.actions WHERE tenant = $1
             LIMIT 1",
        );
        let found = found.bind(tenant).fetch_optional(&self.pool).await?;
        (found.map(drop)).ok_or_else(|| IntakeError::UnknownTenant(tenant.into()))
    }

    /// The held tenants, by name.
    pub async fn held_tenants(&self) -> Result<Vec<String>> {
        let held = sqlx::query_scalar("SELECT name FROM triage.tenants WHERE held ORDER BY name");
        Ok(held.fetch_all(&self.pool).await?)
    }

    /// Stops triage for a tenant, known or not. Returns how many waiting incidents that parked.
    pub async fn hold_tenant(&self, tenant: &str, actor: &str) -> Result<u64, IntakeError> {
        let mut transaction = self.change_undeclared(tenant, actor).await?;
        let parked = hold(&mut transaction, tenant).await?;
        transaction.commit().await?;
        Ok(parked)
    }

    pub async fn parked(&self, tenant: &str) -> Result<Parked, IntakeError> {
        check_tenant(tenant)?;
        let parked = sqlx::query_as(
            "SELECT (SELECT coalesce(jsonb_agg(jsonb_build_array(incidents, bytes)), '[]')
                     FROM (SELECT count(*) AS incidents, avg(bytes)::bigint AS bytes FROM triage.waiting
                           WHERE tenant = $1 AND state = 'parked' GROUP BY bytes / 256) sizes) AS sizes,
                    coalesce((SELECT octet_length(note) FROM triage.tenants WHERE name = $1), 0) AS note_bytes",
        );
        Ok(parked.bind(tenant).fetch_one(&self.pool).await?)
    }

    /// The queues in which the tenant has held incidents.
    pub async fn parked_queues(&self, tenant: &str) -> Result<Vec<String>, IntakeError> {
        check_tenant(tenant)?;
        let query = sqlx::query_scalar(
            "SELECT DISTINCT queue FROM triage.waiting WHERE tenant = $1 AND state = 'parked'",
        );
        Ok(query.bind(tenant).fetch_all(&self.pool).await?)
    }

    /// Lifts the hold and releases the held incidents into `backlog_queue`. Returns how many.
    pub async fn connect_tenant(
        &self,
        tenant: &str,
        backlog_queue: &str,
        actor: &str,
    ) -> Result<u64, IntakeError> {
        self.require_queue(backlog_queue).await?;
        let mut transaction = self.change_undeclared(tenant, actor).await?;
        let released = connect(&mut transaction, tenant, Some(backlog_queue)).await?;
        let released = released.ok_or_else(|| IntakeError::NotHeld(tenant.into()))?;
        transaction.commit().await?;
        Ok(released)
    }

    /// Frees incidents that a worker or `triage.enqueue` parked in a transaction which outlasted their tenant's hold.
    pub async fn release_stranded(&self) -> Result<u64> {
        let stranded: Vec<String> = sqlx::query_scalar(
            "SELECT triage.parked_tenants() EXCEPT SELECT name FROM triage.tenants WHERE held",
        )
        .fetch_all(&self.pool)
        .await?;
        let mut released = 0;
        for tenant in &stranded {
            let releasing = async {
                let mut transaction = self.lock_tenants(&[tenant]).await?;
                let released = release(&mut transaction, tenant, None).await?;
                transaction.commit().await.map(|()| released)
            };
            released += self.pool.in_time(releasing).await?;
        }
        Ok(released)
    }

    /// Moves a tenant's waiting incidents, from one queue or from all. Returns how many.
    pub async fn move_tenant(
        &self,
        tenant: &str,
        from: Option<&str>,
        to: &str,
    ) -> Result<u64, IntakeError> {
        self.require_tenant(tenant).await?;
        for queue in from.into_iter().chain([to]) {
            self.require_queue(queue).await?;
        }
        let mut transaction = self.lock_whole_tenant(tenant).await?;
        let moved = sqlx::query(
            "WITH moved AS (
                 UPDATE triage.waiting
                 -- What waited on one queue's model has no reason to wait in another.
                 SET queue = $3, model = NULL, state = triage.state_at(due_at, now())
                 WHERE tenant = $1 AND queue <> $3 AND queue = coalesce($2, queue) AND state <> 'parked'
                 RETURNING incident_id)
             UPDATE triage.incidents SET queue = $3 FROM moved WHERE id = incident_id",
        );
        let moved = moved
            .bind(tenant)
            .bind(from)
            .bind(to)
            .execute(&mut *transaction)
            .await?;
        sqlx::query("SELECT triage.wake($1, 'work')")
            .bind(to)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(moved.rows_affected())
    }

    /// Sets or clears the text that goes into this tenant's prompts.
    pub async fn set_tenant_note(
        &self,
        tenant: &str,
        note: Option<&str>,
        actor: &str,
    ) -> Result<(), IntakeError> {
        let mut transaction = self.change_undeclared(tenant, actor).await?;
        let set = sqlx::query(
            "INSERT INTO triage.tenants (name, note) VALUES ($1, $2)
             ON CONFLICT ON CONSTRAINT tenants_pkey DO UPDATE SET note = excluded.note",
        );
        set.bind(tenant)
            .bind(note)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub async fn tenant_settings(&self, tenant: &str) -> Result<TenantSettings> {
        let settings =
            sqlx::query_as("SELECT held, note FROM triage.tenants WHERE name = $1").bind(tenant);
        Ok(settings
            .fetch_optional(&self.pool)
            .await?
            .unwrap_or_default())
    }
}

/// Returns how many waiting incidents it parked.
pub async fn hold(connection: &mut PgConnection, tenant: &str) -> sqlx::Result<u64> {
    let query = sqlx::query(
        "WITH held AS (
             INSERT INTO triage.tenants (name, held) VALUES ($1, true)
             ON CONFLICT ON CONSTRAINT tenants_pkey DO UPDATE SET held = true)
         UPDATE triage.waiting SET state = 'parked', model = NULL WHERE tenant = $1 AND state <> 'parked'",
    );
    Ok(query
        .bind(tenant)
        .execute(connection)
        .await?
        .rows_affected())
}

/// Returns how many incidents it released, or `None` if the tenant was not held.
pub async fn connect(
    connection: &mut PgConnection,
    tenant: &str,
    queue: Option<&str>,
) -> sqlx::Result<Option<u64>> {
    let lift = sqlx::query(
        "UPDATE triage.tenants SET held = false
         WHERE name = $1 AND held AND set_config('triage.into_queue', coalesce($2, ''), true) IS NOT NULL",
    );
    match lift
        .bind(tenant)
        .bind(queue)
        .execute(&mut *connection)
        .await?
        .rows_affected()
    {
        0 => Ok(None),
        _ => release(connection, tenant, queue).await.map(Some),
    }
}

/// Makes the parked incidents of a tenant that is not held due, in `queue` or where they are.
async fn release(
    connection: &mut PgConnection,
    tenant: &str,
    queue: Option<&str>,
) -> sqlx::Result<u64> {
    let by_queue: Vec<i64> = sqlx::query_scalar(
        "WITH released AS (
             UPDATE triage.waiting SET queue = coalesce($2, queue), state = 'due', due_at = clock_timestamp()
             WHERE tenant = $1 AND state = 'parked'
               AND NOT EXISTS (SELECT FROM triage.tenants WHERE name = $1 AND held)
             RETURNING incident_id, queue),
         moved AS (
             UPDATE triage.incidents i SET queue = r.queue FROM released r
             WHERE i.id = r.incident_id AND i.queue <> r.queue)
         SELECT count(*), triage.wake(queue, 'work')::text FROM released GROUP BY queue",
    )
    .bind(tenant)
    .bind(queue)
    .fetch_all(connection)
    .await?;
    Ok(by_queue.iter().sum::<i64>() as u64)
}
