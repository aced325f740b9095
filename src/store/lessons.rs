//! The learner that a model's workers share, and the terms that it sets for their claims.

use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, types::Json};

use super::{Exchange, Report, Result};
use crate::api::{Counting, TriageModelSpec};
use crate::failure::{Held, Outcome, Rules};
use crate::limits::{CapCharge, Ending, Learner, Limits, Observation};

/// A worker that a learned limit turns away asks again well within this many seconds.
const HELD_BACK_LASTS: f64 = 2.0;
/// A report that took longer than this to get through does not make its call look slow.
const REPORTING_SECONDS: f64 = 0.25;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Lesson {
    version: i64,
    era: i64,
    learner: String,
}

/// Times are seconds on the database's clock.
#[derive(Deserialize)]
pub(super) struct ModelFacts {
    pub name: String,
    spec: TriageModelSpec,
    starts: i64,
    era: i64,
    held_back_at: f64,
    pub is_out: bool,
    pub recovered_at: f64,
    pub can_stand_in: bool,
    lesson: Lesson,
    /// With this exchange's calls in it, once [`ModelFacts::learn`] has run.
    #[serde(skip)]
    pub learner: Learner,
    /// The leases whose being throttled says more about their incidents than about the model.
    #[serde(skip)]
    pub singled_out: Vec<i64>,
}

/// What claims on one model are held to, beside its declared limits.
#[derive(Serialize)]
pub(super) struct Terms {
    /// They are void in any other.
    era: i64,
    /// Its prompts have no room beside the queue's instructions.
    is_unfit: bool,
    /// The worker wants a canary, to learn whether the model's address, name and key work.
    is_unchecked: bool,
    defers: bool,
    #[serde(flatten)]
    limits: Limits,
    backlog_gap: Option<f64>,
    max_input_tokens: u32,
    max_output_tokens: u32,
    /// How a call counts against a limit on tokens: its input less these, and its output cap beside or instead.
    cached_tokens: u32,
    adds_cap: bool,
    at_least_cap: bool,
}

impl Lesson {
    /// One that another release wrote may be unreadable, and learning then starts again.
    pub fn learner_in(&self, era: i64) -> Learner {
        let mut learner: Learner = serde_json::from_str(&self.learner).unwrap_or_default();
        if self.era < era {
            learner.forget_limits();
        }
        learner
    }
}

impl ModelFacts {
    /// Folds the calls into the shared learner. No lock is held meanwhile: if another worker was first, it starts again.
    pub async fn learn(
        &mut self,
        connection: &mut PgConnection,
        ended: &[(&Held, &Report)],
        (rules, now): (&Rules, f64),
        lock_timeout: &str,
    ) -> Result<()> {
        let calls = (ended.iter())
            .filter(|(held, _)| held.model == self.name && held.job_id.is_none())
            .filter_map(|(held, report)| {
                Some((held.lease, self.observation(held, report, rules, now)?))
            });
        let calls = Vec::from_iter(calls);
        loop {
            self.learner = self.lesson.learner_in(self.era);
            self.singled_out.clear();
            for (lease, call) in &calls {
                if (self.learner).is_singled_out(call.incident, call.times_throttled) {
                    self.singled_out.push(*lease);
                }
                self.learner.observe(call);
            }
            if calls.is_empty() {
                return Ok(());
            }
            let save = sqlx::query_scalar("CALL triage.save_lesson($1, $2, $3, $4, $5, NULL)")
                .bind(&self.name)
                .bind(self.lesson.version)
                .bind(self.era.max(self.lesson.era))
                .bind(serde_json::to_string(&self.learner).expect("it has only numbers"))
                .bind(lock_timeout);
            match save.fetch_one(&mut *connection).await? {
                Some(Json(newer)) => self.lesson = newer,
                None => return Ok(()),
            }
        }
    }

    fn observation(
        &self,
        held: &Held,
        report: &Report,
        rules: &Rules,
        now: f64,
    ) -> Option<Observation> {
        Some(Observation {
            number: held.start_number,
            starts: self.starts,
            started: held.started,
            ended: now.min(held.started + report.latency? + REPORTING_SECONDS),
            load: held.load,
            was_held: self.held_back_at > now - HELD_BACK_LASTS,
            incident: held.incident_id,
            times_throttled: held.throttles,
            timeout: rules.timeout,
            ending: match report.outcome {
                Outcome::Answered => Ending::Answered,
                Outcome::Throttled => Ending::Throttled {
                    retry_after: report.retry_after,
                },
                Outcome::Timeout => Ending::TimedOut,
                Outcome::CutOff => Ending::CutOff,
                _ => Ending::Failed,
            },
            advertised_requests: report.advertised_requests,
            advertised_tokens: report.advertised_tokens,
            advertised_output: report.advertised_output,
            charged_tokens: report.charged_tokens.unwrap_or(0),
            input_tokens: report.input_tokens,
            output_tokens: report.output_tokens,
            output_cap: report.output_cap.unwrap_or(self.spec.output_cap()),
            full_output_cap: self.spec.output_cap(),
            cap_charge: CapCharge::of(&self.spec, report.advertised_tokens),
        })
    }

    pub fn terms(&self, exchange: &Exchange<'_>, now: f64) -> Terms {
        let (spec, name) = (&self.spec, self.name.as_str());
        // The limits on ordinary calls do not apply to jobs.
        let (mut limits, counting) = match spec.defers(exchange.is_live) {
            true => (Limits::default(), Counting::Input),
            false => (self.learner.limits(now), spec.counting()),
        };
        let declared = &spec.limits;
        let has_declared = declared.concurrency.is_some()
            || declared.requests_per_minute.is_some()
            || declared.tokens_per_minute.is_some();
        limits.ramp = limits.ramp.filter(|_| !has_declared);
        let is_cached = counting == Counting::UncachedInput && exchange.cached_by.contains(&name);
        Terms {
            era: self.era,
            is_unfit: exchange.unfit.contains(&name),
            is_unchecked: exchange.unchecked.contains(&name),
            defers: spec.defers(exchange.is_live),
            limits,
            backlog_gap: declared
                .concurrency
                .and_then(|most| self.learner.backlog_gap(most)),
            max_input_tokens: exchange.max_input_tokens.unwrap_or(spec.max_input_tokens),
            max_output_tokens: exchange.max_output_tokens.unwrap_or(spec.output_cap()),
            cached_tokens: exchange.system_tokens * u32::from(is_cached),
            adds_cap: matches!(counting, Counting::InputAndCap | Counting::InputAndOutput),
            at_least_cap: counting == Counting::InputOrCap,
        }
    }
}
