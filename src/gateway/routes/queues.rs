//! Each queue's figures, and what limits it.

use std::{cmp::Reverse, time::Duration};

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::Serialize;
use utoipa::ToSchema;

use crate::gateway::App;
use crate::gateway::auth::Observer;
use crate::gateway::error::{ApiError, ApiResult};
use crate::gateway::extract::Segment;
use crate::store::QueueSample;

const CLUSTER_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Serialize, ToSchema)]
pub struct Queues {
    queues: Vec<Queue>,
}

#[derive(Serialize, ToSchema)]
pub struct Queue {
    name: String,
    model: String,
    priority: i32,
    /// `Idle`, `Running`, `Paused`, `Throttled`, `Stopped`, `NoModel` or `Unattended`.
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
    /// What keeps it from going faster, such as `valve`, `pods`, `tokens` or `provider`.
    limited_by: Option<String>,
    /// The same in a sentence, with the field to change.
    explanation: String,
    /// By its manifest or by a hold.
    paused: bool,
    hold: Option<QueueHold>,
    /// The tool that would revert a change of concurrency, such as `Flux`.
    managed_by: Option<String>,
    /// Pausing it takes `confirm`.
    highest_priority: bool,
}

#[derive(Serialize, ToSchema)]
pub struct QueueHold {
    by: String,
    reason: String,
    until: Option<DateTime<Utc>>,
}

impl Queue {
    fn new(sample: &QueueSample, highest: Option<i32>, managed_by: Option<String>) -> Self {
        let spec = &sample.queue.spec;
        let hold = sample
            .queue
            .hold
            .clone()
            .filter(|hold| hold.in_force(sample.at));
        Self {
            name: sample.queue.name.clone(),
            model: spec.model_ref.name.clone(),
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
            limited_by: sample.bottleneck().map(|limit| limit.to_string()),
            explanation: sample.explain(),
            paused: sample.paused,
            hold: hold.map(|hold| QueueHold {
                by: hold.by,
                reason: hold.reason,
                until: hold.until,
            }),
            managed_by,
            highest_priority: sample.queue.attended && Some(spec.priority) == highest,
        }
    }
}

async fn describe_all(app: &App) -> ApiResult<Vec<Queue>> {
    let cluster = app.valves.clone().with_patience(CLUSTER_PATIENCE);
    let (samples, valves) = tokio::join!(app.store.sample_queues(), cluster.queues());
    // Triage goes on without the API server, so its figures are shown without it too.
    let (mut samples, valves) = (samples?, valves.unwrap_or_default());
    samples.sort_by_key(|sample| Reverse((sample.queue.attended, sample.queue.spec.priority)));
    let highest = samples.first().map(|sample| sample.queue.spec.priority);
    let describe = |sample: &QueueSample| {
        let valve = valves.iter().find(|valve| valve.name == sample.queue.name);
        Queue::new(
            sample,
            highest,
            valve.and_then(|valve| valve.managed_by.clone()),
        )
    };
    Ok(samples.iter().map(describe).collect())
}

/// List queues
#[utoipa::path(get, path = "/v1/queues", tag = "queues", security(("token" = ["read"])),
    responses((status = OK, body = Queues, description = "The highest priority first.")))]
pub async fn list_queues(State(app): State<App>, _: Observer) -> ApiResult<Json<Queues>> {
    describe_all(&app)
        .await
        .map(|queues| Json(Queues { queues }))
}

/// Read a queue
#[utoipa::path(get, path = "/v1/queues/{name}", tag = "queues", security(("token" = ["read"])),
    params(("name" = String, Path)), responses((status = OK, body = Queue, description = "The queue.")))]
pub async fn get_queue(
    State(app): State<App>,
    _: Observer,
    Segment(name): Segment<String>,
) -> ApiResult<Json<Queue>> {
    let queue = describe_all(&app)
        .await?
        .into_iter()
        .find(|queue| queue.name == name);
    queue
        .map(Json)
        .ok_or_else(|| ApiError::not_found(format!("queue {name:?}")))
}
