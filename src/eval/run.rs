//! Puts cases to a model with a queue's prompt, timeout and number of attempts.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

use super::pacer::Pacer;
use super::{Case, Label};
use crate::api::{Calls, TriageModelSpec, TriageQueueSpec};
use crate::incident::Verdict;
use crate::llm::{Answer, Ask, Client, Failure, FailureKind, Prompt, Reply};

/// Someone is waiting for the result, so retries come sooner than a queue's would.
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_THROTTLING: Duration = Duration::from_secs(600);

/// A model and prompt to be scored.
pub struct Candidate {
    pub queue: TriageQueueSpec,
    pub model: TriageModelSpec,
    pub client: Client,
}

#[derive(Clone, Debug, Serialize)]
pub struct Judged {
    pub id: String,
    pub label: Label,
    pub verdict: Verdict,
    /// The model's, or why there is no verdict from it.
    pub rationale: String,
    pub failed: bool,
    pub simulated: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

struct Run<'a> {
    candidate: &'a Candidate,
    pacer: Pacer<'a>,
    health: Mutex<Health>,
}

struct Health {
    last_admitted: Instant,
    failures_in_a_row: u32,
}

impl Candidate {
    /// Fails, rather than scoring, when the model is out of service. Results are in the cases' order.
    pub async fn judge(
        &self,
        cases: &[Case],
        concurrency: u32,
        progress: impl Fn(),
    ) -> anyhow::Result<Vec<Judged>> {
        let health = Health {
            last_admitted: Instant::now(),
            failures_in_a_row: 0,
        };
        let run = Run {
            candidate: self,
            pacer: Pacer::new(&self.model, concurrency),
            health: health.into(),
        };
        let mut judged: Vec<_> = stream::iter(cases.iter().enumerate())
            .map(async |(position, case)| anyhow::Ok((position, run.judge(case).await?)))
            .buffer_unordered(run.pacer.concurrency())
            .inspect_ok(|_| progress())
            .try_collect()
            .await?;
        judged.sort_by_key(|(position, _)| *position);
        if let Some((_, first)) = judged.first() {
            ensure!(
                judged.iter().any(|(_, case)| !case.failed),
                "the model gave no verdict at all: {}",
                first.rationale
            );
        }
        Ok(judged.into_iter().map(|(_, case)| case).collect())
    }
}

impl Run<'_> {
    async fn judge(&self, case: &Case) -> anyhow::Result<Judged> {
        let settings = &self.candidate.queue.prompt;
        let mut judged = Judged {
            id: case.id.clone(),
            label: case.label,
            verdict: Verdict::NeedsReview,
            rationale: String::new(),
            failed: false,
            simulated: false,
            input_tokens: 0,
            output_tokens: 0,
        };
        let ask = if settings.calls == Calls::Single {
            Ask::Full
        } else {
            Ask::VerdictOnly
        };
        let first = |room| Prompt::build(&case.evidence, &settings.instructions, ask, room);
        let mut result = self.insist(first, &mut judged).await?;
        if let (Ask::VerdictOnly, Ok(answer)) = (ask, &mut result) {
            let second =
                |room| Prompt::rationale(&case.evidence, &settings.instructions, answer, room);
            let explained = self.insist(second, &mut judged).await?;
            answer.rationale =
                explained.map_or_else(|failure| failure.message, |second| second.rationale);
        }
        Ok(match result {
            Ok(Answer {
                verdict, rationale, ..
            }) => Judged {
                verdict,
                rationale,
                ..judged
            },
            Err(failure) => Judged {
                rationale: failure.message,
                failed: true,
                ..judged
            },
        })
    }

    /// Asks until there is an answer or the attempts are spent. Throttling spends none.
    async fn insist(
        &self,
        prompt: impl Fn(u32) -> Prompt,
        judged: &mut Judged,
    ) -> anyhow::Result<Result<Answer, Failure>> {
        let retry = &self.candidate.queue.retry;
        let mut asked = prompt(self.candidate.model.max_input_tokens);
        let mut attempts = 0;
        loop {
            let reply = self.call(&asked).await?;
            let usage = reply.usage.unwrap_or_default();
            judged.input_tokens += u64::from(usage.input_tokens);
            judged.output_tokens += u64::from(usage.output_tokens);
            judged.simulated |= reply.simulated;
            let Err(failure) = &reply.result else {
                return Ok(reply.result.map(|answer| asked.guard(answer)));
            };
            match failure.kind {
                FailureKind::Throttled { .. } => {}
                FailureKind::Unavailable => bail!("the model is unavailable: {}", failure.message),
                FailureKind::Refused => return Ok(reply.result),
                FailureKind::TooLarge => {
                    let smaller = prompt(asked.estimated_tokens() / 2);
                    if smaller.user.len() >= asked.user.len() {
                        return Ok(reply.result);
                    }
                    asked = Prompt {
                        cut_before: reply.usage.is_some(),
                        ..smaller
                    };
                }
                FailureKind::Malformed | FailureKind::Transient => {
                    attempts += 1;
                    if attempts >= retry.max_attempts {
                        return Ok(reply.result);
                    }
                    tokio::time::sleep(LONGEST_BACKOFF.min(retry.backoff.0)).await;
                }
            }
        }
    }

    async fn call(&self, prompt: &Prompt) -> anyhow::Result<Reply> {
        let Candidate {
            queue,
            model,
            client,
        } = self.candidate;
        let permit = self.pacer.start(prompt.estimated_tokens()).await?;
        let reply =
            tokio::time::timeout(queue.batch.item_timeout.0, client.ask(prompt, model)).await;
        let reply = reply.unwrap_or_else(|_| {
            Reply::failed(
                Failure::new(FailureKind::Transient, "no reply within batch.itemTimeout"),
                "",
            )
        });
        self.pacer.finish(permit, &reply).await;

        let mut health = self.health.lock().expect("no panic while it is held");
        match &reply.result {
            Err(Failure {
                kind: FailureKind::Throttled { .. },
                message,
            }) => {
                ensure!(
                    health.last_admitted.elapsed() < LONGEST_THROTTLING,
                    "the model refuses every call: {message}"
                );
            }
            Err(Failure {
                kind: FailureKind::Transient,
                message,
            }) => {
                health.failures_in_a_row += 1;
                // One case that always fails is a result; more failures than it can cause are an outage.
                let most = queue
                    .emergency_stop
                    .consecutive_failures
                    .max(2 * queue.retry.max_attempts);
                ensure!(
                    health.failures_in_a_row <= most,
                    "the model is not answering: {message}"
                );
            }
            _ => {
                *health = Health {
                    last_admitted: Instant::now(),
                    failures_in_a_row: 0,
                }
            }
        }
        Ok(reply)
    }
}
