//! Keeps one evaluation within a model's limits, declared or advertised, and slows it on refusals.

use std::time::Duration;

use anyhow::ensure;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

use crate::api::TriageModelSpec;
use crate::llm::{Advertised, Failure, FailureKind, Reply};

const DEFAULT_WAIT: Duration = Duration::from_secs(1);
/// Leaves room for jitter on the way, which would otherwise push a call into the previous window.
const SPACING_MARGIN: f64 = 1.03;
const ANSWERS_PER_REGAINED_SLOT: u32 = 20;

pub struct Pacer<'a> {
    model: &'a TriageModelSpec,
    concurrency: u32,
    slots: Semaphore,
    /// Held while waiting to start, so that starts are spaced one by one.
    turn: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    next_start: Instant,
    advertised: Advertised,
    /// Used, or reserved by calls in flight.
    tokens: u64,
    slots_given_up: u32,
    answers_in_a_row: u32,
}

pub struct Permit<'a> {
    slot: SemaphorePermit<'a>,
    reserved: u64,
}

impl<'a> Pacer<'a> {
    pub fn new(model: &'a TriageModelSpec, concurrency: u32) -> Self {
        let concurrency = concurrency
            .min(model.limits.concurrency.unwrap_or(u32::MAX))
            .max(1);
        let state = State {
            next_start: Instant::now(),
            advertised: Advertised::default(),
            tokens: 0,
            slots_given_up: 0,
            answers_in_a_row: 0,
        };
        Self {
            model,
            concurrency,
            slots: Semaphore::new(concurrency as usize),
            turn: Mutex::new(()),
            state: state.into(),
        }
    }

    pub fn concurrency(&self) -> usize {
        self.concurrency as usize
    }

    pub async fn start(&self, input_tokens: u32) -> anyhow::Result<Permit<'_>> {
        let slot = self.slots.acquire().await?;
        let _turn = self.turn.lock().await;
        let mut state = self.state.lock().await;
        while state.next_start > Instant::now() {
            let next_start = state.next_start;
            drop(state);
            sleep_until(next_start).await;
            state = self.state.lock().await;
        }
        let reserved = u64::from(input_tokens) + u64::from(self.model.output_cap());
        state.tokens += reserved;
        if let Some(cap) = self.model.limits.tokens_per_day {
            ensure!(
                state.tokens <= cap.unsigned_abs(),
                "going on could spend more than limits.tokensPerDay ({cap})"
            );
        }
        let requests = [
            self.model.limits.requests_per_minute,
            state.advertised.requests_per_minute,
        ];
        let by_requests = requests
            .into_iter()
            .flatten()
            .min()
            .map(|limit| 60.0 / f64::from(limit));
        let spacing = by_requests
            .unwrap_or(0.0)
            .max(self.seconds_for(reserved, &state));
        state.next_start = Instant::now() + Duration::from_secs_f64(spacing * SPACING_MARGIN);
        Ok(Permit { slot, reserved })
    }

    pub async fn finish(&self, permit: Permit<'_>, reply: &Reply) {
        let mut state = self.state.lock().await;
        if reply.advertised != Advertised::default() {
            state.advertised = reply.advertised;
        }
        if let Err(Failure {
            kind: FailureKind::Throttled { retry_after },
            ..
        }) = reply.result
        {
            state.tokens -= permit.reserved;
            state.next_start = state
                .next_start
                .max(Instant::now() + retry_after.unwrap_or(DEFAULT_WAIT));
            state.answers_in_a_row = 0;
            if state.slots_given_up + 1 < self.concurrency {
                state.slots_given_up += 1;
                permit.slot.forget();
            }
            return;
        }
        if let Some(usage) = reply.usage {
            let used = u64::from(usage.input_tokens) + u64::from(usage.output_tokens);
            state.tokens = state.tokens - permit.reserved + used;
        }
        state.answers_in_a_row += 1;
        if state.slots_given_up > 0 && state.answers_in_a_row >= ANSWERS_PER_REGAINED_SLOT {
            (state.slots_given_up, state.answers_in_a_row) = (state.slots_given_up - 1, 0);
            self.slots.add_permits(1);
        }
    }

    fn seconds_for(&self, tokens: u64, state: &State) -> f64 {
        let declared = self.model.limits.tokens_per_minute.map(i64::unsigned_abs);
        let limit = [declared, state.advertised.tokens_per_minute]
            .into_iter()
            .flatten()
            .min();
        limit.map_or(0.0, |limit| 60.0 * tokens as f64 / limit as f64)
    }
}
