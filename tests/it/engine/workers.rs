//! Real worker processes against a provider that works.

use std::{collections::HashSet, time::Duration};

use nix::sys::signal::Signal;
use triage_operator::{
    api::{BatchMode, Period},
    simulator::provider::Behaviour,
};

use crate::support::{Process, Relay, Rig, TestDb, recorded, until};

async fn rig(latency_millis: u64, valve: u32) -> Rig {
    let rig = Rig::new(
        TestDb::new().await,
        recorded(Duration::from_millis(latency_millis)),
    )
    .await;
    rig.queue("default", |spec| {
        spec.valve.concurrency = valve;
        spec.retry.backoff = Period::millis(10);
    })
    .await;
    rig
}

async fn until_in_flight(rig: &Rig, calls: u32) {
    until("the calls are in flight", async || {
        rig.provider.stats().in_flight == calls
    })
    .await;
}

async fn assert_one_model_verdict_each(rig: &Rig, incidents: i64) {
    rig.until_drained().await;
    assert_eq!(rig.db.count("triage.verdict_log").await, incidents);
    assert_eq!(
        rig.db
            .count("triage.verdicts WHERE source = 'model' AND simulated")
            .await,
        incidents
    );
}

#[tokio::test]
async fn four_processes_share_one_valve_and_follow_its_changes() {
    let rig = rig(800, 6).await;
    let _workers = rig.workers("default", 4, 4);
    rig.until_listening(4).await;
    rig.db.enqueue("default", "a", 24).await;
    assert_one_model_verdict_each(&rig, 24).await;
    assert_eq!(rig.provider.stats().peak_in_flight, 6);

    rig.queue("default", |spec| spec.valve.concurrency = 12)
        .await;
    rig.db.enqueue("default", "a", 60).await;
    assert_one_model_verdict_each(&rig, 84).await;
    let stats = rig.provider.stats();
    assert_eq!(
        (stats.peak_in_flight, stats.calls, stats.abandoned),
        (12, 84, 0)
    );
    assert_eq!(
        rig.db
            .count("triage.batches WHERE started > 10 OR answered <> started")
            .await,
        0
    );
    let kept = "triage.verdict_log v JOIN triage.calls c USING (incident_id, lease)
                JOIN triage.instructions i ON i.hash = c.instructions_hash
                WHERE c.prompt LIKE '%Failed login%' AND c.reply LIKE '%verdict%' AND v.input_tokens > 0";
    assert_eq!(rig.db.count(kept).await, 84);
}

#[tokio::test]
async fn a_barrier_batch_starts_only_after_the_last_one_ended() {
    let rig = rig(30, 8).await;
    rig.queue("default", |spec| {
        spec.batch.mode = BatchMode::Barrier;
        spec.batch.size = 6;
        spec.polling.busy = Period::millis(100);
    })
    .await;
    rig.db.enqueue("default", "a", 20).await;
    let _worker = rig.workers("default", 1, 4);
    assert_one_model_verdict_each(&rig, 20).await;
    let sizes: Vec<i32> = rig
        .db
        .scalar("SELECT array_agg(started ORDER BY id) FROM triage.batches")
        .await;
    assert_eq!(sizes, [6, 6, 6, 2]);
    let early = "triage.batches a JOIN triage.batches b ON b.id > a.id WHERE b.opened_at < a.last_finished_at + interval '100 ms'";
    assert_eq!(rig.db.count(early).await, 0);
}

#[tokio::test]
async fn what_a_batch_did_not_start_by_its_deadline_is_no_failure() {
    let rig = rig(100, 1).await;
    rig.queue("default", |spec| spec.batch.deadline = Period::millis(10))
        .await;
    rig.db.enqueue("default", "a", 4).await;
    let _worker = rig.workers("default", 1, 4);
    assert_one_model_verdict_each(&rig, 4).await;
    assert_eq!(
        rig.db
            .count("triage.batches WHERE started = 1 AND failed = 0")
            .await,
        4
    );
}

#[tokio::test]
async fn polling_finds_work_that_came_with_no_hint() {
    let rig = rig(0, 3).await;
    rig.queue("default", |spec| spec.polling.idle = Period::millis(200))
        .await;
    rig.db.execute("CREATE OR REPLACE FUNCTION triage.wake(queue text, why text) RETURNS void LANGUAGE sql AS ''").await;
    let _worker = rig.workers("default", 1, 4);
    rig.until_listening(1).await;
    rig.db.enqueue("default", "a", 2).await;
    assert_one_model_verdict_each(&rig, 2).await;
}

#[tokio::test]
async fn an_incident_that_commits_long_after_it_was_enqueued_is_found() {
    let rig = rig(0, 3).await;
    rig.queue("default", |spec| spec.polling.idle = Period::secs(3600))
        .await;
    let _worker = rig.workers("default", 1, 4);
    rig.db.enqueue("default", "a", 1).await;
    assert_one_model_verdict_each(&rig, 1).await;
    rig.db.execute("SELECT triage.enqueue('default', 'a', 'late', '{}'); UPDATE triage.waiting SET due_at = due_at - interval '1 hour'").await;
    assert_one_model_verdict_each(&rig, 2).await;
}

#[tokio::test]
async fn on_sigterm_a_worker_finishes_what_it_holds_and_takes_nothing_new() {
    let rig = rig(3000, 2).await;
    rig.db.enqueue("default", "a", 20).await;
    let worker = rig.workers("default", 1, 4).remove(0);
    until_in_flight(&rig, 2).await;
    assert!(worker.terminate().await.success());
    assert_eq!(
        (
            rig.db.count("triage.verdicts").await,
            rig.db.count("triage.running").await
        ),
        (2, 0)
    );
    assert_eq!(rig.provider.stats().calls, 2);
}

#[tokio::test]
async fn a_killed_worker_loses_nothing_and_a_frozen_one_writes_no_second_verdict() {
    let rig = rig(0, 4).await;
    rig.queue("default", |spec| spec.batch.item_timeout = Period::secs(3))
        .await;
    rig.provider.set(recorded(Duration::from_millis(1500)));
    let mut doomed = rig.workers("default", 2, 2);
    rig.until_listening(2).await;
    rig.db.enqueue("default", "a", 4).await;
    until_in_flight(&rig, 4).await;
    doomed[0].signal(Signal::SIGKILL);
    doomed[1].signal(Signal::SIGSTOP);

    rig.provider.set(Behaviour::default());
    let _relief = rig.workers("default", 1, 4);
    assert_one_model_verdict_each(&rig, 4).await;
    assert_eq!(
        rig.db
            .count("triage.calls WHERE outcome = 'lease_lost'")
            .await,
        4
    );
    doomed[1].signal(Signal::SIGCONT);
    assert!(doomed.remove(1).terminate().await.success());
    assert_one_model_verdict_each(&rig, 4).await;
}

#[tokio::test]
async fn answers_are_kept_while_the_database_is_away() {
    let rig = rig(500, 3).await;
    let relay = Relay::start(&rig.db.url).await;
    rig.db.enqueue("default", "a", 6).await;
    let _worker = Process::start(
        rig.worker_command("default", 4)
            .env("DATABASE_URL", &relay.url),
    );
    until_in_flight(&rig, 3).await;
    relay.stall(true);
    until_in_flight(&rig, 0).await;
    relay.cut();
    relay.stall(false);
    assert_one_model_verdict_each(&rig, 6).await;
    assert_eq!(rig.provider.stats().calls, 6);
}

#[tokio::test]
async fn a_worker_leaves_no_backend_waiting_behind_a_lock() {
    let rig = rig(0, 3).await;
    let mut lock = rig.db.store.pool().begin().await.unwrap();
    sqlx::query("SELECT triage.lock_model('main')")
        .execute(&mut *lock)
        .await
        .unwrap();
    let _worker = rig.workers("default", 1, 4);
    let waiting = "SELECT ARRAY(SELECT query_start::text FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event = 'advisory')";
    let mut tries = HashSet::new();
    until("it has tried again", async || {
        let now: Vec<String> = rig.db.scalar(waiting).await;
        assert!(now.len() <= 1, "{now:?}");
        tries.extend(now);
        tries.len() > 1
    })
    .await;
}
