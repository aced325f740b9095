//! Reconciling a TriageModel: mirror and report.

use std::sync::Arc;

use kube::runtime::controller::Action;

use super::{
    cluster::Guarded,
    conditions::{Conditions, OUT_OF_SERVICE, THROTTLED},
    context::Context,
    fault::{Failure, Fault, reportable},
};
use crate::{
    api::{TriageModel, TriageModelStatus},
    store::ModelSample,
};

pub async fn reconcile(
    object: Arc<Guarded<TriageModel>>,
    context: Arc<Context>,
) -> Result<Action, Failure> {
    context.warmed_up().await;
    match &object.0 {
        Ok(model) => {
            let sample = reportable(context.mirror.model(model).await)?;
            context
                .reporter
                .status(model, model.status.as_ref(), &status(model, &sample), false)
                .await?;
        }
        Err(invalid) => {
            context
                .reporter
                .undecodable(&*object, &invalid.error)
                .await?
        }
    }
    Ok(Action::await_change())
}

fn status(model: &TriageModel, sample: &Result<ModelSample, Fault>) -> TriageModelStatus {
    let previous = model
        .status
        .as_ref()
        .map_or(&[][..], |status| &status.conditions);
    let mut conditions = Conditions::after(previous, model.metadata.generation);
    conditions.ready(sample.as_ref().err(), "The limits are in force.");
    match sample {
        Ok(sample) => {
            conditions.throttled(Some(sample));
            let reason = if sample.held { "Held" } else { "Failing" };
            let outage = sample
                .outage()
                .map(|why| Fault::new(reason, format!("It takes no calls: {why}.")));
            conditions.flag(OUT_OF_SERVICE, outage, "InService");
        }
        Err(fault) => {
            conditions.unknown(THROTTLED, fault);
            conditions.unknown(OUT_OF_SERVICE, fault);
        }
    }
    let sample = sample.as_ref().ok();
    TriageModelStatus {
        observed_generation: model.metadata.generation.unwrap_or_default(),
        conditions: conditions.list,
        in_flight: sample.map(|sample| sample.in_flight),
        limit: sample.map(ModelSample::limit_in_force),
        tokens_today: sample.map(|sample| sample.tokens_today),
    }
}
