//! How many pods a queue should have, from its depth over time. No I/O and no clock of its own.

mod budget;
mod ceiling;
mod floor;
#[cfg(test)]
mod tests;

use std::{collections::VecDeque, fmt, time::Duration};

pub use budget::{Wish, share};
pub use ceiling::{Capacity, Ceiling};
use floor::Floor;

use crate::api::{Scaling, TriageQueueSpec};

/// Samples this far apart, beyond their interval, say nothing of the time between them.
const BLIND_AFTER: Duration = Duration::from_secs(10);

/// One look at a queue.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Incidents that wait, due or not. None while the queue is paused.
    pub waiting: u64,
    /// Those that could start now.
    pub due: u64,
    pub in_flight: u32,
    /// No pod could start anything: the queue is stopped, or the provider only refuses.
    pub stalled: bool,
    /// What the model allows, if anything is known of it.
    pub capacity: Option<Capacity>,
}

impl Load {
    /// Per-worker queue depth. With no pods it is the depth that the first would face.
    pub fn pwqd(&self, replicas: u32) -> f64 {
        self.due as f64 / f64::from(replicas.max(1))
    }

    /// Whether the depth calls for more pods.
    pub fn presses(&self, replicas: u32, scaling: &Scaling) -> bool {
        !self.stalled && self.pwqd(replicas) > scaling.threshold
    }
}

/// A change in the number of pods, such as `PWQD 37 > 2 for 3 samples: 4 → 8`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub from: u32,
    pub to: u32,
    pub reason: String,
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} → {}", self.reason, self.from, self.to)
    }
}

/// What the rules remember of one queue. The caller owns the number of pods.
#[derive(Debug, Default)]
pub struct Scaler {
    sampled_at: Option<Duration>,
    /// The latest depths, oldest first.
    depths: VecDeque<u64>,
    floor: Floor,
    /// When the calm began, and with how many pods.
    calm: Option<(Duration, u32)>,
}

impl Scaler {
    /// Takes a sample made at `now`, measured from any fixed start, and says whether `replicas` should change.
    /// One sample counts in each `sampleInterval`, however often this is called. With no fresh sample, do not call it.
    pub fn step(
        &mut self,
        now: Duration,
        replicas: u32,
        spec: &TriageQueueSpec,
        load: &Load,
    ) -> Option<Decision> {
        let scaling = &spec.scaling;
        let followed = self
            .is_due(now, scaling)
            .then(|| self.follow(now, replicas, spec, load));
        let least = scaling
            .min_replicas
            .max(u32::from(load.waiting > 0 || load.in_flight > 0));
        let (to, reason) = if replicas > scaling.max_replicas {
            (
                scaling.max_replicas,
                format!("maxReplicas is {}", scaling.max_replicas),
            )
        } else if replicas < scaling.min_replicas {
            (least, format!("minReplicas is {least}"))
        } else if replicas < least {
            (
                least,
                format!(
                    "{} waiting and {} in flight with no pod",
                    load.waiting, load.in_flight
                ),
            )
        } else {
            followed.flatten()?
        };
        let to = to.max(least);
        (to != replicas).then_some(Decision {
            from: replicas,
            to,
            reason,
        })
    }

    /// Counts the sample, and gives the pods that depth alone asks for.
    fn follow(
        &mut self,
        now: Duration,
        replicas: u32,
        spec: &TriageQueueSpec,
        load: &Load,
    ) -> Option<(u32, String)> {
        let (scaling, slots) = (&spec.scaling, spec.worker.slots);
        self.record(now, scaling, load);
        let ceiling = Ceiling::of(spec, load.capacity).pods;
        let (pwqd, threshold) = (brief(load.pwqd(replicas)), scaling.threshold);
        let pressed = load.presses(replicas, scaling);
        if pressed && replicas <= ceiling {
            self.calm = None;
            let streak = self.streak(replicas, scaling)?;
            let fill = (load.due + u64::from(load.in_flight)).div_ceil(slots.into());
            let doubled = u32::try_from(fill).unwrap_or(u32::MAX).min(replicas * 2);
            return Some((
                doubled.clamp(replicas, ceiling),
                format!("PWQD {pwqd} > {threshold} for {streak}"),
            ));
        }

        self.calm.take_if(|(_, peak)| *peak < replicas);
        let (decayed, calm_for) = decay(now, *self.calm.get_or_insert((now, replicas)), scaling)?;
        let floor = if pressed {
            ceiling
        } else {
            self.floor.pods(replicas, slots).min(ceiling)
        };
        let cause = if load.stalled {
            "Nothing could start".into()
        } else if pressed {
            format!("Above the ceiling of {ceiling}")
        } else {
            format!("PWQD {pwqd} ≤ {threshold}")
        };
        let (seconds, busy) = (calm_for.as_secs(), brief(self.floor.mean()));
        Some((
            decayed.max(floor).min(replicas),
            format!("{cause} for {seconds}s, {busy} slots busy on average"),
        ))
    }

    /// Whether a sample made at `now` would be the first of its interval.
    pub fn is_due(&self, now: Duration, scaling: &Scaling) -> bool {
        let interval = scaling.sample_interval.0;
        self.sampled_at
            .is_none_or(|last| now >= next_sample(last, interval))
    }

    fn record(&mut self, now: Duration, scaling: &Scaling, load: &Load) {
        let blind = |last| now > last + scaling.sample_interval.0 + BLIND_AFTER;
        if self.sampled_at.is_some_and(blind) {
            *self = Self::default();
        }
        self.sampled_at = Some(now);
        self.floor.record(now, load.in_flight, scaling.half_life.0);
        self.depths
            .push_back(if load.stalled { 0 } else { load.due });
        let surplus = self
            .depths
            .len()
            .saturating_sub(scaling.consecutive_samples as usize);
        self.depths.drain(..surplus);
    }

    /// Depths are held against the pods of now, so a flood doubles them on every sample and a ripple only once.
    fn streak(&self, replicas: u32, scaling: &Scaling) -> Option<String> {
        let above = |depth: &&u64| **depth as f64 > scaling.threshold * f64::from(replicas);
        match self.depths.iter().filter(above).count() {
            count if count < scaling.consecutive_samples as usize => None,
            1 => Some("1 sample".into()),
            count => Some(format!("{count} samples")),
        }
    }
}

/// The start of the interval after the one that holds `now`. Queues with the same interval share their samples.
pub fn next_sample(now: Duration, interval: Duration) -> Duration {
    let interval = interval.as_nanos().max(1);
    Duration::from_nanos_u128((now.as_nanos() / interval + 1) * interval)
}

/// The pods left by halving, and how long it has been calm. Nothing during the hold.
fn decay(
    now: Duration,
    (since, peak): (Duration, u32),
    scaling: &Scaling,
) -> Option<(u32, Duration)> {
    let calm_for = now.saturating_sub(since);
    let halvings = calm_for
        .checked_sub(scaling.hold.0)?
        .div_duration_f64(scaling.half_life.0);
    Some((
        (f64::from(peak) * 0.5_f64.powf(halvings)).round() as u32,
        calm_for,
    ))
}

/// A number with at most one decimal.
pub fn brief(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}
