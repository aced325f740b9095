//! The OpenAPI document, from the same declarations that build the router.

use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};

use super::error::ApiError;
use crate::export::Format;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "triage gateway",
        description = "Alerts in, verdicts out. Each operation's security entry names the role that \
            it needs; `operate` includes `read`. A token that is bound to a tenant sees only that \
            tenant, and is refused on the operations tagged `queues`."
    ),
    components(schemas(ApiError, Format))
)]
struct Frame;

pub fn document() -> utoipa::openapi::OpenApi {
    let mut document = Frame::openapi().merge_from(super::routes::all().into_openapi());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("token", bearer);

    let failure = ResponseBuilder::new()
        .description("A 4xx names what is wrong with the request. A 5xx is safe to retry.")
        .content(
            "application/json",
            Content::new(Some(Ref::from_schema_name("Error"))),
        )
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in path.get.iter_mut().chain(&mut path.post) {
            let responses = &mut operation.responses.responses;
            responses.insert("default".into(), failure.clone().into());
        }
    }
    document
}
