//! Reconciling a TriageQueue: mirror, apply, report.

use std::sync::Arc;

use kube::{Resource, ResourceExt, runtime::controller::Action};

use super::{
    conditions::Fault,
    context::{Context, Guarded},
    deployment, metrics,
    mirror::{self, Failure, reportable},
    pods, report,
    status::{self, Observed},
    workers,
};
use crate::{
    api::{TriageModel, TriageQueue},
    llm,
};

pub async fn reconcile(
    object: Arc<Guarded<TriageQueue>>,
    context: Arc<Context>,
) -> Result<Action, Failure> {
    context.warmed_up().await;
    match &object.0 {
        // A Deployment made now would only hold up the garbage collector.
        _ if object.meta().deletion_timestamp.is_some() => {}
        Ok(queue) => {
            let observed = serve(&context, queue).await?;
            let status = status::build(queue, &observed);
            metrics::set_queue(queue, &observed);
            let hold_changed = queue
                .status
                .as_ref()
                .is_none_or(|old| old.hold != status.hold);
            report::status(
                &context,
                queue,
                queue.status.as_ref(),
                &status,
                hold_changed,
            )
            .await?;
        }
        Err(invalid) => {
            metrics::set_undecodable(&object.name_any());
            report::undecodable(&context, &*object, &invalid.error).await?;
        }
    }
    Ok(Action::await_change())
}

/// Does all that can be done: a missing model keeps no pause from taking effect, nor an outage a Deployment from repair.
async fn serve(context: &Context, queue: &TriageQueue) -> Result<Observed, Failure> {
    let name = &queue.spec.model_ref.name;
    let cached = context.cached(&context.caches.models, name);
    let model = cached.as_ref().and_then(|model| model.0.as_ref().ok());
    let model_fault = match (model, &cached) {
        (Some(model), _) => reportable(mirror::model(context, model).await)?.err(),
        (None, Some(_)) => Some(Fault::new(
            "ModelInvalid",
            format!("The TriageModel {name} cannot be read. Its status says why."),
        )),
        (None, None) => Some(Fault::new(
            "ModelNotFound",
            format!(
                "There is no TriageModel {name} in this namespace. Apply it, or change spec.modelRef.name."
            ),
        )),
    };
    let sample = reportable(mirror::queue(context, queue).await)?;

    let faults = || sample.as_ref().err().into_iter().chain(&model_fault);
    let forbidden =
        cached.is_none() || faults().any(|fault| fault.reason == Fault::OWNED_ELSEWHERE);
    let applied = match model {
        _ if forbidden => workers::halt(context, queue).await,
        Some(model) => apply(context, queue, model, faults().next().is_none()).await,
        None => Ok(()),
    };
    let mut fault = faults().next().cloned().or(reportable(applied)?.err());
    if let (None, Some(model)) = (&fault, model) {
        let room = llm::check_room(&queue.spec.prompt.instructions, model.spec.max_input_tokens);
        fault = (room.err()).map(|why| {
            Fault::new(
                "InstructionsTooLong",
                format!("No incident is triaged: {why}."),
            )
        });
    }
    if fault.is_none() {
        fault = pods::breakage(context, queue).await;
    }

    let deployment = context.cached(&context.caches.deployments, &deployment::name(queue));
    let deployment = deployment.filter(|found| deployment::belongs_to(found, queue));
    let ready_replicas = deployment
        .as_ref()
        .and_then(|found| found.status.as_ref()?.ready_replicas)
        .unwrap_or(0);
    let shortage = deployment
        .as_ref()
        .and_then(|found| pods::shortage(context, queue, found));
    let counts = context
        .memory()
        .of(queue)
        .pods
        .as_ref()
        .map(|pods| (pods.replicas, pods.wished));
    let (replicas, wished) =
        counts.unwrap_or((deployment.as_deref().map_or(0, workers::replicas_of), 0));
    Ok(Observed {
        // While some pods work, lacking others only limits scaling.
        fault: fault.or(shortage.clone().filter(|_| ready_replicas == 0)),
        sample,
        replicas,
        ready_replicas,
        over_budget: wished > replicas,
        shortage,
    })
}

async fn apply(
    context: &Context,
    queue: &TriageQueue,
    model: &TriageModel,
    in_force: bool,
) -> Result<(), Failure> {
    let existing = workers::find(context, queue).await?;
    // Until the database has accepted the queue, its rows may be another owner's.
    if in_force || existing.is_some() || context.memory().of(queue).pods.is_some() {
        workers::converge(context, queue, model, existing.as_deref()).await?;
    }
    Ok(())
}
