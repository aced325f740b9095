//! Routines that are replaced while processes run.

use std::{process::Stdio, time::Duration};

use reqwest::Method;
use sqlx::Executor;
use tokio::io::{AsyncBufReadExt, BufReader};
use triage_operator::store::Error;

use crate::gateway::harness::{ADMIN, Site, alert, reply};
use crate::support::{Process, Rig, TestDb, recorded, until};

const NEWER: &str = "UPDATE triage.installed SET release = '99.0.0', digest = 'later'";
const OLDER: &str = "UPDATE triage.installed SET release = '0.0.1', digest = 'earlier'";

#[tokio::test]
async fn a_binary_that_is_too_old_says_so_and_changes_nothing() {
    let unknown_step = "INSERT INTO triage.migrations VALUES (9999, 'newer', now(), true, '', 0)";
    for newer in [NEWER, unknown_step] {
        let db = TestDb::new().await;
        db.execute(newer).await;
        for result in [db.store.check().await, db.store.migrate().await] {
            assert!(matches!(result, Err(Error::BinaryTooOld(_))), "{result:?}");
        }
    }
}

#[tokio::test]
async fn a_missing_migration_below_the_highest_is_not_passed_over() {
    let db = TestDb::new().await;
    db.execute("DELETE FROM triage.migrations WHERE version = 23")
        .await;
    assert!(matches!(db.store.check().await, Err(Error::SchemaTooOld)));
    // It is run, and fails here only because its tables exist.
    let error = db.store.migrate().await.unwrap_err().to_string();
    assert!(error.contains("already exists"), "{error}");
}

#[tokio::test]
async fn changed_routines_are_installed_under_load_and_no_call_is_lost() {
    let rig = Rig::new(TestDb::new().await, recorded(Duration::from_millis(20))).await;
    rig.queue("default", |spec| {
        (spec.valve.concurrency, spec.retry.max_attempts) = (6, 1)
    })
    .await;
    rig.db.enqueue("default", "a", 600).await;
    let _workers = rig.workers("default", 2, 4);
    for decided in [50, 200, 350] {
        until("work goes on", async || {
            rig.provider.stats().answered >= decided
        })
        .await;
        rig.db.execute(OLDER).await;
        rig.db.store.migrate().await.unwrap();
    }
    rig.until_drained().await;
    assert_eq!(
        rig.db
            .count("triage.verdict_log WHERE source = 'model'")
            .await,
        600
    );
    let stats = rig.provider.stats();
    assert_eq!((stats.calls, stats.peak_in_flight), (600, 6));
}

#[tokio::test]
async fn an_upgrade_gives_way_to_an_open_transaction_and_then_succeeds() {
    let site = Site::new().await;
    let mut application = site.db.store.connect_alone().await.unwrap();
    let open = "BEGIN; SELECT triage.enqueue('default', 'a', 'open', '{}')";
    application.execute(open).await.unwrap();
    site.db.execute(OLDER).await;
    let meanwhile = async {
        let waits = "pg_locks WHERE NOT granted AND relation = 'triage.queues'::regclass";
        until("the upgrade waits", async || site.db.count(waits).await > 0).await;
        site.db.enqueue("default", "a", 1).await;
        application.execute("COMMIT").await.unwrap();
    };
    tokio::join!(site.db.store.migrate(), meanwhile).0.unwrap();
    assert_eq!(site.db.count("triage.waiting").await, 2);
}

#[tokio::test]
async fn a_worker_of_the_release_before_finishes_takes_nothing_new_and_says_why() {
    let rig = Rig::new(TestDb::new().await, recorded(Duration::from_secs(5))).await;
    rig.queue("default", |spec| spec.valve.concurrency = 2)
        .await;
    rig.db.enqueue("default", "a", 10).await;
    let mut worker = Process::start(rig.worker_command("default", 4).stderr(Stdio::piped()));
    until("calls are in flight", async || {
        rig.provider.stats().in_flight == 2
    })
    .await;
    rig.db.execute(NEWER).await;
    until("they are reported", async || {
        rig.db.count("triage.running").await == 0
    })
    .await;

    let mut log = BufReader::new(worker.0.stderr.take().unwrap()).lines();
    while let Some(line) = log.next_line().await.unwrap() {
        assert!(!line.contains("database error"), "{line}");
        if line.contains("too old for the database, which release 99.0.0") {
            break;
        }
    }
    assert_eq!(rig.db.count("triage.verdicts").await, 2);
    assert_eq!(rig.provider.stats().calls, 2);
}

#[tokio::test]
async fn a_gateway_of_the_release_before_has_senders_try_again_and_says_why() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    site.db.execute(NEWER).await;
    site.db
        .execute("ALTER TABLE triage.actions RENAME TO deeds")
        .await;
    let posting = gateway.request(Method::POST, ADMIN, "/v1/alerts?tenant=a");
    for request in [
        posting.body(alert("1")),
        gateway.request(Method::GET, ADMIN, "/v1/actions"),
    ] {
        let (status, body) = reply(request).await;
        assert!(
            status == 503 && body.to_string().contains("too old"),
            "{body}"
        );
    }
    assert_eq!(site.db.count("triage.alerts").await, 0);
}
