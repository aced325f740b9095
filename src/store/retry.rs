//! Sending failed incidents round again.

use chrono::{DateTime, Utc};

use super::{Result, Store};

/// Each part that is set narrows the choice.
#[derive(Clone, Debug, Default)]
pub struct RetryFilter {
    pub queue: Option<String>,
    pub tenant: Option<String>,
    pub reason: Option<String>,
    /// The simulator's verdicts, instead of failures.
    pub simulated: bool,
    pub since: Option<DateTime<Utc>>,
    pub until: Option<DateTime<Utc>>,
}

impl Store {
    /// Incidents whose current verdict is a failure, and that can be triaged again.
    pub async fn failed_incidents(&self, filter: &RetryFilter) -> Result<Vec<i64>> {
        let query = sqlx::query_scalar(
            "SELECT incident_id FROM triage.verdicts
             WHERE CASE WHEN $6 THEN simulated ELSE source = 'failure' END
               AND ($1::text IS NULL OR queue = $1) AND ($2::text IS NULL OR tenant = $2)
               AND ($3::text IS NULL OR reason = $3) AND decided_at >= coalesce($4, '-infinity'::timestamptz)
               AND decided_at < coalesce($5, 'infinity'::timestamptz)
               AND reason IS DISTINCT FROM 'oversized'
             ORDER BY incident_id",
        )
        .bind(&filter.queue)
        .bind(&filter.tenant)
        .bind(&filter.reason)
        .bind(filter.since)
        .bind(filter.until)
        .bind(filter.simulated);
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// Returns how many were sent; one that already waits or runs is left alone.
    pub async fn send_round_again(&self, incidents: &[i64]) -> Result<i64> {
        let query = sqlx::query_scalar("SELECT triage.triage_again($1)").bind(incidents);
        Ok(query.fetch_one(&self.pool).await?)
    }
}
