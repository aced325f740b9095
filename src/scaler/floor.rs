//! The fewest pods that recent work needs. A queue that keeps up has no depth, so depth alone would saw up and down.

use std::{collections::VecDeque, time::Duration};

const LONGEST_MEMORY: Duration = Duration::from_secs(180);
const TARGET_USE: f64 = 0.8;

#[derive(Debug, Default)]
pub struct Floor {
    /// Busy slots at each recent sample.
    busy: VecDeque<(Duration, u32)>,
    total: u64,
}

impl Floor {
    /// Remembers three half-lives, so that quick settings make the whole rule quick.
    pub fn record(&mut self, now: Duration, busy: u32, half_life: Duration) {
        let memory = LONGEST_MEMORY.min(half_life * 3);
        while let Some((_, old)) = self.busy.pop_front_if(|(at, _)| *at + memory <= now) {
            self.total -= u64::from(old);
        }
        self.busy.push_back((now, busy));
        self.total += u64::from(busy);
    }

    pub fn mean(&self) -> f64 {
        self.total as f64 / self.busy.len().max(1) as f64
    }

    pub fn pods(&self, replicas: u32, slots: u32) -> u32 {
        let mean = self.mean();
        // Random arrivals vary by the root of their mean, so a small pool needs more than a fifth to spare.
        let needed = (mean / TARGET_USE).max(mean + 2.0 * mean.sqrt());
        let pods = (needed / f64::from(slots)).ceil() as u32;
        let worth_a_step = replicas.saturating_sub(pods) * 10 > replicas;
        if worth_a_step { pods } else { replicas }
    }
}
