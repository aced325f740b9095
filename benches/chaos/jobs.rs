//! A deferred queue whose workers are killed just as the provider takes an upload, a job or a download.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{task::block_in_place, time::sleep};
use triage_operator::api::{Dialect, Period};
use triage_operator::simulator::provider::{Behaviour, Outcome, Stats};

use crate::support::{Rig, Server, recorded};

const INCIDENTS: i32 = 1500;
/// Each is killed on this many times.
const ROUNDS: usize = 4;
const MOMENTS: [fn(Stats) -> u64; 3] = [|it| it.uploads, |it| it.jobs, |it| it.downloads];
const STUCK: Duration = Duration::from_secs(240);

/// True if the promises held.
pub async fn run(seed: u64, api: Dialect) -> bool {
    let server = Server::start(&[]);
    let behaviour = Behaviour {
        seed,
        job_time: Duration::from_millis(200),
        job_reply_delay: Duration::from_millis(150),
        job_failure_rate: 0.15,
        job_expiry_rate: 0.2,
        line_fault_rate: 0.02,
        error_rate: 0.02,
        ..recorded(Duration::ZERO)
    };
    let mut rig = Rig::new(server.database().await, behaviour).await;
    rig.defer(api).await;
    rig.queue("backlog", |spec| {
        (spec.valve.concurrency, spec.retry.backoff) = (120, Period::millis(50))
    })
    .await;
    rig.db.execute(&format!(
        "SELECT triage.enqueue('backlog', 'tenant-' || n % 7, n::text, jsonb_build_object('title', '<<m:' || n || '>>',
                    'log', (ARRAY['scheduled backup', 'mimikatz dump', 'vulnerability scanner'])[n % 3 + 1]))
         FROM generate_series(1, {INCIDENTS}) n"
    )).await;

    let (began, mut dice, mut kills) = (Instant::now(), StdRng::seed_from_u64(seed), 0);
    let left = async || {
        rig.db
            .count("(SELECT FROM triage.waiting UNION ALL SELECT FROM triage.jobs) work")
            .await
    };
    let mut workers = rig.workers("backlog", 2, 4);
    // Anthropic has no uploads.
    for moment in MOMENTS[usize::from(api == Dialect::Anthropic)..].repeat(ROUNDS) {
        let before = moment(rig.provider.stats());
        while moment(rig.provider.stats()) == before && began.elapsed() < STUCK && left().await > 0
        {
            sleep(Duration::from_millis(10)).await;
        }
        // Before the reply, or while it is being acted on.
        sleep(Duration::from_millis(dice.random_range(0..200))).await;
        for worker in &mut workers {
            worker.0.kill().await.unwrap();
        }
        kills += 1;
        if kills % 5 == 0 {
            block_in_place(|| {
                server
                    .postgres
                    .halt(true)
                    .and_then(|()| server.postgres.resume())
            })
            .unwrap();
            sleep(Duration::from_millis(1100)).await;
        }
        workers = rig.workers("backlog", 2, 4);
    }
    while began.elapsed() < STUCK && left().await > 0 {
        sleep(Duration::from_millis(100)).await;
    }

    let (mut given, mut paid, mut paid_twice) = (HashSet::new(), HashSet::new(), 0);
    for line in rig.provider.lines() {
        if let (Outcome::Answered(verdict), Some(marker)) = (line.outcome, line.markers.first()) {
            given.insert(format!("{marker} {verdict}"));
            paid_twice += usize::from(!paid.insert(marker.clone()));
        }
    }
    let recorded: Vec<String> = rig.db.scalar("SELECT ARRAY(SELECT external_id || ' ' || verdict FROM triage.verdicts WHERE source = 'model')").await;
    let unfounded = recorded
        .iter()
        .filter(|verdict| !given.contains(*verdict))
        .count();
    let (decided, stats) = (rig.db.count("triage.verdicts").await, rig.provider.stats());
    let (lost, doubled) = (
        i64::from(INCIDENTS) - decided,
        rig.db.count("triage.verdict_log").await - decided,
    );
    println!(
        "Seed {seed}, jobs at {api}: {lost} lost, {doubled} double verdicts, {unfounded} verdicts that the model never gave, \
         {paid_twice} lines paid for twice, {} files left, {} ordinary calls\n  {INCIDENTS} incidents, {} jobs, {kills} kills, {:.0?}",
        stats.stored,
        stats.calls,
        stats.jobs,
        began.elapsed()
    );
    lost + doubled == 0 && unfounded + paid_twice == 0 && stats.stored + stats.calls == 0
}
