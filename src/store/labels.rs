//! Analysts' decisions, as labels for an evaluation.

use super::{Result, Store};
use crate::incident::Verdict;

impl Store {
    /// The latest incidents whose current verdict is an analyst's and decides something, with their bytes of evidence.
    pub async fn analyst_decisions(
        &self,
        tenant: Option<&str>,
        limit: u32,
    ) -> Result<Vec<(i64, Verdict, i32)>> {
        let rows: Vec<(i64, String, i32)> = sqlx::query_as(
            "SELECT incident_id, verdict, triage.evidence_bytes(incident_id) FROM triage.current_verdicts
             WHERE source = 'analyst' AND verdict <> 'needs_review' AND (tenant = $1 OR $1 IS NULL)
             ORDER BY id DESC LIMIT $2",
        )
        .bind(tenant)
        .bind(i64::from(limit))
        .fetch_all(&self.pool)
        .await?;
        let decisions = rows.into_iter().filter_map(|(incident, verdict, bytes)| {
            Some((incident, verdict.parse().ok()?, bytes))
        });
        Ok(decisions.collect())
    }
}
