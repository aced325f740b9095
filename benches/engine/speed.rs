//! Incidents a second, beside pgqueuer doing the same work.

use std::path::Path;

use anyhow::{Result, ensure};
use tokio::process::Command;

use super::{LIMIT, PROCESSES, rate, rig, workers};
use crate::{
    Options,
    report::{Row, median},
    support::{Process, Server},
};

const WAITING: i32 = 25_000;
const MEASURED: u64 = 20_000;
/// The peer's best is what counts.
const PEER_BATCHES: [u32; 2] = [16, 64];

pub async fn speed(options: &Options) -> Result<Vec<Row>> {
    let server = Server::start(&[]);
    let (mut ours, mut theirs) = (Vec::new(), PEER_BATCHES.map(|_| Vec::new()));
    let (mut memory, mut connections) = (0.0, 0);
    for _ in 0..options.runs {
        let rig = rig(&server).await;
        rig.flood("default", 20, WAITING).await;
        let workers = workers(&rig);
        ours.push(rate(&rig.provider, MEASURED).await);
        memory = workers
            .iter()
            .filter_map(Process::peak_memory)
            .fold(memory, f64::max);
        let open = rig.db.count("pg_stat_activity WHERE datname = current_database() AND application_name = 'triage'").await;
        connections = connections.max(
            (open - i64::from(rig.db.store.pool().size()))
                .unsigned_abs()
                .div_ceil(PROCESSES.into()),
        );
        drop(workers);
        eprintln!("triage: {:.0} a second", ours[ours.len() - 1]);
        if let Some(python) = &options.pgqueuer {
            for (rates, batch) in theirs.iter_mut().zip(PEER_BATCHES) {
                rates.push(pgqueuer(&server, python, batch).await?);
            }
        }
    }
    let ours = median(ours);
    let mut rows = vec![
        Row::reported(
            "Engine, 4 processes, valve 256",
            format!("{ours:.0} incidents a second"),
        ),
        Row::judged(
            "A worker with 64 slots",
            format!("{memory:.0} MiB, {connections} connections"),
            "< 40 MiB, ≤ 3 connections",
            memory < 40.0 && connections <= 3,
        ),
    ];
    if options.pgqueuer.is_some() {
        let theirs = theirs.map(median).into_iter().fold(0.0, f64::max);
        let measured = format!("{:.2} times its {theirs:.0} a second", ours / theirs);
        rows.push(Row::judged(
            "Beside pgqueuer",
            measured,
            "≥ 3 times",
            ours >= 3.0 * theirs,
        ));
    }
    Ok(rows)
}

async fn pgqueuer(server: &Server, python: &Path, batch: u32) -> Result<f64> {
    let rig = rig(server).await;
    let peer = |arguments: &[String]| {
        let mut command = Command::new(python);
        command.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/engine/pgqueuer_peer.py"
        ));
        command
            .args(arguments)
            .env("DATABASE_URL", &rig.db.url)
            .kill_on_drop(true);
        command
    };
    ensure!(
        peer(&["load".into(), WAITING.to_string()])
            .status()
            .await?
            .success(),
        "pgqueuer did not load its jobs"
    );
    let work = [
        "work".into(),
        rig.provider.base_url(),
        LIMIT.to_string(),
        batch.to_string(),
    ];
    let _workers: Vec<_> = (0..PROCESSES)
        .map(|_| Process::start(&mut peer(&work)))
        .collect();
    let rate = rate(&rig.provider, MEASURED).await;
    ensure!(
        rig.db.count("peer_verdicts").await as u64 >= MEASURED,
        "pgqueuer did not write its verdicts"
    );
    eprintln!("pgqueuer, batches of {batch}: {rate:.0} a second");
    Ok(rate)
}
