//! How much the operator writes, by the API server's audit log.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::{Value, json};
use triage_operator::api::TriageModel;

use super::scaling::{simulated, taking};
use crate::support::until;

fn resource(write: &Value) -> &str {
    write["objectRef"]["resource"].as_str().unwrap()
}

fn time(write: &Value) -> DateTime<Utc> {
    serde_json::from_value(write["requestReceivedTimestamp"].clone()).unwrap()
}

#[tokio::test]
async fn under_load_status_is_written_once_in_five_seconds_and_at_rest_only_the_lease() {
    let (cluster, _operator, _simulator) =
        simulated(taking(Duration::from_millis(100)), json!({})).await;
    let settled = Utc::now();
    let since = |start: DateTime<Utc>, wanted: &dyn Fn(&str) -> bool| -> Vec<Value> {
        cluster
            .writes()
            .into_iter()
            .filter(|write| time(write) > start && wanted(resource(write)))
            .collect()
    };
    let _worker = cluster.worker("live", "only").await;
    cluster.db.enqueue("live", "acme", 2000).await;
    until("status shows the load", async || {
        cluster.status("live").await.in_flight > Some(0)
    })
    .await;
    cluster.db.execute("DELETE FROM triage.waiting").await;
    until("status shows the rest", async || {
        cluster.status("live").await.state.unwrap() == "Idle"
    })
    .await;
    until("so does the model's", async || {
        let spent = cluster.db.store.sample_models().await.unwrap()[0].tokens_today;
        let model = cluster.api::<TriageModel>().get("main").await.unwrap();
        let status = model.status.unwrap();
        (status.in_flight, status.tokens_today) == (Some(0), Some(spent))
    })
    .await;

    // The Lease is renewed every five seconds, so two renewals span a whole calm.
    let rested = Utc::now();
    until("the Lease was renewed twice", async || {
        since(rested, &|kind| kind == "leases").len() >= 2
    })
    .await;
    assert_eq!(since(rested, &|kind| kind != "leases"), [] as [Value; 0]);

    let statuses = since(settled, &|kind| kind == "triagequeues");
    assert!(
        statuses.len() >= 2
            && statuses
                .iter()
                .all(|write| write["objectRef"]["subresource"] == "status")
    );
    for pair in statuses.windows(2) {
        assert!(
            time(&pair[1]) - time(&pair[0]) >= TimeDelta::seconds(5),
            "{pair:#?}"
        );
    }
}
