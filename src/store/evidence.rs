//! Loading a bounded amount of each incident's alerts.

use std::{cmp::Reverse, collections::HashMap};

use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use sqlx::FromRow;

use super::{Result, Store};
use crate::incident::{Evidence, RuleSummary, Sample, Severity};

#[derive(FromRow)]
struct AlertRow {
    incident_id: i64,
    note: Option<String>,
    rule: String,
    title: String,
    severity: i16,
    event_time: DateTime<Utc>,
    payload: Option<String>,
}

impl Store {
    /// Every rule of each incident, and several times as many alerts as a prompt holds, so that repeats can be folded.
    pub async fn evidence(
        &self,
        incidents: &[i64],
        max_input_tokens: u32,
    ) -> Result<HashMap<i64, Evidence>> {
        let budget = (i64::from(max_input_tokens) * 32).clamp(256 << 10, 4 << 20);
        // A huge alert counts for only a quarter of the budget, so that it cannot crowd out the rest.
        let mut rows = sqlx::query_as::<_, AlertRow>(
            "SELECT incident_id, rule, title, severity, event_time,
                    CASE WHEN nth = 1 THEN (SELECT note FROM triage.tenants WHERE name = tenant) END AS note,
                    CASE WHEN sum(size) OVER (PARTITION BY incident_id ORDER BY nth, severity DESC, id) - size >= $2 THEN NULL
                         WHEN octet_length(payload) <= 1048576 THEN payload
                         WHEN length(payload) <= 1048576 THEN payload
                         ELSE left(payload, 524288) || ' [cut] ' || right(payload, 524288) END AS payload
             FROM (SELECT *, least(octet_length(payload), $2 / 4) AS size,
                          row_number() OVER (PARTITION BY incident_id, rule ORDER BY severity DESC, id) AS nth
                   FROM unnest($1::bigint[]) wanted
                   CROSS JOIN LATERAL (SELECT * FROM triage.alerts WHERE incident_id = wanted OFFSET 0) a) numbered
             ORDER BY incident_id, nth, severity DESC, id",
        )
        .bind(incidents)
        .bind(budget)
        .fetch(self.pool.bare());

        let mut loaded: HashMap<i64, Evidence> = HashMap::with_capacity(incidents.len());
        while let Some(row) = self.pool.in_time(rows.try_next()).await? {
            add(loaded.entry(row.incident_id).or_default(), row);
        }
        for evidence in loaded.values_mut() {
            evidence.rules.sort_by_key(|rule| Reverse(rule.severity));
        }
        Ok(loaded)
    }
}

fn add(evidence: &mut Evidence, row: AlertRow) {
    evidence.total_alerts += 1;
    evidence.note = evidence.note.take().or(row.note);
    match evidence.rules.iter_mut().find(|seen| seen.rule == row.rule) {
        Some(seen) => {
            seen.count += 1;
            seen.first = seen.first.min(row.event_time);
            seen.last = seen.last.max(row.event_time);
        }
        None => evidence.rules.push(RuleSummary {
            rule: row.rule.clone(),
            title: row.title,
            severity: Severity::from_repr(row.severity).unwrap_or_default(),
            count: 1,
            first: row.event_time,
            last: row.event_time,
        }),
    }
    if let Some(payload) = row.payload {
        evidence.samples.push(Sample {
            rule: row.rule,
            payload,
        });
    }
}
