//! A learned limit on rate.
//!
//! After a refusal the pace soon returns to just under the rate that last held, creeps past it, and then rises ever faster.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{
    LONGEST_PAUSE,
    probing::Probing,
    rate::{FEW_CALLS, Rate, Tally},
};

/// Calls in a rest for each refusal that meeting the limit costs: at first, and at most.
const RESTS: [f32; 6] = [16.0, 26.0, 42.0, 68.0, 108.0, 110.0];
/// In calls, unless the window or the next is longer.
const LONGEST_REST: f32 = 350.0;
/// In seconds. A high pace would otherwise run far ahead before a refusal is heard of.
const SHORTEST_REST: f32 = 1.15;
/// A rate that was found from fewer calls than this may be far too low. A rest then lasts that many seconds, or two calls.
const GUESSED: (f32, f32) = (10.0, 10.0);
/// A rest also lasts this share of the provider's window.
const REST_OF_WINDOW: f32 = 0.7;
/// The pace rises in a rest from this far under the rate to this far over it.
const MARGIN: f32 = 0.011;
/// A run of calls is long from these shares of a rest and of a window on.
const LONG: [f32; 2] = [0.4, 0.3];
/// The pace is back at this share of the rate that held, after that share of a rest.
const REGAINED: f32 = 0.98;
const REGAINED_AFTER: f32 = 0.3;
/// Long runs whose rates differ by less have met the same limit.
const SAME_PLACE: f32 = 0.12;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pace {
    rate: Rate,
    probing: Probing,
    strays: Strays,
    /// Since the limit was last met. Those of a probe count for less, or it would speed itself up without bound.
    calls: f32,
    /// The rate that last held. The refusals that end a run push the rate that is found well below it.
    held: f32,
    /// The calls that the rate was found from.
    seen: f32,
}

/// Some providers refuse a share of calls at any pace. Giving way to each of those would bring the pace to nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Strays {
    /// Lone refusals since the last sign of a real limit, and the highest rate among them.
    lone: u32,
    top: f32,
    was_close: bool,
    are_likely: bool,
    were_likely: bool,
}

impl Pace {
    /// See [`Rate::new`].
    pub fn new(run: Tally, recent: f32, window: f32) -> Self {
        Self {
            rate: Rate::new(run, recent, window),
            // Not even the longest window or the deepest bucket would have taken that run at a lower rate.
            held: run.0 / (LONGEST_PAUSE as f32 + run.1),
            seen: run.0,
            ..Self::default()
        }
    }

    pub fn rate(&mut self) -> &mut Rate {
        &mut self.rate
    }

    /// While the limit is not met, it is at least nearly the pace.
    pub fn found(&self) -> f32 {
        self.rate.found().max(0.8 * self.allowed())
    }

    pub fn allowed(&self) -> f32 {
        self.after(self.calls)
    }

    fn after(&self, calls: f32) -> f32 {
        let rests = (calls / self.rest()).clamp(0.0, 100.0);
        let found = self.rate.found();
        let lost = (REGAINED * self.held / found - 1.0).clamp(0.0, 9.0);
        let back = lost * (rests / REGAINED_AFTER).min(1.0);
        let probe = 0.06 * (rests - 1.0).max(0.0).powi(3);
        found * (1.0 + back + MARGIN * (2.0 * rests - 1.0) + probe)
    }

    fn rest(&self) -> f32 {
        let found = self.rate.found();
        let longest = match self.seen > GUESSED.0 {
            true => LONGEST_REST,
            false => (GUESSED.1 * found).clamp(2.0, LONGEST_REST),
        };
        let rest = match self.strays.are_likely {
            true => FEW_CALLS - 1.0,
            false => (self.probing.rest(&RESTS).min(longest))
                .max(REST_OF_WINDOW * self.rate.window() * found),
        };
        rest.max(SHORTEST_REST * found)
    }

    pub fn started(&mut self, calls: f32) {
        self.calls += calls * (self.rate.found() / self.allowed()).min(1.0);
    }

    /// The limit is met after a `run` of calls. `unpaced` is their last rate, if the pace was not what set it.
    pub fn met(&mut self, run: Tally, unpaced: Option<f32>, refusals: u32) {
        // The calls that a bucket is taken to remember.
        const REMEMBERED: f32 = 17.0;
        // A bucket that has saved up lets the pace run further past its rate than this.
        const MOST_ABOVE_MEAN: f32 = 1.06;
        // A limit that is met again after this many calls has fallen.
        const TELLING_RUN: f32 = 4.0;
        let (found, window) = (self.rate.found(), self.rate.window());
        self.probing.spend(refusals);
        self.seen += run.0;
        if run.0 >= LONG[0] * self.rest() && run.1 >= LONG[1] * window {
            let paced = self.after(self.calls - (window * found).max(REMEMBERED) / 2.0);
            match (run.rate() / self.rate.proven() - 1.0).abs() > SAME_PLACE {
                true => self.probing.moved(3),
                false => self.probing.held(),
            }
            self.rate.met_late(run, unpaced.unwrap_or(paced));
            let mean = self.rate.proven();
            self.held = match self.probing.has_held() {
                true => paced.min(MOST_ABOVE_MEAN * mean).max(mean),
                false => 0.0,
            };
        } else {
            if run.0 >= TELLING_RUN {
                self.held = self.held.min(found);
            }
            self.rate.met_soon(run);
        }
        self.strays.met(run, found);
        self.calls = 0.0;
    }

    /// See [`Rate::pause`].
    pub fn pause(&mut self, opens: Range<f32>) -> f32 {
        // Chance alone seldom refuses that many in a row.
        const REAL: f32 = 9.0;
        if self.rate.calls_shut_out(opens.start) > REAL {
            self.strays = Strays::default();
        }
        self.rate.pause(opens)
    }
}

impl Strays {
    fn met(&mut self, run: Tally, found: f32) {
        const CLEAN_RUN: f32 = 200.0;
        // The first few may still be the way down from a rate that was too high.
        const SETTLING: u32 = 3;
        const TELLING: u32 = 8;
        const FALLEN_TO: f32 = 0.55;
        let is_close = run.0 < FEW_CALLS / 2.0;
        let suggests_limit = is_close && self.was_close || run.0 > CLEAN_RUN;
        if suggests_limit && self.were_likely && run.0 < 3.0 * CLEAN_RUN {
            // Chance makes clusters and clean runs too. Starting afresh at each would bring the pace down step by step.
            self.top *= 0.9;
        } else if suggests_limit || self.top == 0.0 {
            (self.lone, self.top, self.were_likely) = (0, found, false);
        } else if !is_close {
            self.lone += 1;
            self.top = match self.lone {
                ..=SETTLING => found,
                _ => self.top.max(found.min(run.rate())),
            };
        }
        // A limit that has really halved looks the same at first, but the rate never comes back.
        if self.are_likely {
            self.top *= 0.99;
        }
        self.was_close = is_close;
        self.are_likely = self.lone >= TELLING && found < FALLEN_TO * self.top;
        self.were_likely |= self.are_likely;
    }
}
