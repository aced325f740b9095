//! Deployments, repairs, and faults that must show in status and heal.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Event, Pod},
};
use kube::{ResourceExt, api::DeleteParams};
use serde_json::json;
use triage_operator::api::{TriageModel, TriageQueue};

use super::cluster::{Cluster, manifest, model, queue};
use crate::support::{Process, eventually, until};

#[tokio::test]
async fn a_queue_with_the_longest_name_gets_a_deployment_once_its_model_exists() {
    let cluster = Cluster::new().await;
    let _operator = cluster.operator();
    let name = "q".repeat(63);
    let mut object = queue(
        &name,
        json!({"worker": {"slots": 8, "nodeSelector": {"pool": "triage"}}}),
    );
    object["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "from-git"});
    let applied: TriageQueue = cluster.apply(object).await;
    let missing = cluster
        .await_condition(&name, "Ready", "ModelNotFound")
        .await;
    assert!(missing.message.starts_with("There is no TriageModel main"));

    let mut object = model("http://model.invalid/$(DATABASE_URL)");
    object["spec"]["apiKeySecretRef"] = json!({"name": "llm"});
    object["spec"]["limits"] = json!({"concurrency": 5});
    cluster.apply::<TriageModel>(object).await;
    cluster.await_ready(&name).await;
    cluster
        .kubectl("wait --for=condition=Ready tm/main", "")
        .await
        .unwrap();
    assert_eq!(
        cluster
            .db
            .scalar::<i32>("SELECT concurrency FROM triage.models")
            .await,
        5
    );
    let table = cluster.kubectl("get tq,tm", "").await.unwrap();
    assert!(
        ["Idle", "0/3", "5 at once"]
            .iter()
            .all(|cell| table.contains(cell)),
        "{table}"
    );
    cluster
        .await_condition(&name, "ScalingLimited", "ValveFitsOnePod")
        .await;

    let deployment = cluster.deployment(&name).await;
    assert_eq!(
        Some(&deployment.owner_references()[0].uid),
        applied.metadata.uid.as_ref()
    );
    assert!(
        !deployment
            .labels()
            .contains_key("app.kubernetes.io/instance")
    );
    let pod = json!(deployment.spec.unwrap().template.spec);
    let args = pod["containers"][0]["args"].as_array().unwrap();
    assert!(args.contains(&json!("--slots=8")));
    assert!(args.contains(&json!("--base-url=http://model.invalid/$$(DATABASE_URL)")));
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "llm");
    assert_eq!(pod["nodeSelector"]["pool"], "triage");
    assert_eq!(pod["automountServiceAccountToken"], false);

    cluster.kubectl("delete tm main", "").await.unwrap();
    cluster
        .await_condition(&name, "Ready", "ModelNotFound")
        .await;
    cluster.await_replicas(&name, 0).await;
    cluster
        .apply::<TriageModel>(model("http://model.invalid/v1"))
        .await;
    cluster.await_replicas(&name, 1).await;
}

#[tokio::test]
async fn broken_queues_stop_no_other_and_a_strangers_deployment_is_left_alone() {
    let cluster = Cluster::new().await;
    let labels = json!({"app": "stranger"});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
    let stranger: Deployment = cluster
        .apply(manifest::<Deployment>("taken-worker", spec))
        .await;
    for object in [
        queue("taken", json!({})),
        queue("garbled", json!({})),
        queue(
            "refused",
            json!({"worker": {"nodeSelector": {"not a label": "x"}}}),
        ),
        queue("unstorable", json!({"prompt": {"instructions": "\0"}})),
    ] {
        cluster.apply::<TriageQueue>(object).await;
    }
    let hold = json!({"by": "a", "reason": "b", "since": "yesterday"});
    cluster
        .patch_status::<TriageQueue>("garbled", json!({"hold": hold}))
        .await;

    let _operator = cluster.operator();
    cluster.apply_live(json!({})).await;
    cluster
        .await_condition("taken", "Ready", "DeploymentConflict")
        .await;
    let refused = cluster
        .await_condition("refused", "Ready", "DeploymentRefused")
        .await;
    assert!(
        refused.message.contains("nodeSelector"),
        "{}",
        refused.message
    );
    cluster
        .await_condition("unstorable", "Ready", "SettingsRefused")
        .await;
    until("the undecodable queue is reported", async || {
        !cluster.events("InvalidSpec").await.is_empty()
    })
    .await;
    assert_eq!(cluster.deployment("taken").await, stranger);

    cluster
        .kubectl("delete deployment taken-worker", "")
        .await
        .unwrap();
    cluster.await_ready("taken").await;
}

#[tokio::test]
async fn a_rollout_restart_stands_and_any_other_edit_or_deletion_is_put_right() {
    let (cluster, _operator) = Cluster::serving(json!({"scaling": {"minReplicas": 2}})).await;
    let spec = async || cluster.deployment("live").await.spec.unwrap();
    let original = spec().await;
    cluster
        .kubectl("rollout restart deployment/live-worker", "")
        .await
        .unwrap();
    let restarted = spec().await;
    assert_ne!(restarted.template, original.template);

    for edit in [
        "set image deployment/live-worker worker=other",
        "set env deployment/live-worker EXTRA=1",
        "scale deployment/live-worker --replicas=9",
        "rollout pause deployment/live-worker",
    ] {
        cluster.kubectl(edit, "").await.unwrap();
        until(&format!("`{edit}` is undone"), async || {
            spec().await == restarted
        })
        .await;
    }
    cluster
        .kubectl(
            "label deployment/live-worker app.kubernetes.io/managed-by-",
            "",
        )
        .await
        .unwrap();
    until("the label is back", async || {
        cluster
            .deployment("live")
            .await
            .labels()
            .contains_key("app.kubernetes.io/managed-by")
    })
    .await;

    cluster
        .kubectl("delete deployment live-worker", "")
        .await
        .unwrap();
    assert_eq!(spec().await, original);
}

#[tokio::test]
async fn what_changed_while_no_operator_ran_is_not_ready_until_one_does() {
    let (cluster, operator) = Cluster::serving(json!({})).await;
    cluster
        .apply::<TriageQueue>(queue("doomed", json!({})))
        .await;
    cluster.await_ready("doomed").await;
    cluster.db.enqueue("doomed", "acme", 3).await;
    assert!(operator.terminate().await.success());

    cluster
        .apply::<TriageQueue>(queue("live", json!({"valve": {"concurrency": 9}})))
        .await;
    cluster.apply::<TriageQueue>(queue("new", json!({}))).await;
    cluster
        .api::<TriageQueue>()
        .delete("doomed", &DeleteParams::default())
        .await
        .unwrap();
    for name in ["live", "new"] {
        let waited = cluster
            .kubectl(
                &format!("wait --for=condition=Ready tq/{name} --timeout=0"),
                "",
            )
            .await;
        assert!(waited.unwrap_err().contains("condition not met"));
    }

    let _operator = cluster.operator();
    cluster
        .kubectl(
            "wait --for=condition=Ready tq/live tq/new --timeout=90s",
            "",
        )
        .await
        .unwrap();
    assert_eq!(
        cluster
            .db
            .store
            .queue("live")
            .await
            .unwrap()
            .unwrap()
            .spec
            .valve
            .concurrency,
        9
    );
    until("the deleted queue is unattended", async || {
        cluster.db.count("triage.queues WHERE NOT attended").await == 1
    })
    .await;

    cluster.db.enqueue("doomed", "acme", 1).await;
    let again: TriageQueue = cluster.apply(queue("doomed", json!({}))).await;
    cluster.await_ready("doomed").await;
    assert_eq!(cluster.status("doomed").await.waiting, Some(4));
    let owners = cluster
        .deployment("doomed")
        .await
        .metadata
        .owner_references
        .unwrap();
    assert_eq!(
        owners
            .into_iter()
            .map(|owner| Some(owner.uid))
            .collect::<Vec<_>>(),
        [again.metadata.uid]
    );
}

#[tokio::test]
async fn rows_of_another_namespace_are_refused_and_a_row_changed_behind_its_back_is_restored() {
    let (first, _operator) = Cluster::serving(json!({})).await;
    let second = Cluster::new().await;
    let _rival = Process::start(second.operator_command().env("DATABASE_URL", &first.db.url));
    second
        .apply::<TriageModel>(model("http://model.invalid/v1"))
        .await;
    second
        .apply::<TriageQueue>(queue("live", json!({"valve": {"concurrency": 50}})))
        .await;
    let refusal = second
        .await_condition("live", "Ready", "OwnedElsewhere")
        .await;
    assert!(refusal.message.contains(&first.namespace) && refusal.message.contains("triage adopt"));
    assert!(
        second
            .api::<Deployment>()
            .get_opt("live-worker")
            .await
            .unwrap()
            .is_none()
    );

    let row = first.db.store.queue("live").await.unwrap().unwrap();
    let mut stale = row.spec.clone();
    stale.valve.paused = true;
    first
        .db
        .store
        .put_queue(&row.owner, "live", &stale, None, Some(row.version))
        .await
        .unwrap();
    until("the row is restored", async || {
        first.db.store.queue("live").await.unwrap().unwrap().spec == row.spec
    })
    .await;
}

#[tokio::test]
async fn pods_that_cannot_run_show_in_the_queues_status() {
    let (cluster, _operator) = Cluster::serving(json!({})).await;
    for name in ["unpullable", "keyless", "refused", "short"] {
        cluster.apply::<TriageQueue>(queue(name, json!({}))).await;
    }
    let waiting = |reason: &str| {
        let state = json!({"waiting": {"reason": reason}});
        json!({"containerStatuses": [{"name": "worker", "image": "localhost/triage:test", "imageID": "", "ready": false, "restartCount": 0, "state": state}]})
    };
    let pod = cluster.pod("keyless", "keyless-1").await;
    cluster
        .patch_status::<Pod>("keyless-1", waiting("ContainerCreating"))
        .await;
    let mount = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "mount"}, "reason": "FailedMount",
        "involvedObject": {"namespace": cluster.namespace, "uid": pod.uid()},
        "message": "MountVolume.SetUp failed for volume \"api-key\" : secret \"llm\" not found",
    });
    cluster.apply::<Event>(mount).await;
    cluster.pod("unpullable", "unpullable-1").await;
    cluster
        .patch_status::<Pod>("unpullable-1", waiting("ImagePullBackOff"))
        .await;
    for (name, ready) in [("refused", 0), ("short", 1)] {
        let failure =
            json!({"type": "ReplicaFailure", "status": "True", "message": "exceeded quota: pods"});
        let status = json!({"replicas": ready, "readyReplicas": ready, "conditions": [failure]});
        cluster
            .patch_status::<Deployment>(&cluster.deployment(name).await.name_any(), status)
            .await;
    }

    for (name, kind, reason, words) in [
        (
            "unpullable",
            "Ready",
            "ImagePullFailed",
            "localhost/triage:test",
        ),
        ("refused", "Ready", "PodRefused", "exceeded quota"),
        ("short", "ScalingLimited", "PodRefused", "exceeded quota"),
        ("short", "Ready", "InForce", "in force"),
        (
            "keyless",
            "Ready",
            "SecretMissing",
            "secret \"llm\" not found",
        ),
    ] {
        let condition = cluster.await_condition(name, kind, reason).await;
        assert!(condition.message.contains(words), "{condition:?}");
    }
    let warning = eventually("there is an event", async || {
        cluster.events("ImagePullFailed").await.pop()
    })
    .await;
    assert!(warning.contains("cannot be pulled"));
    cluster
        .patch_status::<Pod>("keyless-1", json!({"containerStatuses": null}))
        .await;
    cluster.await_ready("keyless").await;
}

#[tokio::test]
async fn a_changed_prompt_is_an_event() {
    let (cluster, _operator) = Cluster::serving(json!({})).await;
    let version = async || cluster.status("live").await.prompt_version;
    let before = eventually("it has a version", version).await;
    let prompt = json!({"prompt": {"instructions": "Backups run at night."}});
    cluster.apply_live(prompt).await;
    let note = eventually("it is an event", async || {
        cluster.events("PromptChanged").await.pop()
    })
    .await;
    let after = version().await.unwrap();
    assert_eq!(
        note,
        format!("The prompt version went from {before} to {after}.")
    );
}
