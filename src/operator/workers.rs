//! Bringing a queue's Deployment to what it should be.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::Arc,
};

use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
    runtime::events::EventType,
};
use serde_json::json;

use super::{
    NAME, conditions::Fault, context::Context, deployment, mirror::Failure, pods, report, sampler,
};
use crate::{
    api::{TriageModel, TriageQueue},
    scaler::{Decision, Scaler},
};

/// What is remembered of a queue's pods.
#[derive(Default)]
pub struct Pods {
    pub scaler: Scaler,
    pub replicas: u32,
    /// What the scaler last asked for, before the connection budget had its say.
    pub wished: u32,
    /// Made by the sampler, and not yet applied.
    pub decision: Option<Decision>,
    applied: Option<Applied>,
}

#[derive(Clone)]
struct Applied {
    fingerprint: u64,
    uid: Option<String>,
    generation: Option<i64>,
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if !status.is_conflict() => Self::Fault(Fault::new(
                "DeploymentRefused",
                format!(
                    "The API server refused the workers' Deployment: {}",
                    status.message
                ),
            )),
            other => Self::Cluster(other),
        }
    }
}

pub fn replicas_of(deployment: &Deployment) -> u32 {
    let replicas = deployment.spec.as_ref().and_then(|spec| spec.replicas);
    replicas.unwrap_or_default().unsigned_abs()
}

/// The queue's Deployment, if it has one. The cache holds only those with the operator's label.
pub async fn find(
    context: &Context,
    queue: &TriageQueue,
) -> Result<Option<Arc<Deployment>>, Failure> {
    let name = deployment::name(queue);
    let found = match context.cached(&context.caches.deployments, &name) {
        Some(cached) => Some(cached),
        None => context.api().get_opt(&name).await?.map(Arc::new),
    };
    match found {
        Some(other) if !deployment::belongs_to(&other, queue) => {
            context.memory().of(queue).pods = None;
            let message = format!(
                "A Deployment named {name} belongs to something else. Remove it, or rename the queue."
            );
            Err(Failure::Fault(Fault::new("DeploymentConflict", message)))
        }
        ours => Ok(ours),
    }
}

/// Applies the Deployment unless it is known to be right already.
pub async fn converge(
    context: &Context,
    queue: &TriageQueue,
    model: &TriageModel,
    existing: Option<&Deployment>,
) -> Result<(), Failure> {
    let (replicas, decision, applied) = {
        let mut memory = context.memory();
        if memory.of(queue).pods.is_none() {
            let room =
                || sampler::spare_pods(context, &memory).min(queue.spec.scaling.min_replicas);
            let replicas = existing.map_or_else(room, replicas_of);
            memory.of(queue).pods = Some(Pods {
                replicas,
                wished: replicas,
                ..Pods::default()
            });
        }
        let pods = memory.of(queue).pods.get_or_insert_default();
        (pods.replicas, pods.decision.clone(), pods.applied.clone())
    };
    let desired = deployment::build(&context.config.template, queue, model, replicas);
    let fingerprint =
        BuildHasherDefault::<DefaultHasher>::new().hash_one(serde_json::to_vec(&desired).ok());
    let untouched = |(existing, applied): (&Deployment, Applied)| {
        applied.fingerprint == fingerprint
            && applied.uid == existing.metadata.uid
            // The cache may be behind the operator's own write.
            && applied.generation >= existing.metadata.generation
            && desired.owner_references().iter().all(|owner| existing.owner_references().contains(owner))
            && desired.labels().iter().all(|(key, value)| existing.labels().get(key) == Some(value))
    };
    if existing.zip(applied).is_some_and(untouched) {
        return Ok(());
    }

    if existing.is_some_and(|existing| replicas < replicas_of(existing)) {
        pods::offer_idle_first(context, queue).await;
    }
    let written = apply(context, desired, existing).await?.metadata;
    if let Some(pods) = &mut context.memory().of(queue).pods {
        pods.applied = Some(Applied {
            fingerprint,
            uid: written.uid,
            generation: written.generation,
        });
        pods.decision
            .take_if(|pending| Some(&*pending) == decision.as_ref());
    }
    if let Some(decision) = decision {
        let reason = if decision.to > decision.from {
            "ScaledUp"
        } else {
            "ScaledDown"
        };
        report::event(
            context,
            queue,
            EventType::Normal,
            reason,
            &decision.to_string(),
        )
        .await;
    }
    Ok(())
}

async fn apply(
    context: &Context,
    desired: Deployment,
    existing: Option<&Deployment>,
) -> kube::Result<Deployment> {
    let (api, name) = (context.api::<Deployment>(), desired.name_any());
    // Either precondition fails on a Deployment that somebody made since the operator looked.
    let mut patch = desired.clone();
    match existing {
        Some(existing) => patch.metadata.uid = existing.uid(),
        None => patch.metadata.resource_version = Some("1".into()),
    }
    let mut applied = api
        .patch(
            &name,
            &PatchParams::apply(NAME).force(),
            &Patch::Apply(patch),
        )
        .await?;
    if !has_foreign_fields(&applied) {
        return Ok(applied);
    }

    // Applying restores the operator's fields, but only a replacement removes those that others added.
    let annotations = applied
        .spec
        .take()
        .and_then(|spec| spec.template.metadata?.annotations);
    applied.spec = desired.spec;
    if let Some(spec) = &mut applied.spec {
        spec.template.metadata.get_or_insert_default().annotations = annotations;
    }
    let params = PostParams {
        field_manager: Some(NAME.into()),
        dry_run: false,
    };
    api.replace(&name, &params, &applied).await
}

/// Whether another manager set anything in the spec but pod annotations, which `kubectl rollout restart` uses.
fn has_foreign_fields(deployment: &Deployment) -> bool {
    let others = deployment
        .managed_fields()
        .iter()
        .filter(|entry| entry.manager.as_deref() != Some(NAME));
    let mut specs = others.filter_map(|entry| entry.fields_v1.as_ref()?.0.get("f:spec"));
    specs.any(|spec| {
        let annotations = &spec["f:template"]["f:metadata"]["f:annotations"];
        *spec != json!({"f:template": {"f:metadata": {"f:annotations": annotations}}})
    })
}

/// Stops the pods of a queue that must not be served, each once it has finished what it holds.
pub async fn halt(context: &Context, queue: &TriageQueue) -> Result<(), Failure> {
    context.memory().of(queue).pods = None;
    let cached = context.cached(&context.caches.deployments, &deployment::name(queue));
    if let Some(running) =
        cached.filter(|found| deployment::belongs_to(found, queue) && replicas_of(found) > 0)
    {
        let params = PatchParams {
            field_manager: Some(NAME.into()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({"spec": {"replicas": 0}}));
        context
            .api::<Deployment>()
            .patch(&running.name_any(), &params, &patch)
            .await?;
    }
    Ok(())
}
