//! Serves connections, and closes those that send no request.

use std::{sync::Arc, time::Duration};

use axum::{Router, serve::Listener};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::{server::graceful::GracefulShutdown, service::TowerToHyperService};
use nix::sys::resource::{Resource, getrlimit};
use tokio::{net::TcpListener, sync::Semaphore};
use tokio_util::sync::CancellationToken;

/// For a request's head, also on a connection that is kept open between requests.
const HEAD_TIMEOUT: Duration = Duration::from_secs(20);
/// These two bound the memory of the connections themselves. Further ones wait to be accepted.
const MOST_OPEN: usize = 1500;
const BUFFER_BYTES: usize = 64 << 10;
/// File descriptors that connections leave to the database, webhooks and the files of tokens and formats.
const KEPT_DESCRIPTORS: usize = 200;

fn most_open() -> usize {
    let limit = getrlimit(Resource::RLIMIT_NOFILE).map_or(usize::MAX, |(soft, _)| soft as usize);
    MOST_OPEN.min(limit - KEPT_DESCRIPTORS.min(limit / 2))
}

/// Until `shutdown`, and then until the requests in flight have ended.
pub async fn serve(mut listener: TcpListener, router: Router, shutdown: &CancellationToken) {
    let (open, room) = (
        GracefulShutdown::new(),
        Arc::new(Semaphore::new(most_open())),
    );
    let mut settings = http1::Builder::new();
    settings
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(BUFFER_BYTES);
    let accepting = async {
        while let Ok(place) = room.clone().acquire_owned().await {
            let (stream, _) = Listener::accept(&mut listener).await;
            let service = TowerToHyperService::new(router.clone());
            let connection = open.watch(settings.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move { drop((connection.await, place)) });
        }
    };
    shutdown.run_until_cancelled(accepting).await;
    drop(listener);
    open.shutdown().await;
}
