//! What the queues and models have been doing.

use std::time::Duration;

use axum::{Json, extract::State};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::gateway::App;
use crate::gateway::auth::Observer;
use crate::gateway::error::ApiResult;
use crate::gateway::extract::{ListParams, Page, Params, within};
use crate::records::{Batch, QueueUse};
use crate::status::ModelStatus;
use crate::store::HistoryPoint;

const POINTS: u64 = 240;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HistoryParams {
    /// How far back.
    #[param(default = 3, minimum = 0.05, maximum = 24)]
    hours: Option<f64>,
}

#[derive(Serialize, ToSchema)]
pub struct History {
    /// About how far apart the points are.
    step_seconds: u64,
    queues: Vec<QueueHistory>,
}

#[derive(Serialize, ToSchema)]
pub struct QueueHistory {
    name: String,
    /// Oldest first. There are none for a time when no operator ran.
    points: Vec<Point>,
}

#[derive(Serialize, ToSchema)]
pub struct Point {
    at: DateTime<Utc>,
    waiting: i64,
    in_flight: i32,
    replicas: i32,
    rate_per_minute: f64,
    /// Calls that the provider throttled.
    throttled_per_minute: f64,
}

impl From<&HistoryPoint> for Point {
    fn from(point: &HistoryPoint) -> Self {
        Self {
            at: point.at,
            waiting: point.waiting,
            in_flight: point.in_flight,
            replicas: point.replicas,
            rate_per_minute: point.verdicts_per_minute,
            throttled_per_minute: point.throttled_per_minute,
        }
    }
}

/// Read the queues' history
#[utoipa::path(get, path = "/v1/history", tag = "queues", security(("token" = ["read"])),
    params(HistoryParams), responses((status = OK, body = History, description = "Points for charts.")))]
pub async fn get_history(
    State(app): State<App>,
    _: Observer,
    Params(params): Params<HistoryParams>,
) -> ApiResult<Json<History>> {
    let hours = within("hours", params.hours.unwrap_or(3.0), 0.05..=24.0)?;
    let span = Duration::from_secs_f64(hours * 3600.0);
    let points = app.store.history(span).await?;
    let queues = points
        .chunk_by(|one, next| one.queue == next.queue)
        .map(|points| QueueHistory {
            name: points[0].queue.clone(),
            points: points.iter().map(Point::from).collect(),
        });
    Ok(Json(History {
        step_seconds: (span.as_secs() / POINTS).max(10),
        queues: queues.collect(),
    }))
}

#[derive(Serialize, ToSchema)]
pub struct Models {
    models: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
pub struct Model {
    #[serde(flatten)]
    status: ModelStatus,
    queues: Vec<QueueUse>,
}

/// List models, with each queue's use of the quota
#[utoipa::path(get, path = "/v1/models", tag = "queues", security(("token" = ["read"])),
    responses((status = OK, body = Models, description = "Every model.")))]
pub async fn list_models(State(app): State<App>, _: Observer) -> ApiResult<Json<Models>> {
    let mut uses = app.store.use_by_queue().await?;
    let models = (app.store.sample_models().await?.into_iter())
        .filter(|sample| sample.row.attended)
        .map(|sample| Model {
            queues: (uses.extract_if(.., |used| used.model == sample.row.name)).collect(),
            status: (&sample).into(),
        })
        .collect();
    Ok(Json(Models { models }))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QueueParam {
    /// Only this queue's.
    queue: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct BatchPage {
    batches: Vec<Batch>,
    next_cursor: Option<String>,
}

/// List recent batches
///
/// Newest first, from the last 2,000 of all queues.
#[utoipa::path(get, path = "/v1/batches", tag = "queues", security(("token" = ["read"])),
    params(QueueParam, Page), responses((status = OK, body = BatchPage, description = "One page.")))]
pub async fn list_batches(
    State(app): State<App>,
    _: Observer,
    page: Page,
    Params(only): ListParams<QueueParam>,
) -> ApiResult<Json<BatchPage>> {
    let batches = app
        .store
        .recent_batches(only.queue.as_deref(), page.cursor()?, page.limit)
        .await?;
    let next_cursor = page.next(&batches, |batch| batch.id);
    Ok(Json(BatchPage {
        batches,
        next_cursor,
    }))
}
