//! Alerts from senders that cannot be scripted: Splunk's HTTP Event Collector protocol, and Amazon Data Firehose.

use axum::extract::{FromRequest, Query, Request, State};
use axum::http::{StatusCode, header::RETRY_AFTER};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, RequestExt, Router};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::intake::{AlertParams, load};
use crate::gateway::App;
use crate::gateway::auth::Sender;
use crate::gateway::error::{ApiError, ApiResult};
use crate::gateway::extract::Payload;
use crate::ingest::Report;

pub fn routes() -> Router<App> {
    let healthy = async || Json(json!({"text": "HEC is healthy", "code": 17}));
    let mut router = Router::new().route("/v1/firehose", post(firehose));
    for end in ["", "/event", "/event/1.0", "/raw", "/raw/1.0"] {
        router = router.route(&format!("/services/collector{end}"), post(event));
    }
    router
        .route("/services/collector/ack", post(acknowledge))
        .route("/services/collector/health", get(healthy))
        .route("/services/collector/health/1.0", get(healthy))
}

/// These senders add parameters of their own, which are passed over.
async fn take(app: &App, mut request: Request) -> ApiResult<Report> {
    let caller: Sender = request.extract_parts_with_state(app).await?;
    let Query(mut params) =
        Query::<Map<String, Value>>::try_from_uri(request.uri()).map_err(ApiError::bad_request)?;
    params.retain(|name, _| AlertParams::NAMES.contains(&name.as_str()));
    let params = AlertParams::deserialize(Value::Object(params)).map_err(ApiError::bad_request)?;
    load(app, &caller, params, request).await
}

async fn event(State(app): State<App>, request: Request) -> Response {
    let has_channel = request.headers().contains_key("x-splunk-request-channel")
        || request
            .uri()
            .query()
            .is_some_and(|query| query.contains("channel="));
    match take(&app, request).await {
        Ok(report) if report.is_all_rejected() => {
            collector_error(ApiError::bad_request(&report.problems[0].reason))
        }
        Ok(_) if has_channel => {
            Json(json!({"text": "Success", "code": 0, "ackId": rand::random_range(0..i32::MAX)}))
                .into_response()
        }
        Ok(_) => Json(json!({"text": "Success", "code": 0})).into_response(),
        Err(error) => collector_error(error),
    }
}

/// An id is given out only after the commit, so every id that a sender has is acknowledged.
async fn acknowledge(State(app): State<App>, mut request: Request) -> Response {
    #[derive(Deserialize)]
    struct Asked {
        acks: Vec<u64>,
    }
    let answer = async {
        let _: Sender = request.extract_parts_with_state(&app).await?;
        let Payload(Asked { acks }) = Payload::from_request(request, &app).await?;
        let acks: Map<_, _> = acks
            .iter()
            .take(10_000)
            .map(|id| (id.to_string(), true.into()))
            .collect();
        Ok(Json(json!({"acks": acks})).into_response())
    };
    answer.await.unwrap_or_else(collector_error)
}

fn collector_error(error: ApiError) -> Response {
    let (status, code) = match error.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => (StatusCode::FORBIDDEN, 4),
        status if status.is_server_error() => (StatusCode::SERVICE_UNAVAILABLE, 9),
        status => (status, 6),
    };
    let again = status.is_server_error().then_some([(RETRY_AFTER, "5")]);
    (
        status,
        again,
        Json(json!({"text": error.error, "code": code})),
    )
        .into_response()
}

/// Records that cannot be read are kept as rejected, and sending them again would not help.
async fn firehose(State(app): State<App>, request: Request) -> Response {
    let id = request
        .headers()
        .get("x-amz-firehose-request-id")
        .and_then(|id| id.to_str().ok());
    let mut reply = json!({"requestId": id.unwrap_or_default(), "timestamp": chrono::Utc::now().timestamp_millis()});
    let status = take(&app, request).await.map_or_else(
        |error| {
            reply["errorMessage"] = error.error.into();
            error.status
        },
        |_| StatusCode::OK,
    );
    (status, Json(reply)).into_response()
}
