//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Telemetry {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, env = "TRIAGE_METRICS_ADDR", value_name = "ADDRESS")]
    pub metrics_addr: Option<SocketAddr>,
}

/// What `/readyz` answers. It starts as not ready.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

impl Telemetry {
    /// Serves in the background for the life of the process, if an address was given.
    pub async fn serve(&self) -> anyhow::Result<Readiness> {
        let readiness = Readiness::default();
        if let Some(address) = self.metrics_addr {
            let listener = TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}"))?;
            tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
            let routes = Router::new()
                .route("/healthz", get(async || "ok"))
                .route("/readyz", get(ready))
                .route("/metrics", get(metrics))
                .with_state(readiness.clone());
            tokio::spawn(axum::serve(listener, routes).into_future());
        }
        Ok(readiness)
    }
}

async fn ready(State(readiness): State<Readiness>) -> StatusCode {
    if readiness.0.load(Ordering::Relaxed) {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

async fn metrics() -> impl IntoResponse {
    prometheus::TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
