//! A steady load at real speed while another session holds a snapshot, so that no dead row can be removed.

use std::time::Duration;

use sqlx::Executor;
use triage_operator::simulator::provider::Behaviour;

use crate::{
    report::Row,
    support::{Rig, Server},
};

const SECONDS: u32 = 600;

pub async fn snapshot() -> Vec<Row> {
    let mut rows = Vec::new();
    for per_second in [30, 200] {
        let (most_due, wait) = hold(per_second).await;
        let scenario = format!("{per_second} a second under a ten-minute snapshot");
        let measured = format!("at most {most_due} due; p95 wait {wait:.2} s in the last minute");
        let keeps_up = most_due < i64::from(per_second);
        rows.push(Row::judged(
            &scenario,
            measured,
            "under a second's worth due",
            keeps_up,
        ));
    }
    rows
}

async fn hold(per_second: u32) -> (i64, f64) {
    let server = Server::start(&[]);
    let behaviour = Behaviour {
        latency: Duration::from_secs(17),
        ..Behaviour::default()
    };
    let mut rig = Rig::new(server.database().await, behaviour).await;
    let valve = per_second * 20;
    rig.change_model(|model| model.limits.concurrency = Some(valve))
        .await;
    rig.queue("default", |spec| spec.valve.concurrency = valve)
        .await;
    let _workers = rig.workers("default", 4, valve / 4);
    rig.until_listening(4).await;

    // It is also an application that enqueued and never committed.
    let mut holder = rig.db.store.connect_alone().await.unwrap();
    holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT triage.enqueue('default', 'tenant-0', 'open', '{}')").await.unwrap();

    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    let mut most_due = 0;
    for tick in 0..SECONDS * 10 {
        ticks.tick().await;
        if tick % 20 == 0 {
            most_due = most_due.max(rig.db.store.sample_queues().await.unwrap()[0].due);
        }
        rig.db
            .enqueue(
                "default",
                &format!("tenant-{}", tick % 20),
                (per_second / 10).cast_signed(),
            )
            .await;
    }
    let wait = rig.db.scalar(
        "SELECT percentile_cont(0.95) WITHIN GROUP (ORDER BY date_part('epoch', started_at - created_at))
         FROM (SELECT incident_id, started_at FROM triage.calls UNION ALL SELECT incident_id, started_at FROM triage.running) starts
         JOIN triage.incidents ON id = incident_id WHERE started_at > now() - interval '1 minute'",
    );
    (most_due, wait.await)
}
