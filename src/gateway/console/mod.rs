//! The web console: static files compiled into the binary.
//!
//! They hold no data and so need no token. The page asks the HTTP API for everything it shows.

use axum::Router;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

/// The page may run its own files and talk to its own gateway. Trusted Types with no policy make
/// the browser refuse any string as markup, so a slip in a script cannot bring an alert to life.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct Asset {
    path: &'static str,
    content: &'static str,
}

macro_rules! embed {
    ($($file:literal),* $(,)?) => {
        &[
            Asset { path: "/", content: include_str!("assets/index.html") },
            $(Asset {
                path: concat!("/assets/", $file),
                content: include_str!(concat!("assets/", $file)),
            }),*
        ]
    };
}

static ASSETS: &[Asset] = embed![
    "css/base.css",
    "css/components.css",
    "css/pages.css",
    "icon.svg",
    "lib/address.js",
    "lib/api.js",
    "lib/dom.js",
    "lib/format.js",
    "lib/keys.js",
    "lib/live.js",
    "lib/session.js",
    "main.js",
    "pages/actions.js",
    "pages/agreement.js",
    "pages/incident/evidence.js",
    "pages/incident/page.js",
    "pages/incident/review.js",
    "pages/incident/verdicts.js",
    "pages/incidents/filters.js",
    "pages/incidents/page.js",
    "pages/incidents/trail.js",
    "pages/queues/batches.js",
    "pages/queues/card.js",
    "pages/queues/history.js",
    "pages/queues/page.js",
    "pages/queues/quota.js",
    "pages/queues/tenants.js",
    "pages/queues/valves.js",
    "pages/rejected.js",
    "pages/sign-in.js",
    "ui/badges.js",
    "ui/chart.js",
    "ui/dialog.js",
    "ui/notice.js",
    "ui/parts.js",
    "ui/shell.js",
    "ui/table.js",
];

/// Serves the page at `/` and its files under `/assets`.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    ASSETS.iter().fold(Router::new(), |router, asset| {
        router.route(asset.path, get(move || async move { asset.response() }))
    })
}

impl Asset {
    fn response(&self) -> Response {
        let headers = [
            (header::CONTENT_TYPE, self.content_type()),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            // After an upgrade, a cached module must not meet a new one.
            (header::CACHE_CONTROL, "no-cache"),
        ];
        (headers, self.content).into_response()
    }

    fn content_type(&self) -> &'static str {
        match self.path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        }
    }
}
