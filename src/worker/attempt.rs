//! One lease: the calls for an incident or a canary, and what became of them.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until, timeout};

use super::{Settings, Worker, in_time, metrics};
use crate::{
    api::Dialect,
    incident::{Confidence, Evidence, Verdict},
    llm::{Answer, Ask, FailureKind, LEAST_EVIDENCE_TOKENS, Prompt, Reply},
    store::{Ending, Job, Outcome},
};

/// Kept free at the end of a lease, to report in.
const REPORTING_TIME: Duration = Duration::from_secs(1);

/// What outlives a lease.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// Set once the model found a prompt too large.
    max_input_tokens: Option<u32>,
    /// Whether it said so by reading only a part.
    cut: bool,
    first: Option<FirstAnswer>,
}

#[derive(Serialize, Deserialize)]
struct FirstAnswer {
    verdict: Verdict,
    confidence: Confidence,
    reply: String,
}

pub struct Attempt {
    worker: Arc<Worker>,
    settings: Arc<Settings>,
    incident: Option<i64>,
    lease_ends: Instant,
    /// What is left of `batch.itemTimeout`.
    time_left: Duration,
    progress: Progress,
    outcome: Outcome,
}

impl Attempt {
    pub fn new(
        worker: Arc<Worker>,
        settings: Arc<Settings>,
        job: Job,
        lease_ends: Instant,
    ) -> Self {
        let progress = job
            .progress
            .and_then(|saved| serde_json::from_value(saved).ok());
        Self {
            worker,
            incident: job.incident_id,
            lease_ends,
            time_left: settings.queue.batch.item_timeout.0,
            settings,
            progress: progress.unwrap_or_default(),
            outcome: Outcome {
                lease: job.lease,
                charged_tokens: Some(0),
                spent_tokens: Some(0),
                ..Outcome::default()
            },
        }
    }

    pub async fn run(
        mut self,
        start: Instant,
        evidence: impl Future<Output = Result<Arc<HashMap<i64, Evidence>>, String>>,
    ) -> Outcome {
        let settings = self.settings.clone();
        match (&settings.misfit, self.incident) {
            // The canary fails in the same way, which stops the queue with this as its cause.
            (Some(why), _) => self.end(Ending::Unavailable, why),
            (None, None) => {
                let canary = Prompt::canary(&settings.queue.prompt.instructions, settings.ask);
                self.call(&canary, start).await;
            }
            (None, Some(id)) => match evidence.await.as_ref().map(|loaded| loaded.get(&id)) {
                Ok(Some(evidence)) => drop(self.judge(evidence, start).await),
                Ok(None) => self.end(Ending::Malformed, "the incident has no alerts"),
                Err(error) => self.end(Ending::Released, error),
            },
        }
        if self.outcome.ending != Ending::Answered {
            self.outcome.progress = serde_json::to_value(&self.progress).ok();
            let Outcome { ending, error, .. } = &self.outcome;
            let (queue, incident) = (&self.worker.id.queue, self.incident);
            if matches!(ending, Ending::Throttled | Ending::Released) {
                tracing::debug!(queue, incident, ?ending, error, "put back");
            } else {
                tracing::warn!(queue, incident, ?ending, error, "the call failed");
            }
        }
        self.outcome
    }

    /// `None` once the outcome says why there is no verdict.
    async fn judge(&mut self, evidence: &Evidence, start: Instant) -> Option<()> {
        let settings = self.settings.clone();
        let instructions = &settings.queue.prompt.instructions;
        let most = settings.model.max_input_tokens;
        let budget = self
            .progress
            .max_input_tokens
            .map_or(most, |reduced| reduced.min(most));
        let mut prompt = Prompt::build(evidence, instructions, settings.ask, budget);
        prompt.cut_before = self.progress.cut;
        self.outcome.instructions_hash = Some(settings.instructions_hash.clone());
        self.outcome.prompt = Some(storable(&prompt.user));
        self.outcome.omitted = prompt.omitted.as_deref().map(storable);

        let mut answer = match &self.progress.first {
            Some(first) => Answer {
                verdict: first.verdict,
                confidence: first.confidence,
                rationale: String::new(),
            },
            None => self.call(&prompt, start).await?,
        };
        if settings.ask == Ask::VerdictOnly || self.progress.first.is_some() {
            let why = Prompt::rationale(evidence, instructions, &answer, budget);
            let start = if self.progress.first.is_some() {
                start
            } else {
                let reply = self.outcome.reply.take().unwrap_or_default();
                self.progress.first = Some(FirstAnswer {
                    verdict: answer.verdict,
                    confidence: answer.confidence,
                    reply,
                });
                self.book(&why).await?
            };
            answer.rationale = self.call(&why, start).await?.rationale;
            let replies = [
                self.progress.first.take()?.reply,
                self.outcome.reply.take()?,
            ];
            self.outcome.reply = Some(replies.join("\n"));
        }
        let answer = prompt.guard(answer);
        self.outcome.verdict = Some(answer.verdict.to_string());
        self.outcome.confidence = Some(answer.confidence.to_string());
        self.outcome.rationale = Some(storable(&answer.rationale));
        Some(())
    }

    /// Counts a second call against the rate limits, and returns when it may start.
    async fn book(&mut self, prompt: &Prompt) -> Option<Instant> {
        let tokens = prompt.estimated_tokens() + self.settings.model.output_cap();
        let Worker { store, id, .. } = &*self.worker;
        let Ok(Some(seconds)) =
            in_time(store.book_another_call(id, self.outcome.lease, tokens)).await
        else {
            self.end(Ending::Released, "no quota yet for the second call");
            return None;
        };
        let wait = Duration::from_secs_f64(seconds);
        self.lease_ends += wait;
        Some(Instant::now() + wait)
    }

    async fn call(&mut self, prompt: &Prompt, start: Instant) -> Option<Answer> {
        // Even a sleep that is already over waits for the timer's next tick.
        if start > Instant::now() {
            sleep_until(start).await;
        }
        let began = Instant::now();
        if began + self.time_left + REPORTING_TIME > self.lease_ends {
            self.end(
                Ending::Released,
                "the call could not have ended within its lease",
            );
            return None;
        }
        let reply = timeout(
            self.time_left,
            self.worker.client.ask(prompt, &self.settings.model),
        )
        .await;
        let took = began.elapsed();
        self.time_left = self.time_left.saturating_sub(took);
        self.outcome.latency = Some(took.as_secs_f64());
        self.count_tokens(prompt, reply.as_ref().ok());
        let usage = reply.as_ref().ok().and_then(|reply| reply.usage);
        let answer = match reply {
            Ok(reply) => self.take(reply),
            Err(_) => {
                let limit = self.settings.queue.batch.item_timeout;
                self.end(
                    Ending::Timeout,
                    &format!("no answer within batch.itemTimeout ({limit})"),
                );
                None
            }
        };
        metrics::count_call(&self.worker.id, self.outcome.ending, took, usage);
        if self.outcome.ending == Ending::TooLarge {
            self.progress.cut |= usage.is_some();
            self.try_smaller(prompt);
        }
        answer
    }

    fn take(&mut self, reply: Reply) -> Option<Answer> {
        self.outcome.reply = Some(storable(&reply.text));
        self.outcome.simulated |= reply.simulated;
        let advertised = reply.advertised;
        self.outcome.advertised_requests = advertised
            .requests_per_minute
            .and_then(|n| n.try_into().ok())
            .filter(|n| *n > 0);
        self.outcome.advertised_tokens = advertised
            .tokens_per_minute
            .and_then(|n| n.try_into().ok())
            .filter(|n| *n > 0);
        let failure = match reply.result {
            Ok(answer) => {
                self.outcome.ending = Ending::Answered;
                return Some(answer);
            }
            Err(failure) => failure,
        };
        let ending = match failure.kind {
            FailureKind::Throttled { retry_after } => {
                self.outcome.retry_after = retry_after.map(|wait| wait.as_secs_f64());
                Ending::Throttled
            }
            FailureKind::Unavailable => Ending::Unavailable,
            FailureKind::TooLarge => Ending::TooLarge,
            FailureKind::Refused => Ending::Refused,
            FailureKind::Malformed => Ending::Malformed,
            FailureKind::Transient => Ending::Transient,
        };
        self.end(ending, &failure.message);
        None
    }

    /// Halves the evidence and goes round again, for as long as there is enough to halve.
    fn try_smaller(&mut self, prompt: &Prompt) {
        let overhead = self.settings.overhead_tokens;
        let sent = prompt
            .estimated_tokens()
            .min(self.progress.max_input_tokens.unwrap_or(u32::MAX));
        let half = sent.saturating_sub(overhead) / 2;
        if half >= LEAST_EVIDENCE_TOKENS {
            self.progress.max_input_tokens = Some(overhead + half);
            self.outcome.ending = Ending::Released;
        }
    }

    /// OpenAI and Azure charge the minute for the whole output cap, Anthropic for what was used.
    fn count_tokens(&mut self, prompt: &Prompt, reply: Option<&Reply>) {
        let cap = self.settings.model.output_cap();
        let worst = prompt.estimated_tokens() + cap;
        let turned_away = reply.is_some_and(|reply| {
            let kind = reply.result.as_ref().err().map(|failure| &failure.kind);
            !matches!(kind, None | Some(FailureKind::Malformed))
        });
        let (charged, spent) = match reply.and_then(|reply| reply.usage) {
            Some(usage) => {
                add(&mut self.outcome.input_tokens, usage.input_tokens);
                add(&mut self.outcome.output_tokens, usage.output_tokens);
                let output = if self.worker.dialect == Dialect::Anthropic {
                    usage.output_tokens
                } else {
                    cap
                };
                (
                    usage.input_tokens.saturating_add(output),
                    usage.input_tokens.saturating_add(usage.output_tokens),
                )
            }
            // Failed calls count against the minute, and cost no money.
            None if turned_away => (worst, 0),
            None => (worst, worst),
        };
        self.outcome.calls += 1;
        add(self.outcome.charged_tokens.get_or_insert(0), charged);
        add(self.outcome.spent_tokens.get_or_insert(0), spent);
    }

    fn end(&mut self, ending: Ending, why: &str) {
        self.outcome.ending = ending;
        self.outcome.error = Some(storable(why));
    }
}

/// No real call has more tokens than this, and a provider that says so must not overflow a column.
fn add(total: &mut i32, tokens: u32) {
    *total += tokens.min(10_000_000).cast_signed();
}

/// Postgres refuses NUL, and one refused outcome would hold up every other in its exchange.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
