//! Learning a model's limits from how its calls end. It reads no clock and does no I/O.
//!
//! Workers share one [`Learner`] through Postgres. Any of them may fold in the next observations, which can come
//! slightly out of order. `simulator::quota` tries it against many kinds of provider.

mod advertised;
mod at_once;
mod cause;
mod output;
mod pace;
mod probing;
mod queueing;
mod rate;
#[cfg(test)]
mod tests;
mod throttling;

use serde::{Deserialize, Serialize};

use advertised::Advertised;
pub use output::CapCharge;
use output::Lengths;
use queueing::Queueing;
use throttling::Throttling;

/// The longest pause, in seconds, whatever a provider asks for.
pub const LONGEST_PAUSE: f64 = 60.0;
/// What is not borne out for this many seconds is dropped: a quiet night says little about the morning's flood.
const LESSON_LASTS: f64 = 300.0;

/// How one call went. Times are seconds on the database's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// The call's place among the model's starts.
    pub number: i64,
    /// The model's starts so far, as the call was reported.
    pub starts: i64,
    pub started: f64,
    pub ended: f64,
    /// The model's calls in flight as this one was booked, itself included.
    pub load: u32,
    /// A learned limit turned a worker away in the two seconds before the report.
    pub was_held: bool,
    /// `None` for a canary.
    pub incident: Option<i64>,
    /// How often the incident was throttled before.
    pub times_throttled: u32,
    pub timeout: f64,
    pub ending: Ending,
    /// The limits a minute that the reply's headers state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advertised_requests: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advertised_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advertised_output: Option<u64>,
    pub charged_tokens: u32,
    pub input_tokens: u32,
    pub output_tokens: u32,
    /// The cap that the call was sent with.
    pub output_cap: u32,
    /// The spec's `output_cap()`.
    pub full_output_cap: u32,
    /// From [`CapCharge::of`].
    pub cap_charge: CapCharge,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Answered,
    Throttled {
        retry_after: Option<f64>,
    },
    TimedOut,
    /// The reply reached the output cap.
    CutOff,
    #[default]
    Failed,
}

/// What claims are held to, beside the declared limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// The most calls in flight.
    pub concurrency: Option<u32>,
    /// The most calls under a second old. It applies only while no limit is declared.
    pub ramp: Option<u32>,
    /// Starts are spaced evenly at this rate.
    pub per_second: Option<f64>,
    pub paused_until: f64,
    pub advertised_requests: Option<u32>,
    pub advertised_tokens: Option<u64>,
    pub advertised_output: Option<u64>,
    /// Given only with `advertised_output`, which it is paced by.
    pub mean_output: Option<f64>,
    /// Always below the spec's.
    pub output_cap: Option<u32>,
    /// The last start before `concurrency` was lowered for a server that queues.
    pub lowered_after: i64,
}

impl Default for Limits {
    fn default() -> Self {
        Learner::default().limits(0.0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learner {
    throttling: Throttling,
    queueing: Queueing,
    advertised: Advertised,
    lengths: Lengths,
    latency: Option<f64>,
    tokens: Option<f64>,
    spending: Option<f64>,
    output: Option<f64>,
    answered_at: Option<f64>,
    throttled_at: Option<f64>,
    throttled_incident: Option<i64>,
    /// When a learned limit was last met, or kept work waiting.
    needed_at: f64,
}

impl Observation {
    fn latency(&self) -> f64 {
        (self.ended - self.started).max(0.001)
    }
}

impl Learner {
    pub fn observe(&mut self, call: &Observation) {
        if self.is_stale(call.ended) {
            self.drop_lessons();
            self.needed_at = call.ended;
        }
        for time in [&mut self.answered_at, &mut self.throttled_at] {
            time.take_if(|time| is_ahead(*time, call.ended));
        }
        self.throttling.count(call);
        if self.advertised.observe(call) {
            self.throttling.explained();
        }
        let mut is_needed = call.was_held;
        match call.ending {
            Ending::Throttled { retry_after } => {
                let is_telling = !self.is_singled_out(call.incident, call.times_throttled);
                (self.throttling).refused(call, retry_after, is_telling, self.latency);
                self.throttled_at = later(self.throttled_at, call.ended);
                self.throttled_incident = call.incident;
                is_needed = true;
            }
            // A canary is far smaller than real work.
            _ if call.incident.is_none() => {}
            Ending::Answered | Ending::CutOff => {
                follow(&mut self.latency, call.latency());
                follow(&mut self.tokens, call.charged_tokens.into());
                follow(
                    &mut self.spending,
                    (call.input_tokens + call.output_tokens).into(),
                );
                follow(&mut self.output, call.output_tokens.into());
                self.answered_at = later(self.answered_at, call.ended);
                let was_full = self.lengths.cap().is_none();
                self.lengths.observe(call);
                if was_full && self.lengths.cap().is_some() {
                    self.throttling.explained();
                }
                self.throttling
                    .answered(call, self.queueing.is_crowded(call));
                is_needed |= self.queueing.observe(call, self.answered_at);
            }
            Ending::TimedOut => is_needed |= self.queueing.observe(call, self.answered_at),
            Ending::Failed => {}
        }
        if is_needed {
            self.needed_at = self.needed_at.max(call.ended);
        }
    }

    pub fn limits(&self, now: f64) -> Limits {
        let mut limits = Limits {
            concurrency: None,
            ramp: Some(self.throttling.ramp()),
            per_second: None,
            paused_until: 0.0,
            advertised_requests: self.advertised.requests,
            advertised_tokens: self.advertised.tokens,
            advertised_output: self.advertised.output,
            mean_output: (self.advertised.output.and(self.output)).map(|mean| rounded(mean, 2)),
            output_cap: self.lengths.cap(),
            lowered_after: self.queueing.lowered_after(),
        };
        if !self.is_stale(now) {
            let windows = [self.throttling.concurrency(), self.queueing.window()];
            limits.concurrency = windows.into_iter().flatten().min();
            limits.per_second = self
                .throttling
                .per_second(self.latency)
                .map(|pace| rounded(pace, 3));
            limits.paused_until = self.throttling.paused_until();
        }
        if limits.concurrency.is_some() || limits.per_second.is_some() {
            limits.ramp = None;
        }
        limits
    }

    /// The least seconds between a backlog's starts, on a model that takes `at_once` calls. Calls that start together
    /// end together, and live work that comes just after them waits longest. It costs up to 2% of the model's time.
    pub fn backlog_gap(&self, at_once: u32) -> Option<f64> {
        const SHARE_OF_EVEN: f64 = 0.4;
        // With fewer places, each idle one costs more.
        const FEWEST_PLACES: u32 = 8;
        // Each start then takes a turn at the database of its own.
        const SHORTEST: f64 = 0.02;
        let even = self.latency? / f64::from(at_once.max(FEWEST_PLACES));
        Some(SHARE_OF_EVEN * even).filter(|gap| *gap >= SHORTEST)
    }

    /// After an outage, or when the model's address or limits change.
    pub fn forget_limits(&mut self) {
        self.drop_lessons();
        self.advertised = Advertised::default();
    }

    /// In seconds. This and the next two follow about the last ten answers.
    pub fn mean_latency(&self) -> Option<f64> {
        self.latency
    }

    /// As charged against the limit a minute.
    pub fn mean_tokens(&self) -> Option<f64> {
        self.tokens
    }

    /// Input and output, as they count against a daily cap.
    pub fn mean_spending(&self) -> Option<f64> {
        self.spending
    }

    pub fn last_answered_at(&self) -> Option<f64> {
        self.answered_at
    }

    pub fn last_throttled_at(&self) -> Option<f64> {
        self.throttled_at
    }

    /// How often the first call after a throttled one was throttled too. It is 0 after a lone one.
    pub fn throttles_in_a_row(&self) -> u32 {
        self.throttling.in_a_row()
    }

    /// The limit on rate that was found. The pace in force is a little lower, or higher during a probe.
    pub fn learned_per_second(&self) -> Option<f64> {
        self.throttling.found_rate()
    }

    /// Whether a call began among more others than the server has since shown room for. Its timeout is then our doing.
    pub fn was_crowded(&self, number: i64, load: u32) -> bool {
        number <= self.queueing.lowered_after()
            && self.queueing.window().is_some_and(|most| load > most)
    }

    /// Whether a throttled call says more about its incident than about the model. Ask before it is observed.
    pub fn is_singled_out(&self, incident: Option<i64>, times_throttled: u32) -> bool {
        times_throttled >= 2 || incident.is_some() && incident == self.throttled_incident
    }

    fn is_stale(&self, now: f64) -> bool {
        now - self.needed_at > LESSON_LASTS || is_ahead(self.needed_at, now)
    }

    fn drop_lessons(&mut self) {
        self.throttling.forget();
        self.queueing.forget();
    }
}

/// Whether the clock has been set back since `time`. Reports are never this far out of order.
fn is_ahead(time: f64, now: f64) -> bool {
    time > now + LONGEST_PAUSE
}

fn later(time: Option<f64>, other: f64) -> Option<f64> {
    Some(time.map_or(other, |time| time.max(other)))
}

fn follow(mean: &mut Option<f64>, value: f64) {
    const WEIGHT: f64 = 0.1;
    *mean = Some(mean.map_or(value, |mean| mean + WEIGHT * (value - mean)));
}

/// To that many significant digits, so that limits seldom change.
fn rounded(value: f64, digits: i32) -> f64 {
    let scale = 10f64.powi(digits - 1 - value.max(1e-9).log10().floor() as i32);
    (value * scale).round() / scale
}
