//! From alert to webhook through a real worker, with the gateway killed and the receiver down.

use std::collections::BTreeSet;

use futures::future::join_all;
use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;
use triage_operator::simulator::provider::{Behaviour, Simulator};

use super::harness::{Gateway, SENDER, Site, alert};
use super::receiver::{Health, Receiver};
use crate::support::{Process, triage, until};

const REQUESTS: usize = 12;
const ALERTS_EACH: usize = 5;

async fn acknowledged(gateway: &Gateway, body: &str) -> bool {
    let request = gateway.request(Method::POST, SENDER, "/v1/alerts?tenant=acme");
    let response = request.body(body.to_owned()).send().await;
    response.is_ok_and(|response| response.status() == 200)
}

#[tokio::test]
async fn every_acknowledged_alert_is_stored_and_every_verdict_delivered() {
    let site = Site::new().await;
    let receiver = Receiver::start(Health::Hanging).await;
    site.write("webhooks.yaml", &json!([receiver.entry("soar")]));
    let quick = Behaviour {
        latency: std::time::Duration::from_millis(5),
        ..Behaviour::default()
    };
    let provider = Simulator::start(quick, ([127, 0, 0, 1], 0).into())
        .await
        .unwrap();
    let _worker = Process::start(
        triage(&[
            "worker",
            "--queue=default",
            "--model-name=main",
            "--api=OpenAI",
            "--model=small",
        ])
        .args(["--slots=3", "--base-url", &provider.base_url()])
        .env("DATABASE_URL", &site.db.url),
    );
    let bodies: Vec<String> = (0..REQUESTS)
        .map(|request| {
            (0..ALERTS_EACH)
                .map(|n| alert(&format!("{request}.{n}")) + "\n")
                .collect()
        })
        .collect();
    let (early, late) = bodies.split_at(REQUESTS / 2);

    let doomed = site.gateway().await;
    for body in early {
        assert!(acknowledged(&doomed, body).await);
    }
    until("a delivery is in flight", async || {
        !receiver.log().tries.is_empty()
    })
    .await;

    // The lock stops the other requests inside their transactions, where the kill finds them.
    let mut obstacle = site.db.store.pool().begin().await.unwrap();
    sqlx::query("LOCK triage.alerts IN SHARE MODE")
        .execute(&mut *obstacle)
        .await
        .unwrap();
    let kill = async {
        let stuck = "pg_locks WHERE relation = 'triage.alerts'::regclass AND NOT granted
                     AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
        until("a request is mid-way", async || {
            site.db.count(stuck).await > 0
        })
        .await;
        doomed.process.signal(Signal::SIGKILL);
    };
    let (answers, ()) = tokio::join!(
        join_all(late.iter().map(|body| acknowledged(&doomed, body))),
        kill
    );
    assert!(!answers.contains(&true));
    obstacle.rollback().await.unwrap();
    assert_eq!(
        site.db.count("triage.alerts").await as usize,
        early.len() * ALERTS_EACH
    );

    receiver.log().health = Health::Failing;
    let tries = receiver.log().tries.len();
    let gateway = site.gateway().await;
    for body in late {
        assert!(acknowledged(&gateway, body).await);
    }
    until("deliveries fail", async || {
        receiver.log().tries.len() > tries
    })
    .await;
    // Stands in for the 30 s after which the dead gateway's leases run out.
    site.db
        .execute(
            "LOCK triage.outbox; UPDATE triage.outbox SET due_at = due_at - interval '30 seconds'",
        )
        .await;
    receiver.log().health = Health::Up;

    let total = REQUESTS * ALERTS_EACH;
    let delivered = || {
        BTreeSet::from_iter(
            receiver
                .log()
                .accepted
                .iter()
                .map(|data| data["external_id"].to_string()),
        )
    };
    until("every verdict is delivered", async || {
        delivered().len() == total
    })
    .await;
    assert_eq!(site.db.count("triage.alerts").await as usize, total);
    assert_eq!(
        site.db
            .count("triage.verdict_log WHERE source = 'model'")
            .await as usize,
        total
    );
    assert!(gateway.process.terminate().await.success());
}
