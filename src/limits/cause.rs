//! Telling a limit on rate from a limit on calls at once.
//!
//! A limit on calls at once refuses every call above one load, and none below it. A limit on rate takes no notice of load.

use serde::{Deserialize, Serialize};

use super::{Observation, at_once::AtOnce};

/// The evidence stays within these, so that a few refusals can overturn it.
const SURE_OF_AT_ONCE: f32 = -1.5;
const SURE_OF_RATE: f32 = 2.5;
/// Where it starts if the first refusal gives no sign of a rate.
const UNSURE: f32 = -0.5;
/// What one refusal weighs.
const STRONG: f32 = 1.5;
const WEAK: f32 = 0.25;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    /// Above zero for a limit on rate.
    evidence: Option<f32>,
    /// A load near the top of those at which calls were taken.
    high: f32,
    /// That of the last refusal.
    load: u32,
}

/// A refusal that is news, with those that set out beside it.
pub struct Refusal {
    pub load: u32,
    /// By how many calls the provider's count may differ from ours.
    pub doubt: f32,
    /// Starts since the last was known.
    pub since: u32,
    /// No call was taken since then.
    pub follows: bool,
    /// Refusals since then.
    pub together: u32,
    pub retry_after: Option<f64>,
}

impl Cause {
    pub fn is_known(&self) -> bool {
        self.evidence.is_some()
    }

    pub fn is_rate(&self) -> bool {
        self.evidence > Some(0.0)
    }

    pub fn answered(&mut self, call: &Observation) {
        let load = call.load as f32;
        let weight = if load > self.high { 0.25 } else { 0.006 };
        // Calls of one round have much the same load, so many at once count for less each.
        self.high += weight * (load - self.high) / (self.high / 30.0).max(1.0);
    }

    pub fn keep_below(&mut self, load: u32) {
        self.high = self.high.min(load as f32 - 1.0);
    }

    pub fn first(&mut self, load: u32, suggests_rate: bool) {
        self.evidence = Some(if suggests_rate { STRONG } else { UNSURE });
        (self.high, self.load) = (self.high.max(load as f32 - 1.0), load);
    }

    pub fn refused(&mut self, refusal: &Refusal, at_once: Option<&AtOnce>) {
        let (load, doubt) = (refusal.load as f32, refusal.doubt);
        let has_passed = load <= 1.0 || load + doubt < self.high + 0.5;
        let is_top = load > self.high + 0.5 && self.load.abs_diff(refusal.load) as f32 <= doubt;
        let mut weight = match at_once.map(|it| it.found() as f32) {
            // The refusals of one fall are one sign.
            Some(_) if at_once.is_some_and(AtOnce::is_falling) => 0.0,
            // It was refused within the limit.
            Some(found) if load <= found => {
                let is_flood = refusal.together as f32 > 3.0 * (1.0 + doubt);
                // The first calls start together, so the first refusal's load may have counted another refused one.
                let was_one_off = self.evidence == Some(UNSURE) && load == found && load < 8.0;
                if is_flood || !was_one_off && (has_passed || doubt < 1.0) {
                    STRONG
                } else {
                    WEAK
                }
            }
            Some(found) if load <= found + 1.0 + doubt => -1.0,
            None if has_passed => 1.0,
            // Until half the calls in flight are new, any refusal has about the same load.
            None if is_top && !refusal.follows => {
                if 2 * refusal.since >= refusal.load {
                    -1.0
                } else {
                    -0.3
                }
            }
            _ => 0.0,
        };
        // Only a limit on rate knows to the millisecond when it will have room.
        if refusal.retry_after.is_some_and(|wait| wait.fract() > 0.0) {
            weight += 0.5;
        }
        self.evidence =
            (self.evidence).map(|it| (it + weight).clamp(SURE_OF_AT_ONCE, SURE_OF_RATE));
        self.load = refusal.load;
    }
}
