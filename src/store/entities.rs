//! Keeping the table of entities up to date. Alerts are read for it after they are stored, whichever way they came in.

use std::collections::BTreeMap;

use futures::TryStreamExt;
use serde_json::json;
use sqlx::FromRow;

use super::{Result, Store, evidence::MOST_ALERT_LENGTH};
use crate::evidence::entities::Found;
use crate::incident::Entities;

/// A step takes the newest incidents up to this many, or fewer if they have this many alerts.
const STEP: i64 = 500;
const STEP_ALERTS: i64 = 2000;

#[derive(FromRow)]
struct Row {
    incident_id: i64,
    rule: String,
    host: Option<String>,
    username: Option<String>,
    source_ip: Option<String>,
    payload: String,
}

impl Store {
    /// One step. False once nothing is left.
    pub async fn index_some_entities(&self) -> Result<bool> {
        let query = sqlx::query_scalar(
            "SELECT incident_id FROM (
                 SELECT incident_id, sum(alerts) OVER (ORDER BY incident_id DESC) - alerts AS before
                 FROM (SELECT DISTINCT incident_id FROM triage.unindexed ORDER BY 1 DESC LIMIT $1) u,
                      coalesce((SELECT alert_count FROM triage.incidents WHERE id = incident_id), 0) alerts) newest
             WHERE before < $2",
        );
        let incidents: Vec<i64> = query
            .bind(STEP)
            .bind(STEP_ALERTS)
            .fetch_all(&self.pool)
            .await?;
        self.index_entities(&incidents).await?;
        Ok(!incidents.is_empty())
    }

    pub async fn index_entities(&self, incidents: &[i64]) -> Result<()> {
        if incidents.is_empty() {
            return Ok(());
        }
        let query = sqlx::query_as("SELECT * FROM triage.unindexed WHERE incident_id = ANY ($1)");
        let unread: Vec<(i64, i64)> = query.bind(incidents).fetch_all(&self.pool).await?;
        let found = self.read_entities(&unread).await?;
        let found = found.iter().flat_map(|(id, found)| {
            let row = move |(kind, key, value)| {
                json!({"incident_id": id, "kind": <&str>::from(kind), "key": key, "value": value})
            };
            found.iter().map(row)
        });
        let mut found: Vec<_> = found.collect();
        let read =
            (unread.iter()).map(|(id, first)| json!({"incident_id": id, "first_alert": first}));
        let read = json!(Vec::from_iter(read));
        let store = async |found: &[serde_json::Value]| -> Result<_> {
            let query = sqlx::query("SELECT triage.index_entities($1, $2)");
            Ok(query
                .bind(&read)
                .bind(json!(found))
                .execute(&self.pool)
                .await?)
        };
        match store(&found).await {
            // JSON can spell a character that the database's encoding lacks, and that must not stop the triage.
            Err(error) if error.is_about_data() => {
                found.retain(|row| row.to_string().is_ascii());
                store(&found).await.map(drop)
            }
            other => other.map(drop),
        }
    }

    async fn read_entities(&self, unread: &[(i64, i64)]) -> Result<BTreeMap<i64, Found>> {
        let (incidents, first_alerts): (Vec<_>, Vec<_>) = unread.iter().copied().unzip();
        let mut rows = sqlx::query_as::<_, Row>(
            "SELECT a.* FROM (SELECT id, min(first) AS first FROM unnest($1::bigint[], $2::bigint[]) u (id, first) GROUP BY 1) u,
             LATERAL (SELECT incident_id, rule, host, username, source_ip, left(payload, $3) AS payload
                      FROM triage.alerts WHERE incident_id = u.id AND id >= u.first ORDER BY id) a",
        )
        .bind(incidents)
        .bind(first_alerts)
        .bind(MOST_ALERT_LENGTH)
        .fetch(self.pool.bare());
        let mut found = BTreeMap::<_, Found>::new();
        while let Some(row) = self.pool.in_time(rows.try_next()).await? {
            let named = Entities {
                host: row.host,
                user: row.username,
                source_ip: row.source_ip,
            };
            (found.entry(row.incident_id).or_default()).add_alert(&row.rule, &named, &row.payload);
        }
        Ok(found)
    }
}
