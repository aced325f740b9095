//! Each incident's current verdict, for export.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;

use super::Filter;
use crate::store::Store;

/// A verdict, as the feed, webhooks and exports give it.
#[derive(Clone, Debug, Default, FromRow, Serialize, ToSchema)]
pub struct VerdictRecord {
    pub incident_id: i64,
    /// The sender's id for the incident, or for its first alert.
    pub external_id: Option<String>,
    pub tenant: String,
    pub queue: String,
    pub title: String,
    /// `info`, `low`, `medium`, `high` or `critical`.
    pub severity: String,
    pub alert_count: i32,
    /// `true_positive`, `false_positive`, `benign` or `needs_review`.
    pub verdict: String,
    /// `low`, `medium` or `high`. Only a model gives one.
    pub confidence: Option<String>,
    /// The model's reasoning, the cause of the failure, or the analyst's note.
    pub rationale: String,
    /// `model`, `failure` or `analyst`.
    pub source: String,
    /// The kind of failure.
    pub reason: Option<String>,
    pub model: Option<String>,
    /// The name of the analyst's token.
    pub reviewer: Option<String>,
    /// True if the simulator gave the verdict, and no model.
    pub simulated: bool,
    pub attempts: i32,
    /// What evidence the prompt left out.
    pub omitted: Option<String>,
    pub decided_at: DateTime<Utc>,
}

/// The columns of a [`VerdictRecord`], from the incident `i` and the verdict `v`.
macro_rules! verdict_columns {
    () => {
        "v.incident_id, i.external_id, i.tenant, i.queue, i.title,
         triage.severity_name(i.severity) AS severity, i.alert_count, v.verdict, v.confidence,
         v.rationale, v.source, v.reason, v.model, v.analyst AS reviewer, v.simulated, v.attempts,
         v.omitted, v.decided_at"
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
    ) -> sqlx::Result<Vec<VerdictRecord>> {
        sqlx::query_as(concat!(
            "SELECT ",
            verdict_columns!(),
            " FROM triage.current_verdicts v JOIN triage.incidents i ON i.id = v.incident_id
              WHERE i.id < $1 AND v.incident_id < $1
                AND ($2 IS NULL OR i.tenant = $2) AND ($3 IS NULL OR i.queue = $3)
                AND ($4 IS NULL OR v.verdict = $4) AND ($5 IS NULL OR i.severity = $5)
                AND ($6 IS NULL OR v.decided_at >= $6) AND ($7 IS NULL OR v.decided_at < $7)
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
        .fetch_all(self.pool())
        .await
    }
}
