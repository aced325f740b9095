//! Webhook deliveries that are still owed.

use std::time::Duration;

use sqlx::FromRow;

use super::feed::feed_entries;
use super::verdicts::verdict_columns;
use crate::records::FeedEntry;
use crate::store::{Result, Store};

const FILL_STEP: i32 = 1000;
const BACKLOG_CAP: i64 = 100_000;

/// What a receiver wants to hear of. `None` is everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subscription {
    pub verdicts: Option<Vec<String>>,
    pub tenants: Option<Vec<String>>,
}

#[derive(Clone, Debug, FromRow)]
pub struct Delivery {
    /// This one included.
    pub tries: i32,
    #[sqlx(flatten)]
    pub entry: FeedEntry,
}

impl Store {
    /// Starts new receivers at the end of the feed. One that left the configuration keeps its
    /// outbox for a week, so that a slip in the file loses nothing.
    pub async fn register_receivers(&self, names: &[&str]) -> Result<()> {
        sqlx::query(
            "WITH forgotten AS (
                 DELETE FROM triage.receivers
                 WHERE name <> ALL ($1) AND seen_at < now() - interval '7 days'
             )
             INSERT INTO triage.receivers (name, position)
             SELECT name, (SELECT coalesce(max(position), 0) FROM triage.feed)
             FROM unnest($1) name ORDER BY name
             ON CONFLICT ON CONSTRAINT receivers_pkey DO UPDATE SET seen_at = excluded.seen_at",
        )
        .bind(names)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Copies the next part of the feed to the outbox. True if more may follow.
    pub async fn fill_outbox(&self, receiver: &str, wanted: &Subscription) -> Result<bool> {
        sqlx::query_scalar("SELECT triage.fill_outbox($1, $2, $3, $4) = $4")
            .bind(receiver)
            .bind(&wanted.verdicts)
            .bind(&wanted.tenants)
            .bind(FILL_STEP)
            .fetch_one(&self.pool)
            .await
            .map_err(Into::into)
    }

    /// Leases due deliveries. An incident's verdicts go one at a time, so that the retry of a
    /// model's verdict cannot arrive after the override.
    pub async fn take_deliveries(
        &self,
        receiver: &str,
        most: i64,
        lease: Duration,
    ) -> Result<Vec<Delivery>> {
        sqlx::query_as(concat!(
            "WITH due AS MATERIALIZED (
                 SELECT incident_id, position FROM triage.outbox o
                 WHERE receiver = $1 AND due_at <= now()
                   AND position = (SELECT min(position) FROM triage.outbox
                                   WHERE receiver = $1 AND incident_id = o.incident_id)
                 ORDER BY due_at, position LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
             ), taken AS (
                 UPDATE triage.outbox o
                 SET attempts = attempts + 1, due_at = clock_timestamp() + make_interval(secs => $3)
                 FROM due
                 WHERE (o.receiver, o.incident_id, o.position) = ($1, due.incident_id, due.position)
                 RETURNING o.position, o.attempts
             ) ",
            feed_entries!(
                "taken.attempts AS tries, ",
                "taken JOIN triage.feed f USING (position)"
            )
        ))
        .persistent(false)
        .bind(receiver)
        .bind(most)
        .bind(lease.as_secs_f64())
        .fetch_all(&self.pool)
        .await
        .map_err(Into::into)
    }

    /// Removes what was delivered, and makes the rest due again after the time given with it.
    pub async fn settle_deliveries(
        &self,
        receiver: &str,
        outcomes: &[(&Delivery, Option<Duration>)],
    ) -> Result<()> {
        let (incidents, positions, waits): (Vec<i64>, Vec<i64>, Vec<Option<f64>>) = outcomes
            .iter()
            .map(|(Delivery { entry, .. }, wait)| {
                let seconds = wait.map(|wait| wait.as_secs_f64());
                (entry.verdict.incident_id, entry.position, seconds)
            })
            .collect();
        sqlx::query(
            "WITH outcome (incident_id, position, wait) AS (SELECT * FROM unnest($2, $3, $4)),
             delivered AS (
                 DELETE FROM triage.outbox o USING outcome d
                 WHERE (o.receiver, o.incident_id, o.position) = ($1, d.incident_id, d.position)
                   AND d.wait IS NULL
             )
             UPDATE triage.outbox o SET due_at = now() + make_interval(secs => d.wait)
             FROM outcome d
             WHERE (o.receiver, o.incident_id, o.position) = ($1, d.incident_id, d.position)
               AND d.wait IS NOT NULL",
        )
        .persistent(false)
        .bind(receiver)
        .bind(incidents)
        .bind(positions)
        .bind(waits)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// Whether anything could be sent to a receiver now, or has not been looked at for it yet.
    pub async fn has_deliveries_due(&self, receiver: &str) -> Result<bool> {
        sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM triage.outbox WHERE receiver = $1 AND due_at <= now())
                 OR EXISTS (SELECT FROM triage.receivers
                            WHERE name = $1 AND position < (SELECT max(position) FROM triage.feed))",
        )
        .bind(receiver)
        .fetch_one(&self.pool)
        .await
        .map_err(Into::into)
    }

    /// Deliveries owed to a receiver, counted up to a cap.
    pub async fn outbox_backlog(&self, receiver: &str) -> Result<i64> {
        sqlx::query_scalar(
            "SELECT count(*) FROM (SELECT FROM triage.outbox WHERE receiver = $1 LIMIT $2) owed",
        )
        .bind(receiver)
        .bind(BACKLOG_CAP)
        .fetch_one(&self.pool)
        .await
        .map_err(Into::into)
    }
}
