//! The learner of limits against seeded providers, on a simulated clock.

mod families;
mod provider;
#[cfg(test)]
mod tests;
mod workers;

use std::ops::Range;

pub use families::{Family, Hint, Limit, Setting};

use crate::limits::{Ending, Learner, Limits};

/// The target is judged on the first two. Tune the learner on the first, or on seeds outside all three, so that the
/// others show how it fares with providers that it has not met.
pub const TUNING_SEEDS: Range<u64> = 0..700;
pub const HELD_OUT_SEEDS: Range<u64> = 700..1000;
pub const FURTHER_SEEDS: Range<u64> = 20_000..21_000;

/// A run is scored with and without this share of it, and the lower figure counts. So a full bucket does not flatter
/// it, and a slow start is not excused.
const START: f64 = 0.1;

/// A call, as it reached the provider.
pub struct Call {
    pub at: f64,
    pub ending: Ending,
    pub limits: Limits,
    cost: f64,
    work: f64,
}

pub struct Run {
    pub setting: Setting,
    pub calls: Vec<Call>,
    pub learner: Learner,
    neighbours: Vec<f64>,
}

/// Percentages: of what the provider allowed, and of all calls from the very first. A timeout counts as a refusal.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    pub used: f64,
    pub refused: f64,
}

impl Score {
    pub fn is_good(self) -> bool {
        self.used >= 93.0 && self.refused <= 2.0
    }

    pub fn is_bad(self) -> bool {
        self.used < 85.0 || self.refused > 5.0
    }
}

impl Run {
    pub fn of(setting: &Setting, seed: u64) -> Self {
        workers::Workers::run(setting, seed)
    }

    pub fn seeded(seed: u64) -> Self {
        Self::of(&Setting::seeded(seed), seed)
    }

    pub fn score(&self) -> Score {
        let refused = (self.calls.iter()).filter(|call| call.ending != Ending::Answered);
        let length = self.setting.length;
        Score {
            used: self
                .used(0.0..length)
                .min(self.used(START * length..length)),
            refused: 100.0 * refused.count() as f64 / self.calls.len() as f64,
        }
    }

    /// The percentage that was used in that time, of what the provider allowed and the neighbour left.
    pub fn used(&self, time: Range<f64>) -> f64 {
        const STEPS: u32 = 900;
        let step = (time.end - time.start) / f64::from(STEPS);
        let at = |n| time.start + step * (f64::from(n) + 0.5);
        let allowed = (0..STEPS).map(|n| match self.setting.limit_at(at(n)) {
            Limit::Rate(rule) => step * rule.per_second(),
            Limit::AtOnce(most) | Limit::Room(most) => step * f64::from(most),
        });
        let neighbours = self.neighbours.iter().filter(|at| time.contains(at));
        let answered = (self.calls.iter())
            .filter(|call| call.ending == Ending::Answered && time.contains(&call.at));
        let taken = answered.map(|call| match self.setting.limit {
            Limit::Rate(_) => call.cost,
            // No client can fill a place again before it hears that the place is free.
            Limit::AtOnce(_) => call.work + self.setting.round_trip,
            Limit::Room(_) => call.work,
        });
        100.0 * taken.sum::<f64>() / (allowed.sum::<f64>() - neighbours.count() as f64)
    }
}
