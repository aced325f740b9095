//! Alerts and whole incidents coming in.

use std::io::{self, Cursor, Read};

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header::CONTENT_ENCODING};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::gateway::auth::{Reader, Sender};
use crate::gateway::error::{ApiError, ApiResult};
use crate::gateway::extract::{Page, Params, Payload, TenantParam, read_body, storable, too_large};
use crate::gateway::{App, metrics};
use crate::ingest::{self, Options, Report, TenantSource};
use crate::store::intake::{RejectedRow, check_tenant};

const MOST_BYTES: usize = 32 << 20;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AlertParams {
    /// Whose alerts they are. With `tenant_field`, the tenant of an alert that lacks the field.
    tenant: Option<String>,
    /// A dotted path to the tenant's name in each alert, such as `agent.labels.customer`.
    tenant_field: Option<String>,
    /// By default the token's first queue, or `default`.
    queue: Option<String>,
}

/// Post alerts
///
/// Any supported format, as NDJSON, an array, one object or a vendor's envelope, plain or gzipped.
/// The reply comes after the commit, and sending an alert again changes nothing.
#[utoipa::path(post, path = "/v1/alerts", tag = "intake", security(("token" = ["ingest"])),
    params(AlertParams), request_body(content = String, content_type = "application/x-ndjson"),
    responses(
        (status = OK, body = Report, description = "Stored. `problems` lists records that were not."),
        (status = UNPROCESSABLE_ENTITY, body = Report, description = "Every record was rejected."),
    ))]
pub async fn post_alerts(
    State(app): State<App>,
    caller: Sender,
    Params(params): Params<AlertParams>,
    request: Request,
) -> ApiResult<(StatusCode, Json<Report>)> {
    let queue = caller.queue_for(params.queue)?;
    let field = params.tenant_field.filter(|_| caller.tenant.is_none());
    let tenant = match (field, caller.tenant_for(params.tenant)) {
        (Some(path), fallback) => TenantSource::Field { path, fallback },
        (None, Some(tenant)) => TenantSource::Fixed(tenant),
        (None, None) => {
            return Err(ApiError::bad_request(
                "add ?tenant=NAME or ?tenant_field=PATH",
            ));
        }
    };
    check_encoding(&request)?;
    let (body, _turn) = read_body(request, MOST_BYTES, &app.large_bodies).await?;
    if body.starts_with(&GZIP_MAGIC) && inflates_past_limit(body.clone()).await {
        return Err(too_large(MOST_BYTES));
    }

    let options = Options {
        max_bytes: Some(MOST_BYTES as u64),
        ..Options::new(tenant, &queue, &caller.name)
    };
    let report = ingest::load(&app.store, Cursor::new(body), options, |_| {}).await?;
    metrics::count_alerts(&report);
    let all_rejected =
        report.rejected > 0 && report.accepted + report.duplicate + report.skipped == 0;
    let status = if all_rejected {
        StatusCode::UNPROCESSABLE_ENTITY
    } else {
        StatusCode::OK
    };
    Ok((status, Json(report)))
}

fn check_encoding(request: &Request) -> ApiResult<()> {
    let encoding = request.headers().get(CONTENT_ENCODING);
    match encoding
        .map(|name| name.as_bytes().to_ascii_lowercase())
        .as_deref()
    {
        None | Some(b"gzip" | b"x-gzip" | b"identity") => Ok(()),
        Some(_) => Err(ApiError::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the only Content-Encoding that is read is gzip",
        )),
    }
}

/// Measuring first refuses the request whole. A damaged stream is the reader's to report.
async fn inflates_past_limit(body: Bytes) -> bool {
    let measure = move || {
        let mut inflated = MultiGzDecoder::new(&body[..]).take(MOST_BYTES as u64 + 1);
        io::copy(&mut inflated, &mut io::sink()).is_ok_and(|bytes| bytes > MOST_BYTES as u64)
    };
    matches!(tokio::task::spawn_blocking(measure).await, Ok(true))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewIncident {
    /// Required unless the token is bound to one.
    tenant: Option<String>,
    /// By default the token's first queue, or `default`.
    queue: Option<String>,
    external_id: String,
    /// The evidence. Its `title`, `rule` and `severity` are used if it has them.
    payload: Value,
}

#[derive(Serialize, ToSchema)]
pub struct IncidentId {
    id: i64,
}

/// Post a whole incident
///
/// It is not grouped. The same tenant, id and payload again return the same incident, and a changed
/// payload opens a follow-up.
#[utoipa::path(post, path = "/v1/incidents", tag = "intake", security(("token" = ["ingest"])),
    request_body = NewIncident, responses((status = OK, body = IncidentId, description = "Stored.")))]
pub async fn post_incident(
    State(app): State<App>,
    caller: Sender,
    Payload(incident): Payload<NewIncident>,
) -> ApiResult<Json<IncidentId>> {
    let queue = caller.queue_for(incident.queue)?;
    let tenant = caller.tenant_for(incident.tenant).unwrap_or_default();
    check_tenant(&tenant)?;
    let (external_id, payload) = (
        storable(&incident.external_id),
        without_nul(incident.payload),
    );
    let id = app
        .store
        .enqueue_posted(&queue, &tenant, &external_id, &payload)
        .await?;
    Ok(Json(IncidentId { id }))
}

fn without_nul(value: Value) -> Value {
    match value {
        Value::String(text) => storable(&text).into(),
        Value::Array(items) => items.into_iter().map(without_nul).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(name, value)| (storable(&name), without_nul(value)))
            .collect(),
        other => other,
    }
}

#[derive(Serialize, ToSchema)]
pub struct RejectedPage {
    rejected: Vec<RejectedRow>,
    next_cursor: Option<String>,
}

/// List rejected records
///
/// Records that were unreadable or past a limit, with the reason, newest first.
#[utoipa::path(get, path = "/v1/rejected", tag = "intake", security(("token" = ["read"])),
    params(TenantParam, Page), responses((status = OK, body = RejectedPage, description = "One page.")))]
pub async fn list_rejected(
    State(app): State<App>,
    caller: Reader,
    page: Page,
    Params(only): Params<TenantParam>,
) -> ApiResult<Json<RejectedPage>> {
    let tenant = caller.tenant_for(only.tenant);
    let rejected = app
        .store
        .rejected(tenant.as_deref(), page.cursor()?, page.limit as u32)
        .await?;
    Ok(Json(RejectedPage {
        next_cursor: page.next(&rejected, |record| record.id),
        rejected,
    }))
}
