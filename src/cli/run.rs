//! `triage run`

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use rand::distr::{Alphanumeric, SampleString};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{
    common::{endpoint, read_manifests, shutdown_signal},
    ingest::load_files,
    verdicts::print_latest,
};
use crate::{
    api::Manifests,
    gateway,
    llm::{ApiKey, Endpoint},
    local::{self, Postgres, Supervisor},
    simulator::provider::{Behaviour, Simulator},
    store::{Database, Store},
    telemetry::Telemetry,
    valves::Valves,
};

const CONNECTIONS: u32 = 8;
const VERDICTS_SHOWN: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders with TriageQueues, TriageModels and their Secrets
    #[arg(short = 'f', long = "filename", value_name = "MANIFESTS", required = true, num_args = 1..)]
    manifests: Vec<PathBuf>,
    /// Alerts to load, as `triage ingest` would
    #[arg(long, value_name = "FILE", num_args = 1..)]
    input: Vec<PathBuf>,
    /// Whose alerts those are
    #[arg(long, default_value = "default")]
    tenant: String,
    /// The queue that takes them [default: the only queue, else `default`]
    #[arg(long)]
    queue: Option<String>,
    /// Exit once every unpaused queue is drained, retries included
    #[arg(long)]
    until_empty: bool,
    /// Have a simulator answer in place of every model. Its verdicts are made up
    #[arg(long)]
    simulate: bool,
    /// The simulator's median time to answer
    #[arg(long, default_value = "1s", value_parser = humantime::parse_duration, requires = "simulate")]
    simulate_latency: Duration,
    /// Where to keep a Postgres of its own, if no database is given [default: ~/.local/share/triage]
    #[arg(long, env = "TRIAGE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
    /// The loopback port of the API and console [default: a free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    #[command(flatten)]
    telemetry: Telemetry,
    #[command(flatten)]
    gateway: gateway::Config,
    #[command(flatten)]
    database: Database,
}

pub async fn run(args: Args) -> Result<()> {
    let manifests = read_manifests(&args.manifests)?;
    let simulator = start_simulator(&args).await?;
    let endpoints = endpoints(&manifests, simulator.as_ref())?;
    let shutdown = shutdown_signal()?;
    let readiness = args.telemetry.serve().await?;

    let (database, _postgres) = database(&args)?;
    let store = Store::open(database, CONNECTIONS)?;
    store.migrate().await?;
    local::apply(&store, &manifests).await?;
    readiness.set(true);

    let (stop, may_end) = (shutdown.child_token(), CancellationToken::new());
    let loading = async {
        let loaded = stop
            .run_until_cancelled(load(&store, &args, &manifests))
            .await;
        match loaded {
            Some(Err(_)) => stop.cancel(),
            Some(Ok(())) if args.until_empty => may_end.cancel(),
            _ => {}
        }
        loaded.unwrap_or(Ok(()))
    };
    let working = async {
        let _ends_the_rest = stop.drop_guard_ref();
        Supervisor::new(store.clone(), &manifests, &endpoints)
            .run(&may_end, &stop)
            .await
    };
    let serving = async {
        let _ends_the_rest = stop.drop_guard_ref();
        serve(&store, &args, stop.clone()).await
    };
    let (loaded, drained, served) = tokio::join!(loading, working, serving);
    loaded.and(served)?;
    if drained? {
        print_latest(&store, VERDICTS_SHOWN).await?;
    }
    Ok(())
}

async fn start_simulator(args: &Args) -> Result<Option<Simulator>> {
    if !args.simulate {
        return Ok(None);
    }
    eprintln!("Using the simulator: no model is called, and the verdicts are made up.");
    let behaviour = Behaviour {
        latency: args.simulate_latency,
        ..Behaviour::default()
    };
    Simulator::start(behaviour, SocketAddr::from((Ipv4Addr::LOCALHOST, 0)))
        .await
        .map(Some)
}

fn endpoints(
    manifests: &Manifests,
    simulator: Option<&Simulator>,
) -> Result<BTreeMap<String, Endpoint>> {
    ensure!(
        !manifests.queues.is_empty(),
        "the manifests hold no TriageQueue"
    );
    let mut endpoints = BTreeMap::new();
    for (queue, spec) in &manifests.queues {
        let name = &spec.model_ref.name;
        let model = manifests.models.get(name).with_context(|| {
            format!("TriageQueue {queue:?}: spec.modelRef.name: the manifests hold no TriageModel {name:?}")
        })?;
        let endpoint = match simulator {
            Some(simulator) => Endpoint {
                api: model.api,
                base_url: simulator.base_url(),
                model: "simulator".into(),
                key: ApiKey::None,
                ca_file: None,
            },
            None => endpoint(manifests, model).with_context(|| format!("TriageModel {name:?}"))?,
        };
        endpoints.insert(name.clone(), endpoint);
    }
    Ok(endpoints)
}

fn database(args: &Args) -> Result<(Database, Option<Postgres>)> {
    if args.database.is_given() {
        return Ok((args.database.clone(), None));
    }
    let home = match &args.data_dir {
        Some(folder) => folder.clone(),
        None => etcetera::choose_base_strategy()?.data_dir().join("triage"),
    };
    let postgres = Postgres::start(&home, &[])?;
    eprintln!(
        "Started Postgres, with its data in {}. While this runs, other commands reach it with:\n  export DATABASE_URL_FILE={:?}",
        home.display(),
        postgres.url_file()
    );
    Ok((Database::at(&postgres.url()?), Some(postgres)))
}

async fn load(store: &Store, args: &Args, manifests: &Manifests) -> Result<()> {
    if args.input.is_empty() {
        return Ok(());
    }
    let only = manifests
        .queues
        .keys()
        .next()
        .filter(|_| manifests.queues.len() == 1);
    let queue = args
        .queue
        .as_ref()
        .or(only)
        .map_or("default", String::as_str);
    let report = load_files(store, &args.input, &args.tenant, queue).await?;
    eprintln!("Alerts: {report}");
    Ok(())
}

async fn serve(store: &Store, args: &Args, stop: CancellationToken) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {}", args.port))?;
    let token = Alphanumeric.sample_string(&mut rand::rng(), 32);
    eprintln!("Console: http://{}/#token={token}", listener.local_addr()?);
    let config = gateway::Config {
        local_token: Some(token),
        ..args.gateway.clone()
    };
    gateway::serve(
        listener,
        store.clone(),
        Valves::local(store.clone()),
        config,
        stop,
    )
    .await
}
