//! One lease: the next call for an incident, or a canary, and the report of what became of it.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep_until, timeout},
};

use super::{
    Model, Settings, Worker, charge, metrics,
    prepare::{Next, Prepared},
};
use crate::{
    api::TriageModelSpec,
    incident::Conclusion,
    llm::{Failure, FailureKind, Prompt, Reply},
    store::{Lease, Outcome, Report},
    triage::{self, Origin},
};

/// Kept free at the end of a lease, to report in.
const REPORTING_TIME: Duration = Duration::from_secs(1);

pub struct Leased {
    pub worker: Arc<Worker>,
    pub settings: Arc<Settings>,
    pub lease: Lease,
    pub starts: Instant,
    pub ends: Instant,
}

impl Leased {
    pub async fn run(self, prepared: oneshot::Receiver<Prepared>) -> Report {
        let report = match self.lease.incident_id {
            _ if self.settings.unfit.contains(&self.lease.model) => {
                self.no_call(Outcome::Released, "the settings changed")
            }
            None => self.canary().await,
            Some(_) => match prepared.await.expect("preparing the call does not panic") {
                Prepared::Call(next) => self.next_call(*next).await,
                Prepared::NoAlerts => {
                    self.no_call(Outcome::Malformed, "the incident has no alerts")
                }
                Prepared::Later(why) => self.no_call(Outcome::Released, &why),
            },
        };
        let (outcome, error) = (report.outcome, &report.cause);
        let (queue, incident) = (&self.worker.queue, self.lease.incident_id);
        match outcome {
            Outcome::Answered => {}
            Outcome::Throttled | Outcome::Released => {
                tracing::debug!(queue, incident, ?outcome, error, "put back");
            }
            _ => tracing::warn!(queue, incident, ?outcome, error, "the call failed"),
        }
        report
    }

    fn model(&self) -> (&Model, &TriageModelSpec) {
        let name = &self.lease.model;
        let model = self.worker.models.iter().find(|model| model.name == *name);
        let model = model.expect("a lease is for one of the worker's models");
        (model, &self.settings.models[name])
    }

    async fn canary(&self) -> Report {
        let settings = &self.settings.queue.prompt;
        let mut prompt = Prompt::canary(&settings.instructions, triage::first_ask(settings));
        prompt.safety_identifier = self.settings.safety_identifier("");
        let (report, _) = self.ask(&prompt, "canary").await;
        // No tenant's text is in it, so the provider's own words may be passed on.
        let cause = report.error.clone();
        Report { cause, ..report }
    }

    async fn next_call(&self, next: Next) -> Report {
        let Next {
            mut progress, call, ..
        } = next;
        let (report, Some(reply)) = self.ask(&call.prompt, &call.purpose).await else {
            let limit = self.settings.queue.batch.item_timeout.0;
            let slack = (self.ends - self.starts).saturating_sub(limit + REPORTING_TIME);
            // Giving it back for free would only have it go round for ever.
            if next.took.is_some_and(|took| took > slack) {
                let why = "its evidence takes too long to load: raise batch.itemTimeout";
                return self.no_call(Outcome::Transient, why);
            }
            return self.too_late();
        };
        let (model, _) = self.model();
        let origin = Origin {
            lease: self.lease.id,
            model_ref: model.name.clone(),
            model: model.client.endpoint().model.clone(),
        };
        progress.record(&call, &reply, origin);
        let finished = progress.is_finished();
        let conclusion = Conclusion {
            prompt_version: Some(self.settings.prompt_version.clone()),
            ..progress.conclusion()
        };
        Report {
            alerts: call.alerts,
            finished,
            conclusion: Some(conclusion),
            progress: (!finished).then(|| serde_json::json!(progress)),
            ..report
        }
    }

    /// There is no reply if the call could not be made.
    async fn ask(&self, prompt: &Prompt, purpose: &str) -> (Report, Option<Reply>) {
        // Even a sleep that is already over waits for the timer's next tick.
        if self.starts > Instant::now() {
            sleep_until(self.starts).await;
        }
        let (began, limit) = (Instant::now(), self.settings.queue.batch.item_timeout);
        if began + limit.0 + REPORTING_TIME > self.ends {
            return (self.too_late(), None);
        }
        let (model, spec) = self.model();
        let (outcome, reply) = match timeout(limit.0, model.client.ask(prompt, spec)).await {
            Ok(reply) => (outcome_of(&reply), reply),
            Err(_) => {
                let message = format!("no answer within batch.itemTimeout ({limit})");
                let failure = Failure::new(FailureKind::Transient, message);
                (Outcome::Timeout, Reply::failed(failure, ""))
            }
        };
        let took = began.elapsed();
        metrics::count_call(&self.worker.queue, &model.name, outcome, took, reply.usage);
        let (charged, spent) = charge::tokens(spec, prompt, outcome, &reply);
        if let Some(usage) = reply.usage {
            self.settings
                .note_cache(&model.name, usage.cached_tokens > 0);
        }
        let usage = reply.usage.unwrap_or_default();
        let report = Report {
            lease: self.lease.id,
            outcome,
            error: reply.failure().map(|failure| failure.message.clone()),
            cause: reply.failure().map(|failure| failure.summary.clone()),
            latency: Some(took.as_secs_f64()),
            purpose: Some(purpose.into()),
            instructions_hash: Some(self.settings.instructions_hash.clone()),
            prompt: Some(prompt.user.clone()),
            reply: Some(reply.text.clone()),
            input_tokens: usage.input_tokens,
            cached_tokens: usage.cached_tokens,
            output_tokens: usage.output_tokens,
            charged_tokens: Some(charged),
            spent_tokens: Some(spent),
            retry_after: reply.failure().and_then(|failure| match failure.kind {
                FailureKind::Throttled { retry_after } => Some(retry_after?.as_secs_f64()),
                _ => None,
            }),
            advertised_requests: charge::advertised_requests(spec, outcome, &reply),
            advertised_tokens: reply.advertised.tokens_per_minute,
            advertised_output: reply.advertised.output_per_minute,
            overloaded: reply.overloaded,
            ..Report::default()
        };
        (report, Some(reply))
    }

    fn too_late(&self) -> Report {
        let why = "the call could not have ended within its lease";
        self.no_call(Outcome::Released, why)
    }

    fn no_call(&self, outcome: Outcome, why: &str) -> Report {
        Report {
            lease: self.lease.id,
            outcome,
            error: Some(why.into()),
            cause: Some(why.into()),
            charged_tokens: Some(0),
            spent_tokens: Some(0),
            ..Report::default()
        }
    }
}

fn outcome_of(reply: &Reply) -> Outcome {
    match reply.failure().map(|failure| failure.kind) {
        None => Outcome::Answered,
        Some(FailureKind::Throttled { .. }) => Outcome::Throttled,
        Some(FailureKind::Unavailable) => Outcome::Unavailable,
        Some(FailureKind::TooLarge) => Outcome::TooLarge,
        Some(FailureKind::Refused) => Outcome::Refused,
        Some(FailureKind::Malformed) => Outcome::Malformed,
        Some(FailureKind::Transient) => Outcome::Transient,
    }
}
