//! `triage operator`

use std::path::PathBuf;

use anyhow::Context;

use super::common::shutdown_signal;
use crate::{
    operator::{self, Config, WorkerTemplate},
    store::{Database, Store},
    telemetry::Telemetry,
};

#[derive(clap::Args)]
pub struct Args {
    /// The namespace whose queues and models it serves
    #[arg(short, long, env = "TRIAGE_NAMESPACE")]
    namespace: String,
    /// This replica's name in the leader election
    #[arg(long, env = "POD_NAME", default_value_t = format!("operator-{:08x}", rand::random::<u32>()), hide_default_value = true)]
    identity: String,
    /// A PodTemplateSpec in YAML with a container named worker, from which every queue's pods are built
    #[arg(long, env = "TRIAGE_WORKER_TEMPLATE", value_name = "FILE")]
    worker_template: PathBuf,
    /// Replaces the image of that container
    #[arg(long, env = "TRIAGE_WORKER_IMAGE", value_name = "IMAGE")]
    worker_image: Option<String>,
    /// The database connections that all workers may have together; each uses 3
    #[arg(
        long,
        env = "TRIAGE_MAX_WORKER_CONNECTIONS",
        default_value_t = 60,
        value_name = "N"
    )]
    #[arg(value_parser = clap::value_parser!(u32).range(3..))]
    max_worker_connections: u32,
    #[command(flatten)]
    telemetry: Telemetry,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let shutdown = shutdown_signal()?;
    let path = &args.worker_template;
    let template = (std::fs::read_to_string(path).map_err(anyhow::Error::from))
        .and_then(|yaml| WorkerTemplate::parse(&yaml, args.worker_image))
        .with_context(|| format!("cannot use the worker template {}", path.display()))?;
    let config = Config {
        namespace: args.namespace,
        identity: args.identity,
        template,
        max_worker_connections: args.max_worker_connections,
    };
    let store = Store::for_service(
        args.database,
        operator::POOL_SIZE,
        operator::STATEMENT_TIMEOUT,
    )?;
    let cluster = kube::Config::infer()
        .await
        .context("cannot find a cluster")?;
    // Ready with no database and as a follower: the first is for it to report, the second its job.
    args.telemetry.serve().await?.set(true);
    operator::run(cluster, store, config, shutdown).await
}
