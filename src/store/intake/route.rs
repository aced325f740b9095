//! Which queue an alert goes to, and whether it is triaged.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::{Arrival, IntakeError};
use crate::alerts::grouping::{self, Lane, Rules};
use crate::api::{GroupBy, Period, SeverityFloor, TriageQueueSpec};
use crate::incident::Severity;

/// Starts the key of incidents below the severity floor, which keeps them apart from triaged ones.
pub const BELOW_FLOOR: &str = "stored/";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Triage,
    Held,
    BelowFloor,
    Review,
}

pub struct Routed<'a> {
    pub arrival: &'a Arrival,
    pub fate: Fate,
    pub lane: Lane,
    pub rules: Rules,
    pub time: DateTime<Utc>,
    /// By the database's clock.
    pub now: DateTime<Utc>,
}

struct Queue {
    name: String,
    spec: TriageQueueSpec,
}

pub struct Router {
    named: Queue,
    /// With the event time before which an alert goes there.
    backlog: Option<(Queue, DateTime<Utc>)>,
    held: HashSet<String>,
    now: DateTime<Utc>,
}

impl Router {
    pub async fn load(
        connection: &mut PgConnection,
        queue: &str,
        arrivals: &[Arrival],
    ) -> Result<Self, IntakeError> {
        type Row = (
            Json<TriageQueueSpec>,
            Option<Json<TriageQueueSpec>>,
            Vec<String>,
            DateTime<Utc>,
        );
        let tenants: BTreeSet<_> = arrivals
            .iter()
            .map(|arrival| arrival.tenant.as_str())
            .collect();
        let row: Option<Row> = sqlx::query_as(
            "SELECT q.spec, b.spec,
                    ARRAY(SELECT name FROM triage.tenants WHERE held AND name = ANY ($2)), clock_timestamp()
             FROM triage.queues q LEFT JOIN triage.queues b ON b.name = q.spec #>> '{backlog,queue}'
             WHERE q.name = $1",
        )
        .bind(queue)
        .bind(Vec::from_iter(tenants))
        .fetch_optional(connection)
        .await?;
        let (Json(spec), backlog, held, now) =
            row.ok_or_else(|| IntakeError::UnknownQueue(queue.to_owned()))?;
        let backlog = spec
            .backlog
            .clone()
            .zip(backlog)
            .map(|(setting, Json(spec))| {
                (
                    Queue {
                        name: setting.queue,
                        spec,
                    },
                    now - delta(setting.older_than),
                )
            });
        Ok(Self {
            named: Queue {
                name: queue.to_owned(),
                spec,
            },
            backlog,
            held: HashSet::from_iter(held),
            now,
        })
    }

    pub fn route<'a>(&self, arrival: &'a Arrival) -> Routed<'a> {
        let alert = &arrival.alert;
        let time = alert.event_time.unwrap_or(self.now);
        let queue = match &self.backlog {
            Some((backlog, before)) if time < *before => backlog,
            _ => &self.named,
        };
        let fate = if arrival.oversized.is_some() {
            Fate::Review
        } else if alert.severity < floor(&self.named.spec).max(floor(&queue.spec)) {
            Fate::BelowFloor
        } else if self.held.contains(&arrival.tenant) {
            Fate::Held
        } else {
            Fate::Triage
        };
        let settings = &queue.spec.grouping;
        let key = match settings.by {
            GroupBy::Entity => Some(grouping::entity_key(alert)),
            GroupBy::Rule => Some(grouping::rule_key(alert)),
            GroupBy::None => None,
        };
        let key = match fate {
            Fate::Triage | Fate::Held => key,
            Fate::BelowFloor => key.map(|key| format!("{BELOW_FLOOR}{key}")),
            Fate::Review => None,
        };
        let rules = Rules {
            window: delta(settings.window),
            wait: delta(settings.wait),
            repeat_after: delta(settings.repeat_after),
            max_alerts: settings.max_alerts,
        };
        let lane = Lane {
            tenant: arrival.tenant.clone(),
            queue: queue.name.clone(),
            key,
        };
        Routed {
            arrival,
            fate,
            lane,
            rules,
            time,
            now: self.now,
        }
    }
}

fn delta(period: Period) -> TimeDelta {
    TimeDelta::microseconds(period.0.as_micros() as i64)
}

fn floor(spec: &TriageQueueSpec) -> Severity {
    match spec.severity_floor {
        None => Severity::Info,
        Some(SeverityFloor::Low) => Severity::Low,
        Some(SeverityFloor::Medium) => Severity::Medium,
        Some(SeverityFloor::High) => Severity::High,
        Some(SeverityFloor::Critical) => Severity::Critical,
    }
}
