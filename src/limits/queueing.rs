//! Learning the room of a server that queues calls and never throttles.
//!
//! Slow calls alone prove nothing. The window is lowered only when calls near their timeout, and take longer the more
//! there are in flight.

use serde::{Deserialize, Serialize};

use super::{Ending, Observation};

/// Shares of the timeout. The window grows below the first, and is lowered above the second.
const AT_EASE: f64 = 0.45;
const STRAINED: f64 = 0.6;
/// So many timeouts among answers call for fewer calls, whether or not the cause shows yet.
const MOST_TIMEOUTS: f64 = 0.75;
/// So do these, if they go on. Under a load that never changes, the cause cannot show.
const MOST_LASTING_TIMEOUTS: f64 = 0.15;
const LOWERED_TO: f64 = 0.55;
/// In a smaller window, loads differ too little for a regression.
const SMALL_WINDOW: f64 = 5.0;
const WEIGHT: f64 = 0.15;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queueing {
    window: Option<f64>,
    lowered_after: i64,
    /// The mean latency, as a share of the timeout.
    strain: f32,
    /// The share of calls that time out: of the last few, and of about the last hundred.
    timeouts: f32,
    lasting_timeouts: f32,
    fit: Fit,
}

/// A running regression of the logarithm of latency, `y`, on that of load, `x`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Fit {
    calls: u32,
    x: f32,
    y: f32,
    xx: f32,
    yy: f32,
    xy: f32,
}

impl Queueing {
    pub fn window(&self) -> Option<u32> {
        self.window.map(|window| window as u32)
    }

    pub fn lowered_after(&self) -> i64 {
        self.lowered_after
    }

    pub fn forget(&mut self) {
        (self.window, self.lasting_timeouts) = (None, 0.0);
    }

    /// Whether calls take a good part of their timeout, and longer the more there are.
    pub fn is_crowded(&self, call: &Observation) -> bool {
        call.latency() > 0.1 * call.timeout && self.fit.follows_load(false)
    }

    /// For a call that was answered or timed out. Returns whether the window was lowered.
    pub fn observe(&mut self, call: &Observation, answered_at: Option<f64>) -> bool {
        let load = f64::from(call.load.max(1));
        self.fit.add(load, call.latency());
        if call.number <= self.lowered_after || call.timeout <= 0.0 {
            return false;
        }
        let timed_out = call.ending == Ending::TimedOut;
        let own_strain = call.latency() / call.timeout;
        let strain = mix(&mut self.strain, own_strain, WEIGHT);
        // Calls that begin together time out together, so a run of timeouts counts by its share of a round.
        let weight = WEIGHT.min(4.0 / f64::from(self.fit.x.exp()));
        let timeouts = mix(&mut self.timeouts, f64::from(timed_out), weight);
        let lasting = mix(
            &mut self.lasting_timeouts,
            f64::from(timed_out),
            weight / 15.0,
        );
        // In a queue, the calls that began after this one are still there. They will take that much longer.
        let coming = own_strain * (call.starts - call.number) as f64 / load;
        if self.window.is_none()
            && own_strain > STRAINED / 2.0
            && coming > STRAINED
            && self.is_crowded(call)
        {
            self.lower(load * AT_EASE / own_strain, call);
            return true;
        }
        if self.window.is_none() && strain.max(own_strain) <= STRAINED {
            return false;
        }
        let follows = self.fit.follows_load(self.window.is_some())
            || self.window.is_some_and(|window| window < SMALL_WINDOW);
        // A server that is only crowded goes on answering older calls.
        let is_alive = answered_at.is_some_and(|at| at > call.ended - call.timeout / 4.0);
        let are_too_many =
            timeouts > MOST_TIMEOUTS || self.window.is_none() && lasting > MOST_LASTING_TIMEOUTS;
        // With no window yet the load may be rising fast, and the mean lags too far behind.
        if follows && (strain > STRAINED || self.window.is_none())
            || are_too_many && is_alive && call.load > 1
        {
            self.lower(LOWERED_TO * load.min(self.window.unwrap_or(load)), call);
            return true;
        }
        if let Some(window) = &mut self.window
            && !timed_out
            && load >= window.floor() - 1.0
            && (strain < AT_EASE || !follows)
        {
            // Up to half a call more for each round of calls, and far more while they are quick.
            *window += match strain < AT_EASE / 2.0 {
                true => 0.25,
                false => (0.5 / *window).min(0.05),
            };
        }
        false
    }

    fn lower(&mut self, window: f64, call: &Observation) {
        self.window = Some(window.max(1.0));
        self.lowered_after = call.starts.max(call.number);
        (self.strain, self.timeouts) = (AT_EASE as f32, 0.0);
    }
}

fn mix(mean: &mut f32, value: f64, weight: f64) -> f64 {
    *mean += (weight * (value - f64::from(*mean))) as f32;
    f64::from(*mean)
}

impl Fit {
    fn add(&mut self, load: f64, latency: f64) {
        // Several rounds of calls. Within one, the longer calls began earlier, so any drift in load looks like their cause.
        let remembered = (3.0 * self.x.exp()).max(200.0) as u32;
        self.calls = remembered.min(self.calls + 1);
        let weight = 1.0 / self.calls as f32;
        let (x, y) = (load.ln() as f32 - self.x, latency.ln() as f32 - self.y);
        self.x += weight * x;
        self.y += weight * y;
        self.xx = (1.0 - weight) * (self.xx + weight * x * x);
        self.yy = (1.0 - weight) * (self.yy + weight * y * y);
        self.xy = (1.0 - weight) * (self.xy + weight * x * y);
    }

    fn follows_load(&self, is_known_to_queue: bool) -> bool {
        // Standard errors. It is asked after every call, so chance must very seldom reach it.
        const TELLING: f32 = 3.0;
        const FEWEST_CALLS: u32 = 8;
        // A full queue gives 1, and less where calls are cut off at their timeout.
        const LEAST_SLOPE: f32 = 0.2;
        // Of the spread in latency. Calls are not independent, so on a healthy provider a load that rises and falls
        // can pass the test of standard errors.
        let least_share = if is_known_to_queue { 0.0 } else { 0.2 };
        let (explained, spread) = (self.xy.powi(2), self.xx * self.yy);
        self.calls >= FEWEST_CALLS
            && self.xy > LEAST_SLOPE * self.xx
            && explained > least_share * spread
            && explained * (self.calls - 2) as f32 > TELLING.powi(2) * (spread - explained)
    }
}
