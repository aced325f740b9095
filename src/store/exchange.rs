//! A worker's turn at the database: learn from its calls, rule on them, report them and take new leases.

use std::{collections::HashMap, time::Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use sqlx::types::Json;

use super::lessons::{ModelFacts, Terms};
use super::{Exchange, Exchanged, Report, Result, Store, schema::DIGEST};
use crate::api::is_lookup;
use crate::failure::{Ended, Held, Next, Outcome, Rules, WaitState};
use crate::incident::BYTES_PER_TOKEN;
use crate::limits::Learner;

#[derive(Deserialize)]
struct Facts {
    now: f64,
    rules: Rules,
    models: Vec<ModelFacts>,
    /// Those of the reported leases that still stand.
    leases: Vec<Held>,
}

#[derive(Serialize)]
struct Request<'a> {
    routines: &'a str,
    bytes_per_token: usize,
    /// One for each of the exchange's models, and then its look-ups.
    terms: Vec<Option<Terms>>,
    #[serde(flatten)]
    exchange: &'a Exchange<'a>,
}

#[derive(Serialize)]
struct Ruled {
    #[serde(flatten)]
    report: Report,
    #[serde(flatten)]
    next: Next,
}

/// A reading of the database's clock, and when it arrived.
pub(super) struct Clock(f64, Instant);

impl Clock {
    /// It is never ahead of the database's.
    fn now(&self) -> f64 {
        self.0 + self.1.elapsed().as_secs_f64()
    }
}

impl Store {
    /// Safe to repeat: a report on a lease that has ended changes nothing.
    pub async fn exchange(&self, exchange: &Exchange<'_>) -> Result<Exchanged> {
        let (mut reply, clock): (Exchanged, _) = self.call_exchange(exchange).await?;
        if let Some(lost) = reply.lost.take() {
            self.report_lost(exchange, lost, &mut reply).await;
        }
        reply.count_from(clock.now());
        Ok(reply)
    }

    async fn report_lost(
        &self,
        exchange: &Exchange<'_>,
        lost: Vec<(i64, bool)>,
        reply: &mut Exchanged,
    ) {
        let report = |(lease, predates_upgrade)| {
            let (outcome, why) = match predates_upgrade {
                true => (Outcome::Released, "an upgrade cut its worker off"),
                false => (Outcome::LeaseLost, "its worker died or froze"),
            };
            Report {
                lease,
                outcome,
                error: Some(why.into()),
                ..Report::default()
            }
        };
        let for_lost = Exchange {
            reports: &Vec::from_iter(lost.into_iter().map(report)),
            want: 0,
            lookup_want: 0,
            known: None,
            ..exchange.clone()
        };
        // If this fails, the next sweep finds them again. The new leases must not be lost with it.
        if let Ok((Exchanged { verdicts, .. }, _)) = self.call_exchange(&for_lost).await {
            reply.verdicts.extend(verdicts);
            reply.again = true;
        }
    }

    pub(super) async fn call_exchange<T: DeserializeOwned + Send + Unpin + 'static>(
        &self,
        exchange: &Exchange<'_>,
    ) -> Result<(T, Clock)> {
        self.pool.in_time(self.take_turn(exchange)).await
    }

    async fn take_turn<T: DeserializeOwned + Send + Unpin + 'static>(
        &self,
        exchange: &Exchange<'_>,
    ) -> Result<(T, Clock)> {
        let (mut connection, lock_timeout) =
            (self.pool.bare().acquire().await?, self.lock_timeout());
        let leases = Vec::from_iter(exchange.reports.iter().map(|report| report.lease));
        let lookups = exchange.lookups.iter().map(String::as_str);
        let rows = Vec::from_iter(exchange.models.iter().copied().chain(lookups));
        let read = sqlx::query_scalar("SELECT triage.facts($1, $2, $3)")
            .bind(exchange.queue)
            .bind(&rows)
            .bind(leases);
        let Json::<Facts>(mut facts) = read.fetch_one(&mut *connection).await?;
        let clock = Clock(facts.now, Instant::now());

        let held: HashMap<_, _> = facts.leases.iter().map(|it| (it.lease, it)).collect();
        let ended = exchange.reports.iter();
        let mut ended = Vec::from_iter(ended.filter_map(|it| Some((*held.get(&it.lease)?, it))));
        ended.sort_by_key(|(held, _)| held.start_number);
        for model in &mut facts.models {
            let known = (&facts.rules, facts.now);
            (model.learn(&mut connection, &ended, known, &lock_timeout)).await?;
        }
        let rule = |report: &Report| facts.rule(exchange, report, held.get(&report.lease).copied());
        let reports = Vec::from_iter(exchange.reports.iter().map(rule));
        let terms = |name: &&str| Some(facts.model(name)?.terms(exchange, facts.now));
        let request = Request {
            routines: &DIGEST,
            bytes_per_token: BYTES_PER_TOKEN,
            terms: rows.iter().map(terms).collect(),
            exchange,
        };
        let call = sqlx::query_scalar("CALL triage.exchange($1, $2, $3, NULL)")
            .bind(Json(request))
            .bind(Json(reports))
            .bind(lock_timeout);
        let Json(reply) = call.fetch_one(&mut *connection).await?;
        Ok((reply, clock))
    }

    /// For a procedure, which commits by itself and so has no statement timeout.
    pub(super) fn lock_timeout(&self) -> String {
        let limit = self.pool.statement_timeout().unwrap_or_default();
        limit.as_millis().to_string()
    }

    /// Brings back what is booked ahead, if the database's clock has been set back. Call it every few seconds.
    pub async fn mind_clock(&self) -> Result<()> {
        let query = sqlx::query("SELECT triage.mind_clock()");
        query.execute(&self.pool).await?;
        Ok(())
    }

    /// Keeps a system prompt, and returns the hash by which reports refer to it.
    pub async fn keep_instructions(&self, body: &str) -> Result<String> {
        let hash = Sha256::digest(body);
        sqlx::query("INSERT INTO triage.instructions VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(hash.as_slice())
            .bind(body)
            .execute(&self.pool)
            .await?;
        Ok(BASE64_STANDARD.encode(hash))
    }

    /// Lets status say why a queue's exchanges fail. It shows only while it is repeated.
    pub async fn note_worker_fault(&self, queue: &str, cause: &str) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO triage.worker_faults VALUES ($1, $2, now())
             ON CONFLICT ON CONSTRAINT worker_faults_pkey DO UPDATE SET cause = excluded.cause, at = excluded.at",
        );
        query.bind(queue).bind(cause).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn clear_worker_fault(&self, queue: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM triage.worker_faults WHERE queue = $1");
        query.bind(queue).execute(&self.pool).await?;
        Ok(())
    }
}

impl Facts {
    fn model(&self, name: &str) -> Option<&ModelFacts> {
        self.models.iter().find(|model| model.name == name)
    }

    /// A lease that has ended needs no ruling, since the database ignores its report.
    fn rule(&self, exchange: &Exchange<'_>, report: &Report, held: Option<&Held>) -> Ruled {
        let mut ruled = Ruled {
            report: report.clone(),
            next: Next::default(),
        };
        let Some(held) = held else { return ruled };
        let (model, unknown) = (self.model(&held.model), Learner::default());
        let was_out = model.is_some_and(|it| it.is_out || held.started < it.recovered_at);
        let is_untried = |name: &&str| {
            !is_lookup(&held.model)
                && *name != held.model
                && !held.refused_by.iter().flatten().any(|it| it == name)
                && !exchange.unfit.contains(name)
                && self.model(name).is_some_and(|model| model.can_stand_in)
        };
        let ended = Ended {
            held,
            outcome: report.outcome,
            finished: report.finished,
            retry_after: report.retry_after,
            overloaded: report.overloaded,
            overdue: report.overdue,
            model_works: match held.job_id {
                Some(_) => report.job_works.or(Some(true)),
                // A look-up has no canary that could show otherwise.
                None if is_lookup(&held.model) => Some(true),
                None => was_out.then_some(false),
            },
            singled_out: model.is_some_and(|it| it.singled_out.contains(&held.lease)),
            learner: model.map_or(&unknown, |it| &it.learner),
            other_model: exchange.models.iter().copied().find(is_untried),
        };
        let ruling = ended.rule(&self.rules, self.now, rand::random());
        (ruled.report.outcome, ruled.report.finished) = (ruling.outcome, ruling.finished);
        ruled.next = ruling.next;
        let Some(then) = &report.then else {
            return ruled;
        };
        // A look-up that fails costs no attempt and ends no triage. Its progress has what came of it.
        if is_lookup(&held.model) {
            (ruled.report.outcome, ruled.report.finished) = (report.outcome, false);
            ruled.next = Next {
                is_telling: then.is_telling,
                ..Next::default()
            };
        }
        ruled.next.state = then.lookup.as_ref().map(|_| WaitState::PassedOn);
        (ruled.next.next_model, ruled.next.wait) = (then.lookup.clone(), then.wait);
        ruled
    }
}
