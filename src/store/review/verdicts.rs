//! Each incident's current verdict, for export.

use crate::records::{Filter, VerdictRecord};
use crate::store::{Result, Store};

/// The columns of a [`VerdictRecord`], from the incident `i` and the verdict `v`.
macro_rules! verdict_columns {
    () => {
        "v.incident_id, i.external_id, i.tenant, i.queue, i.title, i.severity_name AS severity, i.alert_count,
         v.verdict, v.confidence, v.rationale, v.source, v.reason, v.model, v.analyst AS reviewer, v.simulated,
         v.attempts, v.omitted, v.decided_at, v.next_step, i.entities, i.all_rules AS rules,
         i.earliest_event_at AS first_event_at, i.last_event_at, i.created_at AS opened_at, i.follows, i.console_url,
         v.model_ref, v.model_version, v.prompt_version"
    };
}
pub(super) use verdict_columns;

impl Store {
    /// Current verdicts, newest incident first. Paging by incident gives each one once, even if
    /// it gets a new verdict between two pages.
    pub async fn verdict_page(
        &self,
        filter: &Filter,
        before_incident: Option<i64>,
        limit: i64,
    ) -> Result<Vec<VerdictRecord>> {
        sqlx::query_as(concat!(
            "SELECT ",
            verdict_columns!(),
            " FROM triage.current_verdicts v JOIN triage.incident_facts i ON i.id = v.incident_id
              WHERE i.id < $1 AND v.incident_id < $1
                AND ($2 IS NULL OR i.tenant = $2) AND ($3 IS NULL OR i.queue = $3)
                AND ($4 IS NULL OR v.verdict = $4) AND ($5 IS NULL OR i.severity = $5)
                AND ($6 IS NULL OR v.decided_at >= $6) AND ($7 IS NULL OR v.decided_at < $7)
                AND ($9 IS NULL OR v.model_ref = $9) AND ($10 IS NULL OR v.model_version = $10)
                AND ($11 IS NULL OR v.prompt_version = $11)
              ORDER BY i.id DESC LIMIT $8"
        ))
        // Planned for these values, so that a recent `since` need not walk the whole record.
        .persistent(false)
        .bind(before_incident.unwrap_or(i64::MAX))
        .bind(&filter.tenant)
        .bind(&filter.queue)
        .bind(filter.verdict.map(<&str>::from))
        .bind(filter.severity.map(|severity| severity as i16))
        .bind(filter.since)
        .bind(filter.until)
        .bind(limit)
        .bind(&filter.model_ref)
        .bind(&filter.model_version)
        .bind(&filter.prompt_version)
        .fetch_all(&self.pool)
        .await
        .map_err(Into::into)
    }
}
