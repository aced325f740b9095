//! The web console: static files compiled into the binary.
//!
//! They hold no data and so need no token. The page asks the HTTP API for everything it shows.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, extract::Path};

/// The page may run its own files and talk to its own gateway. Trusted Types with no policy make
/// the browser refuse any string as markup, so a slip in a script cannot bring an alert to life.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(rust_embed::Embed)]
#[folder = "src/gateway/console/assets"]
#[exclude = "*.d.ts"]
struct Assets;

/// Serves the page at `/` and its files under `/assets`.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/", get(async || asset("index.html")))
        .route(
            "/assets/{*path}",
            get(async |Path(path): Path<String>| asset(&path)),
        )
}

fn asset(path: &str) -> Response {
    let Some(file) = Assets::get(path) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype()),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        // After an upgrade, a cached module must not meet a new one.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, file.data).into_response()
}
