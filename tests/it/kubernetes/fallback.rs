//! A queue with two TriageModels.

use serde_json::json;
use triage_operator::{api::TriageModel, simulator::provider::Behaviour};

use super::cluster::{Cluster, manifest, model};
use crate::support::{Rig, TestDb, until};

#[tokio::test]
async fn an_outage_shows_on_the_model_and_restarts_no_pod() {
    let outage = Behaviour {
        outage: true,
        ..Behaviour::default()
    };
    let mut providers = Rig::new(TestDb::new().await, outage).await;
    providers
        .add_spare(Behaviour::default(), Default::default())
        .await;
    let spec = json!({"fallback": {"modelRefs": [{"name": "spare"}]}, "emergencyStop": {"probeAfter": "200ms"}});
    let (cluster, _operator) = Cluster::serving(json!({})).await;
    cluster
        .apply::<TriageModel>(model(&providers.provider.base_url()))
        .await;
    cluster
        .apply::<triage_operator::api::TriageQueue>(super::cluster::queue("live", spec))
        .await;
    let missing = cluster
        .await_condition("live", "Ready", "ModelNotFound")
        .await;
    assert!(
        missing.message.contains("spec.fallback"),
        "{}",
        missing.message
    );
    assert_eq!(cluster.replicas("live").await, 1);

    let spare = json!({"baseUrl": providers.spare().base_url(), "model": "second"});
    cluster
        .apply::<TriageModel>(manifest::<TriageModel>("spare", spare))
        .await;
    cluster.await_ready("live").await;
    let generation = cluster.deployment("live").await.metadata.generation;
    let _worker = cluster.worker("live", "pod-1").await;
    cluster.db.enqueue("live", "a", 3).await;
    cluster
        .await_condition("live", "OnFallback", "ModelOut")
        .await;
    until(
        "the spare has decided, and the outage is an event",
        async || {
            cluster
                .db
                .count("triage.verdicts WHERE model_ref = 'spare'")
                .await
                == 3
                && (cluster.events("OutOfService").await.iter()).any(|note| note.contains("503"))
        },
    )
    .await;

    providers.provider.set(Behaviour::default());
    cluster
        .await_condition("live", "OnFallback", "PreferredModel")
        .await;
    until("the return is an event", async || {
        !cluster.events("InService").await.is_empty()
    })
    .await;
    assert_eq!(
        cluster.deployment("live").await.metadata.generation,
        generation
    );
}

#[tokio::test]
async fn each_model_has_its_own_key_and_none_is_needed_to_start() {
    let spec = json!({"fallback": {"modelRefs": [{"name": "spare"}]}});
    let cluster = Cluster::new().await;
    let _operator = cluster.operator();
    let spare = json!({"baseUrl": "http://spare.invalid/$(HOME)", "model": "m", "apiKeySecretRef": {"name": "spare-key"}});
    cluster
        .apply::<TriageModel>(manifest::<TriageModel>("spare", spare))
        .await;
    cluster.apply_live(spec).await;
    let pod = json!(cluster.deployment("live").await.spec.unwrap().template.spec);
    let worker = &pod["containers"][0];
    let flag = worker["args"]
        .as_array()
        .unwrap()
        .last()
        .unwrap()
        .as_str()
        .unwrap();
    let address: serde_json::Value = flag.strip_prefix("--fallback=").unwrap().parse().unwrap();
    assert_eq!(address["baseUrl"], "http://spare.invalid/$$(HOME)");
    assert_eq!(address["apiKeyFile"], "/etc/triage/api-key-1/key");
    assert_eq!(
        worker["volumeMounts"][0]["mountPath"],
        "/etc/triage/api-key-1"
    );
    let secret = &pod["volumes"][0]["secret"];
    assert_eq!(
        (&secret["secretName"], &secret["optional"]),
        (&json!("spare-key"), &json!(true))
    );
    assert!(!worker["args"].to_string().contains("--api-key-file"));
}
