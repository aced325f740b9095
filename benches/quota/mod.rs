//! How much of a valve or quota is used, and how many calls are throttled.

mod chart;
mod fairness;
mod scenario;
mod simulated;
mod trial;

use futures::StreamExt;

use crate::{
    Options,
    report::{Row, median, quantile},
    support::Server,
};
pub use fairness::fairness;
use scenario::Scenario;
pub use simulated::simulated;
use trial::{Figures, REAL_TIME};

pub async fn run(options: &Options) -> anyhow::Result<Vec<Row>> {
    let server = Server::start(&["max_connections=600"]);
    let slower = if options.real_time { REAL_TIME } else { 1 };
    let mut scenarios = scenario::all();
    scenarios.retain(|scenario| scenario.name.contains(&options.only));
    let trials = (0..options.runs as u64)
        .flat_map(|seed| scenarios.iter().map(move |scenario| (scenario, seed)));
    // A declared limit leaves a few milliseconds to spare, which other trials on the same cores would take.
    let (alone, others): (Vec<_>, Vec<_>) =
        trials.partition(|(scenario, _)| scenario.declared && !options.real_time);
    let mut figures = Vec::new();
    for (trials, jobs) in [(alone, 1), (others, options.jobs)] {
        let trials = futures::stream::iter(trials).map(async |(scenario, seed)| {
            (
                &scenario.name,
                trial::run(&server, scenario, seed, slower).await,
            )
        });
        figures.extend(trials.buffered(jobs).collect::<Vec<_>>().await);
    }

    let mut rows = Vec::new();
    let mut bars = Vec::new();
    for scenario in &scenarios {
        let own = figures.iter().filter(|(name, _)| **name == scenario.name);
        let runs = Vec::from_iter(own.map(|(_, run)| run));
        let middle = |figure: fn(&Figures) -> f64| median(runs.iter().map(|run| figure(run)));
        let figures = Figures {
            used: middle(|run| run.used),
            refused: middle(|run| run.refused),
            failed: runs.iter().map(|run| run.failed).sum(),
            recovery_after_halving: middle(|run| run.recovery_after_halving),
            recovery_after_doubling: middle(|run| run.recovery_after_doubling),
            live_waits: Vec::new(),
        };
        rows.push(row(scenario, &figures));
        bars.push((scenario.name.clone(), figures.used));
    }
    if let Some(path) = &options.chart {
        chart::draw(path, &bars)?;
    }
    Ok(rows)
}

/// A p95 takes many incidents, so many runs go at once and are taken together. Their calls take 1.7 s, since the few
/// milliseconds in which one worker hands a place to another would weigh 50 times too much in a call of 0.34 s.
pub async fn live() -> Vec<Row> {
    let (server, scenario) = (Server::start(&["max_connections=600"]), scenario::live());
    let runs = (0..20).map(|seed| trial::run(&server, &scenario, seed, 5));
    let runs = futures::future::join_all(runs).await;
    let waits = Vec::from_iter(runs.iter().flat_map(|run| run.live_waits.clone()));
    let (count, wait) = (waits.len(), quantile(waits, 0.95));
    let used = median(runs.iter().map(|run| run.used));
    let is_clean = runs.iter().all(|it| it.refused == 0.0 && it.failed == 0);
    vec![Row::judged(
        &scenario.name,
        format!("{used:.1}% used; p95 wait {wait:.3} calls, of {count} incidents"),
        "≥ 97% used, wait < 0.35",
        is_clean && used >= 97.0 && wait < 0.35,
    )]
}

fn row(scenario: &Scenario, figures: &Figures) -> Row {
    let Figures {
        used,
        refused,
        failed,
        ..
    } = *figures;
    let mut measured = format!("{used:.1}% used, {refused:.2}% throttled, {failed} failed");
    let Some((least_used, most_refused)) = scenario.target else {
        return Row::reported(&scenario.name, measured);
    };
    let mut target = format!("≥ {least_used}% used, ≤ {most_refused}% throttled");
    let mut met = used >= least_used && refused <= most_refused;
    if scenario.limit_changes {
        let (down, up) = (
            figures.recovery_after_halving,
            figures.recovery_after_doubling,
        );
        measured += &format!("; back in {down:.0} and {up:.0} call times");
        target = "85% within 30 call times".into();
        met = down.max(up) <= 30.0;
    }

    Row::judged(&scenario.name, measured, &target, met && failed == 0)
}
