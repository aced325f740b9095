//! A learned limit on calls at once.

use serde::{Deserialize, Serialize};

use super::probing::Probing;

/// Answers before one more call is tried, for each refusal that a try costs: at first, and at most.
const RESTS: [f32; 5] = [10.0, 20.0, 40.0, 80.0, 150.0];
/// From then on, the calls that are added double with this many answers: before the limit has held, and after.
const DOUBLING: [f32; 2] = [3.6, 12.0];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AtOnce {
    found: u32,
    probing: Probing,
    answers: u32,
    /// It had settled, and then a call was refused within it.
    has_fallen: bool,
}

impl AtOnce {
    /// After a call was refused at `load`.
    pub fn new(load: u32) -> Self {
        Self {
            found: load.saturating_sub(1),
            ..Self::default()
        }
    }

    pub fn found(&self) -> u32 {
        self.found.max(1)
    }

    pub fn keep_below(&mut self, load: u32) {
        self.found = self.found.min(load.saturating_sub(1));
    }

    /// A lowered limit refuses each new call until enough of the old ones have ended.
    pub fn is_falling(&self) -> bool {
        self.has_fallen && self.answers < (self.found() / 2).min(4)
    }

    /// Calls were refused at `load`, which may be off by `doubt`: `together` now, and `refusals` the last time.
    pub fn met(&mut self, load: u32, doubt: f32, together: u32, refusals: u32) {
        let before = self.found();
        // Those of a fall are not what a try costs.
        if !self.is_falling() {
            self.probing.spend(refusals);
            self.has_fallen = load <= before && self.probing.is_settled();
        }
        self.answers = 0;
        if load <= before {
            self.found = load.saturating_sub(1.max(together / 2));
            return;
        }
        self.found = before.max(load.saturating_sub(1 + doubt as u32));
        match self.found > before + before / 16 {
            true => self.probing.moved(2),
            false => self.probing.held(),
        }
    }

    /// Answers since a try became due. They are negative until it is.
    fn overdue(&self) -> f32 {
        self.answers as f32 - self.probing.rest(&RESTS)
    }

    pub fn allowed(&self) -> u32 {
        let overdue = self.overdue();
        if overdue < 0.0 {
            return self.found();
        }
        let doubling = DOUBLING[usize::from(self.probing.has_held())] * self.probing.cost();
        (self.found()).saturating_add((overdue / doubling).exp2().min(1.0 + overdue) as u32)
    }

    /// Around a try, starts are spaced. A shallow bucket would refuse two together, or a leap in pace, and pass for a
    /// limit on calls at once.
    pub fn per_second(&self, latency: f64) -> Option<f64> {
        let calls = (f64::from(self.allowed()) - 0.8).max(self.found().into());
        (self.overdue() > -3.0).then(|| 1.2 * calls / latency)
    }

    pub fn answered(&mut self, load: u32) {
        self.answers += u32::from(load >= self.allowed() / 2);
    }

    pub fn is_outgrown(&self) -> bool {
        self.allowed() > self.found().saturating_add(1).saturating_mul(4)
    }
}
