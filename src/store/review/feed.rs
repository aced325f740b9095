//! Every verdict in the order in which it became visible.

use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;

use super::verdicts::{VerdictRecord, verdict_columns};
use crate::store::Store;

const PUBLISH_STEP: i32 = 1000;

#[derive(Clone, Debug, FromRow, Serialize, ToSchema)]
pub struct FeedEntry {
    /// Of two entries for one incident, the one with the higher position stands.
    pub position: i64,
    #[sqlx(flatten)]
    #[serde(flatten)]
    pub verdict: VerdictRecord,
}

/// Selects a [`FeedEntry`] for each row `f`, which has a position, a verdict and an incident.
macro_rules! feed_entries {
    ($more_columns:literal, $rows:literal) => {
        concat!(
            "SELECT f.position, ",
            $more_columns,
            verdict_columns!(),
            " FROM ",
            $rows,
            " JOIN triage.verdict_log v ON v.id = f.verdict_id
              JOIN triage.incidents i ON i.id = f.incident_id "
        )
    };
}
pub(super) use feed_entries;

impl Store {
    /// Gives some of the committed verdicts their positions. True if more may be waiting.
    pub async fn publish_verdicts(&self) -> sqlx::Result<bool> {
        sqlx::query_scalar("SELECT triage.publish($1) = $1")
            .bind(PUBLISH_STEP)
            .fetch_one(self.pool())
            .await
    }

    /// Whether this database has ever given out the position.
    pub async fn feed_reaches(&self, position: i64) -> sqlx::Result<bool> {
        sqlx::query_scalar(
            "SELECT $1 <= last_value * is_called::integer FROM triage.feed_positions",
        )
        .bind(position)
        .fetch_one(self.pool())
        .await
    }

    pub async fn feed(
        &self,
        tenant: Option<&str>,
        after: i64,
        limit: i64,
    ) -> sqlx::Result<Vec<FeedEntry>> {
        // Unnamed, so that it is planned for these values: a tenant has an index of its own.
        sqlx::query_as(concat!(
            feed_entries!("", "triage.feed f"),
            "WHERE f.position > $1 AND ($2 IS NULL OR f.tenant = $2) ORDER BY f.position LIMIT $3"
        ))
        .persistent(false)
        .bind(after)
        .bind(tenant)
        .bind(limit)
        .fetch_all(self.pool())
        .await
    }
}
