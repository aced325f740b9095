//! Estimating a provider's rate.
//!
//! A refusal shows that its allowance is spent. So the calls that it took from one refusal to the next give its rate,
//! however deep its bucket is. A window is harder, since it takes a burst and then nothing. It has to be watched for
//! its whole length, which shows in how long it stays shut.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const LONGEST: f32 = super::LONGEST_PAUSE as f32;
/// Fewer calls than this are too few for a rate.
pub const FEW_CALLS: f32 = 6.0;
/// How far the rate may fall at a refusal. It grows with each that follows soon, up to the second share.
const FIRST_DROP: f32 = 0.03;
const DROP_GROWS: f32 = 1.65;
const MOST_DROP: f32 = 0.5;

/// Calls that the provider took, and in how many seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally(pub f32, pub f32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rate {
    taken: Tally,
    /// The rate before that. It stands in for as much of the window as `taken` does not cover.
    before: f32,
    /// Where refusals count, a tally that is full of them comes out far too low.
    floor: f32,
    drop: f32,
    /// The mean of the last long run of calls.
    proven: f32,
    /// The rest are seconds. Those over which the provider seems to count.
    window: f32,
    /// Since it last had a whole allowance to give. No window is longer.
    lead: f32,
    /// For which it has refused every call, and nearly every call.
    shut: f32,
    trouble: f32,
    /// Spent on refusals since the last long run.
    unsettled: f32,
    /// Of the last pause, those for which it may have been open.
    doubtful: f32,
    /// Short runs since the last long one.
    stumbles: u32,
}

impl Tally {
    pub fn rate(self) -> f32 {
        self.0.max(0.0) / self.1.max(0.001)
    }

    pub fn add(&mut self, other: Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }

    pub fn last(self, seconds: f32) -> Self {
        let share = (seconds / self.1.max(0.001)).clamp(0.0, 1.0);
        Self(self.0 * share, self.1 * share)
    }
}

impl Default for Rate {
    fn default() -> Self {
        Self::new(Tally::default(), 1.0, 0.0)
    }
}

impl Rate {
    /// `run` led up to the first refusal, and ended at the rate `recent`.
    pub fn new(run: Tally, recent: f32, window: f32) -> Self {
        Self {
            taken: Tally(run.0, run.0 / recent),
            before: recent,
            floor: 0.0,
            drop: MOST_DROP,
            proven: recent,
            window,
            lead: run.1,
            shut: 0.0,
            trouble: 0.0,
            unsettled: 0.0,
            doubtful: 0.0,
            stumbles: 0,
        }
    }

    /// In doubt it is on the high side, because the next refusal puts that right.
    pub fn found(&self) -> f32 {
        const PART_OF_A_CALL: f32 = 0.55;
        let seconds = self.taken.1 - self.doubtful;
        let uncovered = (self.span() - seconds).max(0.0);
        let calls = self.taken.0.max(0.0) + PART_OF_A_CALL + uncovered * self.before;
        ((calls / (seconds + uncovered)).max(self.floor)).clamp(1.0 / LONGEST, 1e6)
    }

    pub fn window(&self) -> f32 {
        self.window
    }

    pub fn proven(&self) -> f32 {
        self.proven
    }

    fn span(&self) -> f32 {
        self.window.max(FEW_CALLS / self.before)
    }

    /// A call that was counted as taken has been refused.
    pub fn refused(&mut self) {
        self.taken.0 -= 1.0;
    }

    /// A long run of calls ends in a refusal. Its pace had risen to `recent`.
    pub fn met_late(&mut self, run: Tally, recent: f32) {
        // A sliding window that goes on letting some calls in is never shut for long, but it takes long to settle.
        const WINDOWS_TO_SETTLE: f32 = 3.9;
        // After this many short runs, its window may be as long as a whole run.
        const MANY_STUMBLES: f32 = 7.7;
        const WINDOW_KEPT: f32 = 0.94;
        const FLOOR: f32 = 0.96;
        let rate = run.rate().max(0.97 * recent);
        self.add(Tally(run.0, run.0 / rate), self.found().max(rate));
        self.proven = run.rate();
        (self.floor, self.drop) = (FLOOR * self.proven, FIRST_DROP);
        let longest = run.1.min(LONGEST);
        let shown = (WINDOWS_TO_SETTLE * self.unsettled)
            .max(longest * self.stumbles as f32 / MANY_STUMBLES);
        self.window = shown.min(longest).max(WINDOW_KEPT * self.window);
        (self.unsettled, self.stumbles) = (0.0, 0);
    }

    /// A short one does.
    pub fn met_soon(&mut self, run: Tally) {
        let found = self.found();
        self.unsettled += self.shut + if run.0 < FEW_CALLS { run.1 } else { 0.0 };
        self.stumbles = self.stumbles.saturating_add(1);
        self.add(run, found);
        if self.drop <= FIRST_DROP {
            // The pace may have risen only on what a bucket had saved.
            self.before = self.before.min(self.before.midpoint(self.proven));
        }
        let from = if self.floor > 0.0 {
            self.floor.min(found)
        } else {
            found
        };
        self.floor = from * (1.0 - self.drop);
        self.drop = MOST_DROP.min(DROP_GROWS * self.drop);
    }

    fn add(&mut self, run: Tally, before: f32) {
        let is_whole = run.0 >= FEW_CALLS && run.1 >= self.window;
        if is_whole || self.taken.1 >= self.span() {
            (self.taken, self.before) = (Tally::default(), before);
        }
        self.taken.add(run);
        // A few calls that slip through, or whose refusals are still on their way, do not show a fresh allowance.
        let is_fresh = is_whole && run.1 >= 0.15 * self.lead.min(LONGEST);
        self.lead = run.1 + if is_fresh { 0.0 } else { self.lead + self.shut };
        if run.0 >= FEW_CALLS / 2.0 {
            self.trouble = 0.0;
        }
        (self.shut, self.doubtful) = (0.0, 0.0);
    }

    /// The first call after a pause is refused too.
    pub fn still_shut(&mut self, run: Tally) {
        self.taken.add(run);
        self.shut += run.1;
        self.trouble += run.1;
    }

    /// How many calls' time it has refused for, if it does for `wait` more.
    pub fn calls_shut_out(&self, wait: f32) -> f32 {
        (self.shut + wait) * self.found()
    }

    /// Returns the seconds to pause for after a refusal. The provider's word is that it `opens` within that span.
    pub fn pause(&mut self, opens: Range<f32>) -> f32 {
        // Pauses double until they are this share of the time counted, which is the most that one can waste.
        const LONGEST_SHARE: f32 = 0.3;
        // A window that stays shut for a second may well be this many long.
        const WINDOW_TO_SHUT: f32 = 6.8;
        // A pause of one call's time would come back just as the next is due, and often just before.
        const SLOTS: f32 = 1.55;
        // One that names the very moment needs far less backing off from.
        const IF_EXACT: f32 = 0.3;
        let wait = opens.start;
        let (slot, shut) = (1.0 / self.found(), self.shut + wait);
        let counted = self.taken.1.max(self.window).max(self.trouble);
        let mut backoff = self.trouble.min(LONGEST_SHARE * counted);
        if wait > 0.0 && opens.is_empty() {
            backoff *= IF_EXACT;
        }
        let least = (SLOTS * slot).min(1.0 + self.trouble);
        let pause = least.max(backoff).max(wait).min(LONGEST);
        // No bucket refuses for that long.
        if self.calls_shut_out(wait) > 1.9 {
            let shown = (WINDOW_TO_SHUT * shut).min(self.lead + shut).min(LONGEST);
            self.window = self.window.max(shown);
            let open = (1.0 - shut / self.span()).max(0.0);
            self.floor = self.floor.min(open * self.before.min(self.proven));
        }
        self.doubtful = 0.0;
        // Beyond that it is an outage, and says nothing of the rate.
        if self.shut < LONGEST {
            self.taken.1 += pause;
            if self.shut == 0.0 {
                self.doubtful = pause.min(slot);
            } else if pause > slot {
                self.doubtful = pause - wait.midpoint(pause.min(opens.end));
            }
        }
        self.shut += pause;
        self.trouble += pause;
        pause
    }
}
