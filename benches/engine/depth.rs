//! A million waiting against ten thousand, over 1,000 tenants.

use std::time::Instant;

use super::{rate, rig, workers};
use crate::{
    Options,
    report::{Row, median},
    support::{Rig, Server},
};

const TENANTS: i32 = 1000;
const SMALL: i32 = 10_000;
const LARGE: i32 = 1_000_000;
const MEASURED: u64 = 8000;

pub async fn depth(options: &Options) -> Vec<Row> {
    // Statistics are gathered below and only there, so that they can be left stale.
    let server = Server::start(&["autovacuum=off", "max_wal_size=4GB"]);
    let large = rig(&server).await;
    large.db.execute("ANALYZE").await;
    large.flood("default", TENANTS, LARGE).await;

    let mut rows = Vec::new();
    for statistics in ["stale", "fresh"] {
        if statistics == "fresh" {
            large.db.execute("VACUUM ANALYZE").await;
        }
        large.db.execute("CHECKPOINT").await;
        let mut runs = Vec::new();
        for _ in 0..options.runs {
            let small = rig(&server).await;
            small.flood("default", TENANTS, SMALL).await;
            if statistics == "fresh" {
                small.db.execute("VACUUM ANALYZE").await;
            }
            runs.push([measure(&small).await, measure(&large).await]);
        }
        let [(small_rate, small_cost), (large_rate, large_cost)] = [0, 1].map(|size| {
            (
                median(runs.iter().map(|run| run[size].0)),
                median(runs.iter().map(|run| run[size].1)),
            )
        });
        rows.push(Row::judged(
            &format!("1,000,000 waiting, {statistics} statistics: rate"),
            format!(
                "{:.0}% of the rate with 10,000 ({large_rate:.0} and {small_rate:.0} a second)",
                100.0 * large_rate / small_rate
            ),
            "≥ 80%",
            large_rate >= 0.8 * small_rate,
        ));
        rows.push(Row::judged(
            &format!("1,000,000 waiting, {statistics} statistics: sampling"),
            format!(
                "{:.1} times the cost with 10,000 ({large_cost:.1} and {small_cost:.1} ms)",
                large_cost / small_cost
            ),
            "≤ 3 times",
            large_cost <= 3.0 * small_cost,
        ));
    }
    rows.push(not_yet_due(&server, options.runs).await);
    rows
}

/// The due incidents are one tenant's, so that every claim has to get past all the others.
async fn not_yet_due(server: &Server, runs: usize) -> Row {
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (rates, later) in rates.iter_mut().zip([0, 100_000]) {
            let rig = rig(server).await;
            rig.flood("default", 10_000, later).await;
            let put_off =
                "UPDATE triage.waiting SET state = 'scheduled', due_at = now() + interval '1 day'";
            rig.db.execute(put_off).await;
            rig.flood("default", 1, SMALL).await;
            rig.db.execute("VACUUM ANALYZE").await;
            rates.push(measure(&rig).await.0);
        }
    }
    let [without, with] = rates.map(median);
    Row::judged(
        "100,000 not yet due, over 10,000 tenants",
        format!(
            "{:.2} of the rate with none ({with:.0} and {without:.0} a second)",
            with / without
        ),
        "≥ 0.7",
        with >= 0.7 * without,
    )
}

/// Incidents a second, and the milliseconds that a sample takes.
async fn measure(rig: &Rig) -> (f64, f64) {
    let mut costs = Vec::new();
    for _ in 0..31 {
        let began = Instant::now();
        rig.db.store.sample_queues().await.unwrap();
        costs.push(began.elapsed().as_secs_f64() * 1000.0);
    }
    let workers = workers(rig);
    let rate = rate(&rig.provider, MEASURED).await;
    futures::future::join_all(workers.into_iter().map(|worker| worker.terminate())).await;
    (rate, median(costs))
}
