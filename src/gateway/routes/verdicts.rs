//! Verdicts going out: by page, as a file, and as a feed.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Json, body::Body, extract::State, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::export::{self, Format};
use crate::gateway::App;
use crate::gateway::auth::Reader;
use crate::gateway::error::{ApiError, ApiResult};
use crate::gateway::extract::{ListParams, Page, Params, Segment, TenantParam};
use crate::records::{FeedEntry, Filter, VerdictRecord};

#[derive(Serialize, ToSchema)]
pub struct VerdictPage {
    verdicts: Vec<VerdictRecord>,
    next_cursor: Option<String>,
}

/// List current verdicts
///
/// One for each incident, newest incident first. `since` and `until` apply to `decided_at`.
#[utoipa::path(get, path = "/v1/verdicts", tag = "verdicts", security(("token" = ["read"])),
    params(Filter, Page), responses((status = OK, body = VerdictPage, description = "One page.")))]
pub async fn list_verdicts(
    State(app): State<App>,
    caller: Reader,
    Params(filter): ListParams<Filter>,
    page: Page,
) -> ApiResult<Json<VerdictPage>> {
    let verdicts = app
        .store
        .verdict_page(&caller.narrow(filter), page.cursor()?, page.limit)
        .await?;
    let next_cursor = page.next(&verdicts, |verdict| verdict.incident_id);
    Ok(Json(VerdictPage {
        verdicts,
        next_cursor,
    }))
}

/// Export current verdicts
///
/// All that match, streamed as one file. The CSV is safe to open in a spreadsheet.
#[utoipa::path(get, path = "/v1/export/{format}", tag = "verdicts", security(("token" = ["read"])),
    params(("format" = Format, Path), Filter),
    responses((status = OK, description = "The file.", content(
        (Vec<VerdictRecord> = "application/json"), (String = "application/x-ndjson"), (String = "text/csv")))))]
pub async fn export_verdicts(
    State(app): State<App>,
    caller: Reader,
    Segment(format): Segment<Format>,
    Params(filter): Params<Filter>,
) -> ApiResult<Response> {
    let (content_type, extension) = match format {
        Format::Json => ("application/json", "json"),
        Format::Ndjson => ("application/x-ndjson", "ndjson"),
        Format::Csv => ("text/csv; charset=utf-8", "csv"),
    };
    let filter = caller.narrow(filter);
    // Once the body has begun, a failure can only break the connection.
    app.store.verdict_page(&filter, None, 0).await?;
    let read = move |before, most| {
        let (store, filter) = (app.store.clone(), filter.clone());
        async move { Ok(store.verdict_page(&filter, before, most).await?) }
    };
    let chunks = export::verdicts(read, None, format);
    let attachment = format!("attachment; filename=\"verdicts.{extension}\"");
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_DISPOSITION, &attachment),
    ];
    Ok((headers, Body::from_stream(chunks)).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct FeedPage {
    verdicts: Vec<FeedEntry>,
    /// Always present. An empty page means that you have caught up: keep it and ask again later.
    next_cursor: String,
}

/// Read the verdict feed
///
/// Every verdict that became an incident's current one, oldest first. Following the cursor never
/// skips one, whatever the order of commits. An incident's last entry is the one that stands.
#[utoipa::path(get, path = "/v1/feed", tag = "verdicts", security(("token" = ["read"])),
    params(TenantParam, Page), responses((status = OK, body = FeedPage, description = "One page.")))]
pub async fn read_feed(
    State(app): State<App>,
    caller: Reader,
    page: Page,
    Params(only): ListParams<TenantParam>,
) -> ApiResult<Json<FeedPage>> {
    let after = page.cursor()?.unwrap_or(0);
    let known = app.store.known_position(after).await?;
    if known != after {
        let message = format!(
            "this database never gave out that cursor: it is from another one, or from after the backup that this \
             one was restored from. Go on from the cursor {known}"
        );
        return Err(ApiError::new(StatusCode::CONFLICT, message));
    }
    let verdicts = app
        .store
        .feed(caller.tenant_for(only.tenant).as_deref(), after, page.limit)
        .await?;
    let next_cursor = verdicts
        .last()
        .map_or(after, |last| last.position)
        .to_string();
    Ok(Json(FeedPage {
        verdicts,
        next_cursor,
    }))
}
