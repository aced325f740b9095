//! `triage gateway`

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use super::common::{print_json, shutdown_signal};
use crate::gateway;
use crate::store::{self, Database, Store};
use crate::telemetry::Telemetry;
use crate::valves::Valves;

const CONNECTIONS: u32 = 10;
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(60);
const MIGRATE_AGAIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve the API and the console
    #[arg(
        long,
        env = "TRIAGE_LISTEN",
        value_name = "ADDRESS",
        default_value = "127.0.0.1:8080"
    )]
    listen: SocketAddr,
    /// In a cluster, the namespace of the TriageQueues that valves change
    #[arg(long, env = "TRIAGE_NAMESPACE")]
    namespace: Option<String>,
    /// Print the OpenAPI document, and exit
    #[arg(long)]
    openapi: bool,
    #[command(flatten)]
    telemetry: Telemetry,
    #[command(flatten)]
    config: gateway::Config,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> Result<()> {
    if args.openapi {
        return print_json(&gateway::openapi());
    }
    let shutdown = shutdown_signal()?;
    let readiness = args.telemetry.serve().await?;
    let store = Store::for_service(args.database, CONNECTIONS, STATEMENT_TIMEOUT)?;
    let valves = match args.namespace {
        Some(namespace) => Valves::cluster(kube::Client::try_default().await?, &namespace),
        None => Valves::local(store.clone()),
    };
    // Behind an unfit pooler it listens all the same, so that senders get a 503 that says why.
    let may_listen = |error: &store::Error| matches!(error, store::Error::Pooler);
    let Some(migrated) = (shutdown.run_until_cancelled(migrate(&store, may_listen))).await else {
        return Ok(());
    };
    let migrated = migrated?;

    let listener = (TcpListener::bind(args.listen).await)
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    tracing::info!(address = %listener.local_addr()?, "serving the API and the console");
    let getting_ready = async {
        if !migrated {
            migrate(&store, |_| false).await?;
        }
        // It stays ready through a database outage: a 503 tells a sender more than a connection that fails.
        readiness.set(true);
        std::future::pending().await
    };
    tokio::select! {
        ended = getting_ready => ended,
        ended = gateway::serve(listener, store.clone(), valves, args.config, shutdown) => ended,
    }
}

/// Waits for a database, or a Secret with its URL, that is not there yet. False if it met an error to `give_up` on.
async fn migrate(store: &Store, give_up: impl Fn(&store::Error) -> bool) -> store::Result<bool> {
    loop {
        match store.migrate().await {
            Ok(()) => return Ok(true),
            Err(error @ store::Error::BinaryTooOld(_)) => return Err(error),
            Err(error) if give_up(&error) => return Ok(false),
            Err(error) => tracing::warn!(%error, "waiting for the database"),
        }
        tokio::time::sleep(MIGRATE_AGAIN).await;
    }
}
