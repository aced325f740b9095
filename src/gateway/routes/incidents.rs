//! Reading incidents.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use crate::gateway::App;
use crate::gateway::auth::Reader;
use crate::gateway::error::{ApiError, ApiResult};
use crate::gateway::extract::{ListParams, Page, Params, Segment};
use crate::gateway::tokens::Token;
use crate::records::{Filter, Incident, IncidentDetail};

#[derive(Serialize, ToSchema)]
pub struct IncidentPage {
    incidents: Vec<Incident>,
    next_cursor: Option<String>,
}

/// List incidents
///
/// Newest first. `since` and `until` apply to when the incident was opened.
#[utoipa::path(get, path = "/v1/incidents", tag = "incidents", security(("token" = ["read"])),
    params(Filter, Page), responses((status = OK, body = IncidentPage, description = "One page.")))]
pub async fn list_incidents(
    State(app): State<App>,
    caller: Reader,
    page: Page,
    Params(filter): ListParams<Filter>,
) -> ApiResult<Json<IncidentPage>> {
    let filter = caller.narrow(filter);
    let incidents = app
        .store
        .incident_page(&filter, page.cursor()?, page.limit)
        .await?;
    Ok(Json(IncidentPage {
        next_cursor: page.next(&incidents, Incident::place),
        incidents,
    }))
}

/// Read an incident
///
/// With its alerts, its attempts, and every verdict with the prompt and reply behind it.
#[utoipa::path(get, path = "/v1/incidents/{id}", tag = "incidents", security(("token" = ["read"])),
    params(("id" = i64, Path)), responses((status = OK, body = IncidentDetail, description = "The incident.")))]
pub async fn get_incident(
    State(app): State<App>,
    caller: Reader,
    Segment(id): Segment<i64>,
) -> ApiResult<Json<IncidentDetail>> {
    let incident = visible_incident(&app, &caller, id).await?;
    Ok(Json(
        app.store
            .incident_detail(incident, caller.tenant.is_none())
            .await?,
    ))
}

/// Another tenant's incident gets the same answer as one that does not exist.
pub async fn visible_incident(app: &App, caller: &Token, id: i64) -> ApiResult<Incident> {
    let incident = app.store.incident(id, caller.tenant.as_deref()).await?;
    incident.ok_or_else(|| ApiError::not_found(format!("incident {id}")))
}
