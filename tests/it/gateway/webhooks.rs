//! Filters, replicas, retries and their order.

use serde_json::json;

use super::harness::{Site, column};
use super::receiver::{Health, Receiver};
use crate::support::until;

#[tokio::test]
async fn two_replicas_deliver_each_verdict_once_beside_a_receiver_that_hangs() {
    let site = Site::new().await;
    let (dead, live) = (
        Receiver::start(Health::Hanging).await,
        Receiver::start(Health::Up).await,
    );
    site.write(
        "webhooks.yaml",
        &json!([dead.entry("dead"), live.entry("live")]),
    );
    let gateways = [site.gateway().await, site.gateway().await];

    site.decided("acme", "benign", 1).await;
    until("a request hangs", async || !dead.log().tries.is_empty()).await;
    site.decided("acme", "benign", 199).await;
    live.accepted(200).await;
    // Had it shared a loop with the other, the first request would have had to time out.
    for gateway in &gateways {
        assert!(!gateway.metrics().await.contains("result=\"failed\""));
    }
    until("the outbox is settled", async || {
        site.db.count("triage.outbox WHERE receiver = 'live'").await == 0
    })
    .await;
    assert_eq!(live.log().tries.len(), 200);
    assert_eq!(live.log().accepted[0]["simulated"], true);
}

#[tokio::test]
async fn a_filtered_receiver_also_hears_that_its_verdict_was_overridden() {
    let site = Site::new().await;
    let gateway = site.gateway().await;
    site.decided("acme", "true_positive", 1).await;
    until("it is published", async || {
        site.db.count("triage.feed").await == 1
    })
    .await;

    let pager = Receiver::start(Health::Up).await;
    let mut entry = pager.entry("pager");
    (entry["verdicts"], entry["tenants"]) = (json!(["true_positive"]), json!(["acme"]));
    site.write("webhooks.yaml", &json!([entry]));
    until("the file is reread", async || {
        site.db.count("triage.receivers").await == 1
    })
    .await;

    site.decided("globex", "true_positive", 1).await;
    site.decided("acme", "benign", 1).await;
    let wanted = site.decided("acme", "true_positive", 1).await[0];
    gateway.review(wanted, "benign").await;
    let accepted = pager.accepted(2).await;
    assert_eq!(column(&accepted, "incident_id"), json!([wanted, wanted]));
    assert_eq!(column(&accepted, "source"), json!(["model", "analyst"]));
}

#[tokio::test]
async fn a_retry_keeps_its_id_and_cannot_arrive_after_the_override() {
    let site = Site::new().await;
    let receiver = Receiver::start(Health::Failing).await;
    site.write("webhooks.yaml", &json!([receiver.entry("soar")]));
    let gateway = site.gateway().await;
    let id = site.decided("acme", "benign", 1).await[0];
    until("a delivery has failed", async || {
        !receiver.log().tries.is_empty()
    })
    .await;

    receiver.log().health = Health::Up;
    gateway.review(id, "true_positive").await;
    assert_eq!(
        column(&receiver.accepted(2).await, "verdict"),
        json!(["benign", "true_positive"])
    );
    let tries = receiver.log().tries.clone();
    assert!(
        tries[0] == tries[1] && tries.last() != tries.first(),
        "{tries:?}"
    );
}

#[tokio::test]
async fn the_last_verdicts_go_out_before_the_gateway_ends() {
    let site = Site::new().await;
    let receiver = Receiver::start(Health::Up).await;
    site.write("webhooks.yaml", &json!([receiver.entry("soar")]));
    let gateway = site.gateway().await;
    until("it is registered", async || {
        site.db.count("triage.receivers").await == 1
    })
    .await;
    site.decided("acme", "benign", 3).await;
    assert!(gateway.process.terminate().await.success());
    assert_eq!(receiver.log().accepted.len(), 3);
}

#[tokio::test]
async fn one_request_that_hangs_holds_up_no_later_one() {
    let site = Site::new().await;
    let receiver = Receiver::start(Health::Hanging).await;
    site.write("webhooks.yaml", &json!([receiver.entry("soar")]));
    let gateway = site.gateway().await;
    site.decided("acme", "benign", 1).await;
    until("it hangs", async || !receiver.log().tries.is_empty()).await;
    receiver.log().health = Health::Up;
    site.decided("acme", "benign", 50).await;
    receiver.accepted(50).await;
    assert!(!gateway.metrics().await.contains("result=\"failed\""));
}

#[tokio::test]
async fn narrowing_a_receiver_withholds_what_it_was_still_owed() {
    let site = Site::new().await;
    let (old, new) = (
        Receiver::start(Health::Failing).await,
        Receiver::start(Health::Up).await,
    );
    site.write("webhooks.yaml", &json!([old.entry("customer")]));
    let _gateway = site.gateway().await;
    site.decided("globex", "benign", 2).await;
    site.decided("acme", "benign", 1).await;
    let owed = async || site.db.count("triage.outbox").await;
    until("all are owed", async || owed().await == 3).await;

    let mut narrowed = new.entry("customer");
    narrowed["tenants"] = json!(["acme"]);
    site.write("webhooks.yaml", &json!([narrowed]));
    until("none is owed", async || owed().await == 0).await;
    assert_eq!(column(&new.accepted(1).await, "tenant"), json!(["acme"]));
}
