//! One tenant has 100,000 waiting, and another adds one.

use std::time::Duration;

use crate::{
    report::Row,
    support::{Rig, Server, recorded, until},
};

const TRIES: usize = 20;

pub async fn fairness() -> Vec<Row> {
    let server = Server::start(&[]);
    let rig = Rig::new(
        server.database().await,
        recorded(Duration::from_millis(340)),
    )
    .await;
    rig.queue("default", |spec| spec.valve.concurrency = 8)
        .await;
    rig.flood("default", 1, 100_000).await;
    let _workers = rig.workers("default", 4, 4);
    until("the flood is being worked on", async || {
        rig.provider.stats().answered > 16
    })
    .await;

    let mut overtaken = 0;
    for _ in 0..TRIES {
        let id = rig.db.enqueue("default", "newcomer", 1).await[0];
        let committed: String = rig.db.scalar("SELECT clock_timestamp()::text").await;
        let attempt = format!("triage.calls WHERE incident_id = {id}");
        until("it is decided", async || rig.db.count(&attempt).await > 0).await;
        let before = format!(
            "(SELECT started_at FROM triage.calls UNION ALL SELECT started_at FROM triage.running) starts
             WHERE started_at > '{committed}' AND started_at < (SELECT started_at FROM {attempt})"
        );
        overtaken += usize::from(rig.db.count(&before).await > 0);
    }
    vec![Row::judged(
        "One incident behind another tenant's 100,000",
        format!("in the next claim {} times of {TRIES}", TRIES - overtaken),
        "every time",
        overtaken == 0,
    )]
}
