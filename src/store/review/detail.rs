//! All that is on record about one incident.

use chrono::{DateTime, Utc};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use sqlx::FromRow;
use utoipa::ToSchema;

use super::Incident;
use crate::store::Store;

const MOST_ALERTS: i64 = 500;
const MOST_ALERT_BYTES: i64 = 4 << 20;
const MOST_ATTEMPTS: i64 = 200;

#[derive(Debug, Serialize, ToSchema)]
pub struct IncidentDetail {
    #[serde(flatten)]
    pub incident: Incident,
    /// Up to 500 and 4 MiB, with every rule's gravest alert before any rule's second. A whole incident has one, in the format `incident`.
    pub alerts: Vec<AlertRecord>,
    /// Newest first.
    pub verdicts: Vec<VerdictDetail>,
    /// The last 200, oldest first.
    pub attempts: Vec<Attempt>,
}

#[derive(Debug, FromRow, Serialize, ToSchema)]
pub struct AlertRecord {
    /// The sender's id.
    pub id: Option<String>,
    pub format: String,
    pub event_time: DateTime<Utc>,
    pub severity: String,
    pub rule: String,
    pub title: String,
    /// The alert as it was sent.
    #[serde(serialize_with = "as_json")]
    #[schema(value_type = Value)]
    pub original: String,
}

/// The first part of an oversized alert is not JSON, and goes out as a string.
fn as_json<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    match serde_json::from_str::<&RawValue>(text) {
        Ok(json) => json.serialize(serializer),
        Err(_) => text.serialize(serializer),
    }
}

#[derive(Debug, FromRow, Serialize, ToSchema)]
pub struct VerdictDetail {
    pub id: i64,
    pub verdict: String,
    pub confidence: Option<String>,
    pub rationale: String,
    pub source: String,
    pub reason: Option<String>,
    pub model: Option<String>,
    pub reviewer: Option<String>,
    pub simulated: bool,
    /// True of the analysts' latest verdict, or else of the latest.
    pub current: bool,
    pub decided_at: DateTime<Utc>,
    /// The system message, a blank line, and the user message.
    pub prompt: Option<String>,
    pub reply: Option<String>,
    /// What evidence the prompt left out.
    pub omitted: Option<String>,
    pub input_tokens: i32,
    pub output_tokens: i32,
}

#[derive(Debug, FromRow, Serialize, ToSchema)]
pub struct Attempt {
    pub at: DateTime<Utc>,
    /// `answered`, `throttled`, `unavailable`, `released`, or the kind of failure.
    pub outcome: String,
    pub message: Option<String>,
    pub seconds: f64,
}

impl Store {
    pub async fn incident_detail(&self, incident: Incident) -> sqlx::Result<IncidentDetail> {
        let alerts = sqlx::query_as(
            "SELECT external_id AS id, format, event_time, triage.severity_name(severity) AS severity,
                    rule, title, payload AS original
             FROM (SELECT *, sum(octet_length(payload)) OVER (ORDER BY nth, severity DESC, id)
                             - octet_length(payload) AS before
                   FROM (SELECT *, row_number() OVER (PARTITION BY rule ORDER BY severity DESC, id) AS nth
                         FROM triage.alerts WHERE incident_id = $1) numbered
                   ORDER BY nth, severity DESC, id LIMIT $2) a
             WHERE before < $3 ORDER BY a.id",
        )
        .bind(incident.id)
        .bind(MOST_ALERTS)
        .bind(MOST_ALERT_BYTES)
        .fetch_all(self.pool())
        .await?;
        let verdicts = sqlx::query_as(
            r"SELECT id, verdict, confidence, rationale, source, reason, model, analyst AS reviewer,
                     simulated, decided_at, reply, omitted, input_tokens, output_tokens,
                     id = (SELECT id FROM triage.current_verdicts WHERE incident_id = $1) AS current,
                     coalesce((SELECT body || E'\n\n' FROM triage.instructions
                               WHERE hash = instructions_hash), '') || prompt AS prompt
              FROM triage.verdict_log WHERE incident_id = $1 ORDER BY id DESC",
        )
        .bind(incident.id)
        .fetch_all(self.pool())
        .await?;
        let attempts = sqlx::query_as(
            "SELECT started_at AS at, outcome, error AS message,
                    date_part('epoch', ended_at - started_at) AS seconds
             FROM (SELECT * FROM triage.attempts WHERE incident_id = $1 ORDER BY lease DESC LIMIT $2) last
             ORDER BY lease",
        )
        .bind(incident.id)
        .bind(MOST_ATTEMPTS)
        .fetch_all(self.pool())
        .await?;
        Ok(IncidentDetail {
            incident,
            alerts,
            verdicts,
            attempts,
        })
    }
}
