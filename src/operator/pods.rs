//! A queue's pods: which should go first, and why one does not run.

use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{ContainerStatus, Event, Pod},
    },
    jiff::{SignedDuration, Timestamp},
};
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use super::{
    cluster::Cluster,
    deployment::{KEY_VOLUME, QUEUE_LABEL},
    fault::Fault,
};
use crate::{api::TriageQueue, store::Store};

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// A pod that has been creating for longer may be waiting for a Secret.
const MOUNT_PATIENCE: SignedDuration = SignedDuration::from_secs(3);

/// Oldest first, without those that are already leaving.
fn of(cluster: &Cluster, queue: &TriageQueue) -> Vec<Arc<Pod>> {
    let mut pods = cluster.pods.state_filter(|pod| {
        pod.labels().get(QUEUE_LABEL) == queue.metadata.name.as_ref()
            && pod.metadata.deletion_timestamp.is_none()
    });
    pods.sort_by_key(|pod| (pod.creation_timestamp(), pod.name_any()));
    pods
}

/// Tells the ReplicaSet how busy each pod is. A busy pod that goes anyway still finishes, so failing here stops nothing.
pub async fn offer_idle_first(cluster: &Cluster, store: &Store, queue: &TriageQueue) {
    let in_flight = match store.in_flight_by_pod(&queue.name_any()).await {
        Ok(in_flight) => in_flight,
        Err(error) => return tracing::warn!(%error, "cannot tell which pods are idle"),
    };
    let mut changes = Vec::new();
    for pod in of(cluster, queue) {
        let cost = in_flight.get(&pod.name_any()).unwrap_or(&0).to_string();
        if pod
            .annotations()
            .get(DELETION_COST)
            .map_or("0", String::as_str)
            != cost
        {
            changes.push((pod.name_any(), cost));
        }
    }
    let marking = stream::iter(changes).for_each_concurrent(8, |(name, cost)| async move {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {DELETION_COST: cost}}}));
        if let Err(error) = cluster
            .api::<Pod>()
            .patch_metadata(&name, &PatchParams::default(), &patch)
            .await
        {
            tracing::warn!(%error, pod = name, "cannot set a pod's deletion cost");
        }
    });
    marking.await;
}

/// Why a pod cannot run, whatever room the cluster has.
pub async fn breakage(cluster: &Cluster, queue: &TriageQueue) -> Option<Fault> {
    let pods = of(cluster, queue);
    if let Some(fault) = pods
        .iter()
        .flat_map(|pod| containers(pod))
        .find_map(container_fault)
    {
        return Some(fault);
    }
    let is_slow = |pod: &&Arc<Pod>| {
        let creating = containers(pod)
            .filter_map(waiting)
            .any(|(reason, _)| reason == "ContainerCreating");
        creating
            && pod
                .creation_timestamp()
                .is_some_and(|at| at.0 + MOUNT_PATIENCE < Timestamp::now())
    };
    mount_fault(cluster, pods.iter().find(is_slow)?).await
}

/// Why the cluster gives the queue fewer pods than it asks for.
pub fn shortage(cluster: &Cluster, queue: &TriageQueue, deployment: &Deployment) -> Option<Fault> {
    let mut conditions = deployment
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    if let Some(refusal) =
        conditions.find(|found| found.type_ == "ReplicaFailure" && found.status == "True")
    {
        let cause = refusal.message.as_deref().unwrap_or_default();
        return Some(Fault::new(
            "PodRefused",
            format!("The cluster refuses a worker pod: {cause}"),
        ));
    }
    of(cluster, queue).iter().find_map(|pod| {
        let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
        let stuck = conditions.find(|found| found.reason.as_deref() == Some("Unschedulable"))?;
        let cause = stuck.message.as_deref().unwrap_or_default();
        Some(Fault::new(
            "PodUnschedulable",
            format!("No node takes a worker pod: {cause}"),
        ))
    })
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.container_statuses.iter().flatten())
}

fn waiting(container: &ContainerStatus) -> Option<(&str, &str)> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    Some((
        waiting.reason.as_deref()?,
        waiting.message.as_deref().unwrap_or_default(),
    ))
}

/// The kubelet's words alternate as it retries, so they are left out where they would make status churn.
fn container_fault(container: &ContainerStatus) -> Option<Fault> {
    let (reason, cause) = waiting(container)?;
    Some(match reason {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            Fault::new(
                "ImagePullFailed",
                format!(
                    "The image {} cannot be pulled. Check the chart's image and pull secrets.",
                    container.image
                ),
            )
        }
        "CreateContainerConfigError" | "CreateContainerError" => Fault::new(
            "WorkerCannotStart",
            format!("A worker container cannot be created: {cause}"),
        ),
        "CrashLoopBackOff" => {
            let last = container
                .last_state
                .as_ref()
                .and_then(|state| state.terminated.as_ref());
            let how = last
                .and_then(|end| end.reason.as_deref())
                .unwrap_or("Error");
            Fault::new(
                "WorkerCrashing",
                format!("A worker keeps exiting ({how}). `kubectl logs --previous` says why."),
            )
        }
        _ => return None,
    })
}

/// The operator cannot read Secrets, and only the kubelet's events say that one is missing.
async fn mount_fault(cluster: &Cluster, pod: &Pod) -> Option<Fault> {
    let about = ListParams::default().fields(&format!(
        "involvedObject.uid={},reason=FailedMount",
        pod.uid()?
    ));
    let events = cluster.api::<Event>().list(&about).await;
    let events = events
        .inspect_err(|error| tracing::warn!(%error, "cannot list a pod's events"))
        .ok()?;
    let cause = events
        .items
        .into_iter()
        .max_by_key(|event| event.last_timestamp.clone())?
        .message?;
    Some(if cause.contains(&format!("volume {KEY_VOLUME:?}")) {
        let message = format!(
            "The Secret or key that the TriageModel's apiKeySecretRef names is missing. Pods start once it is there. {cause}"
        );
        Fault::new("SecretMissing", message)
    } else {
        Fault::new(
            "VolumeMissing",
            format!("A worker pod waits for a volume: {cause}"),
        )
    })
}
