//! A queue and a model as `triage status -o json` and the HTTP API give them.

use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::{ModelSample, QueueSample};

#[derive(Serialize, ToSchema)]
pub struct QueueStatus {
    pub name: String,
    model: String,
    /// The models that take its incidents now.
    served_by: Vec<String>,
    priority: i32,
    /// `Idle`, `Running`, `Paused`, `Throttled`, `Stopped`, `Failing`, `NoModel` or `Unattended`.
    state: &'static str,
    /// Without the incidents of held tenants.
    waiting: i64,
    waiting_is_estimate: bool,
    /// Those that could start now.
    due: i64,
    oldest_wait_seconds: Option<f64>,
    in_flight: i64,
    /// The most that may be in flight.
    valve: u32,
    /// As the operator last recorded; 0 if it has recorded nothing for two minutes.
    replicas: i32,
    rate_per_minute: f64,
    drain_seconds: Option<u64>,
    /// Work arrives faster than it is served.
    growing: bool,
    /// What keeps it from going faster, such as `valve`, `pods`, `tokens` or `provider`.
    limited_by: Option<String>,
    /// The same in a sentence, with the field to change.
    explanation: String,
    /// By its manifest or by a hold.
    paused: bool,
    hold: Option<QueueHold>,
    /// Verdicts so far.
    decided: i64,
}

#[derive(Serialize, ToSchema)]
pub struct QueueHold {
    by: String,
    reason: String,
    since: DateTime<Utc>,
    until: Option<DateTime<Utc>>,
}

impl From<&QueueSample> for QueueStatus {
    fn from(sample: &QueueSample) -> Self {
        let spec = &sample.queue.spec;
        let hold = sample
            .queue
            .hold
            .clone()
            .filter(|hold| hold.in_force(sample.at));
        Self {
            name: sample.queue.name.clone(),
            model: spec.model_ref.name.clone(),
            served_by: Vec::from_iter(sample.serving().iter().map(|it| it.row.name.clone())),
            priority: spec.priority,
            state: sample.state(),
            waiting: sample.waiting,
            waiting_is_estimate: sample.estimated,
            due: sample.due,
            oldest_wait_seconds: sample.oldest_wait().map(|wait| wait.as_secs_f64()),
            in_flight: sample.in_flight,
            valve: spec.valve.concurrency,
            replicas: sample.replicas.unwrap_or(0),
            rate_per_minute: sample.verdicts_per_minute,
            drain_seconds: sample.time_to_drain().map(|time| time.as_secs()),
            growing: sample.is_growing(),
            limited_by: sample.bottleneck().map(|limit| limit.to_string()),
            explanation: sample.explain(),
            paused: sample.paused,
            hold: hold.map(|hold| QueueHold {
                by: hold.by,
                reason: hold.reason,
                since: hold.since,
                until: hold.until,
            }),
            decided: sample.verdicts_total,
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct ModelStatus {
    name: String,
    /// The provider's name for it.
    model: String,
    in_flight: i64,
    limits: ModelLimits,
    /// Calls at once, as learned from throttled or slow calls.
    learned_concurrency: Option<i32>,
    /// All the limits in force, in words.
    limit: String,
    /// Used or reserved since midnight UTC.
    tokens_today: i64,
    /// What `limits.tokens_per_minute` is being held against.
    tokens_in_last_minute: i64,
    /// Why it takes no calls, if so.
    outage: Option<String>,
    /// The provider throttled a call in the last minute.
    throttled: bool,
}

/// As declared, or lower where the provider's headers say so.
#[derive(Serialize, ToSchema)]
pub struct ModelLimits {
    concurrency: Option<u32>,
    requests_per_minute: Option<i32>,
    tokens_per_minute: Option<i64>,
    tokens_per_day: Option<i64>,
}

impl From<&ModelSample> for ModelStatus {
    fn from(sample: &ModelSample) -> Self {
        let spec = &sample.row.spec;
        Self {
            name: sample.row.name.clone(),
            model: spec.model.clone(),
            in_flight: sample.in_flight,
            limits: ModelLimits {
                concurrency: spec.limits.concurrency,
                requests_per_minute: sample.requests_per_minute,
                tokens_per_minute: sample.tokens_per_minute,
                tokens_per_day: spec.limits.tokens_per_day,
            },
            learned_concurrency: sample.learned_concurrency,
            limit: sample.limit_in_force(),
            tokens_today: sample.tokens_today,
            tokens_in_last_minute: sample.tokens_in_last_minute,
            outage: sample.outage(),
            throttled: sample.throttled,
        }
    }
}
