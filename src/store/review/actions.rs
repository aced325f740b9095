//! What people do: reviews, their agreement with the model, and the log of every action.

use crate::incident::Verdict;
use crate::records::{Action, Agreement, LoggedAction};
use crate::store::{Result, Store};

const MOST_RULES: i64 = 200;

impl Store {
    /// Stores and logs an analyst's verdict. False if the incident has no verdict to review.
    pub async fn review(
        &self,
        incident: i64,
        analyst: &str,
        verdict: Verdict,
        note: &str,
    ) -> Result<bool> {
        // The decision is marked on its entities.
        self.index_entities(&[incident]).await?;
        sqlx::query_scalar("SELECT triage.review($1, $2, $3, $4)")
            .bind(incident)
            .bind(analyst)
            .bind(<&str>::from(verdict))
            .bind(note)
            .fetch_one(&self.pool)
            .await
            .map_err(Into::into)
    }

    /// Queues an incident again and logs it. False if it is waiting or in flight, or an oversized alert's.
    pub async fn retriage(&self, incident: i64, actor: &str) -> Result<bool> {
        let logged = sqlx::query(
            "WITH again AS MATERIALIZED (SELECT triage.triage_again(ARRAY[$1], false) AS sent)
             INSERT INTO triage.actions (actor, action, target, tenant, detail)
             SELECT $2, 'retriage', id::text, tenant, 'sent to the queue ' || queue
             FROM triage.incidents, again WHERE id = $1 AND sent > 0",
        )
        .bind(incident)
        .bind(actor)
        .execute(&self.pool)
        .await?;
        Ok(logged.rows_affected() > 0)
    }

    pub async fn is_oversized(&self, incident: i64) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM triage.verdict_log WHERE incident_id = $1 AND reason = 'oversized')",
        )
        .bind(incident)
        .fetch_one(&self.pool)
        .await
        .map_err(Into::into)
    }

    /// The most reviewed rules first.
    pub async fn agreement(&self, tenant: Option<&str>) -> Result<Vec<Agreement>> {
        sqlx::query_as(
            "SELECT rule, sum(reviewed) AS reviewed, sum(agreed) AS agreed, sum(missed) AS missed,
                    sum(simulated) AS simulated
             FROM triage.agreement WHERE $1 IS NULL OR tenant = $1
             GROUP BY rule ORDER BY 2 DESC, rule LIMIT $2",
        )
        .bind(tenant)
        .bind(MOST_RULES)
        .fetch_all(&self.pool)
        .await
        .map_err(Into::into)
    }

    pub async fn log_action(&self, action: &Action) -> Result<()> {
        sqlx::query(
            "INSERT INTO triage.actions (actor, action, target, tenant, detail)
             VALUES ($1, $2, $3, $4, $5)",
        )
        .bind(&action.actor)
        .bind(&action.action)
        .bind(&action.target)
        .bind(&action.tenant)
        .bind(&action.detail)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Newest first.
    pub async fn action_page(
        &self,
        tenant: Option<&str>,
        before: Option<i64>,
        limit: i64,
    ) -> Result<Vec<LoggedAction>> {
        sqlx::query_as(
            "SELECT * FROM triage.actions WHERE ($1 IS NULL OR tenant = $1) AND id < $2
             ORDER BY id DESC LIMIT $3",
        )
        .persistent(false)
        .bind(tenant)
        .bind(before.unwrap_or(i64::MAX))
        .bind(limit)
        .fetch_all(&self.pool)
        .await
        .map_err(Into::into)
    }
}
