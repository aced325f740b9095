//! The real scaler, and three rules that it is measured against.

use std::{collections::VecDeque, time::Duration};

use rand::{Rng, RngExt};

use crate::{
    api::TriageQueueSpec,
    scaler::{Load, Scaler, next_sample},
};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::Display, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    #[strum(to_string = "double/halve")]
    DoubleHalve,
    #[strum(to_string = "AIMD")]
    Aimd,
    #[strum(to_string = "HPA")]
    Hpa,
    #[strum(to_string = "PWQD")]
    Pwqd,
}

/// From the time, the pods and the load to the pods wanted.
type Decide<'a> = Box<dyn FnMut(Duration, u32, &Load) -> u32 + 'a>;

impl Rule {
    pub fn start<'a>(self, spec: &'a TriageQueueSpec, rng: &mut impl Rng) -> Decide<'a> {
        let interval = spec.scaling.sample_interval.0;
        match self {
            Self::DoubleHalve => every(interval, Duration::ZERO, spec, double_halve),
            Self::Aimd => every(interval, Duration::ZERO, spec, aimd()),
            Self::Hpa => {
                let phase = Duration::from_secs(rng.random_range(0..HPA_SYNC.as_secs()));
                every(HPA_SYNC, phase, spec, hpa(spec.worker.slots))
            }
            Self::Pwqd => {
                let mut scaler = Scaler::default();
                Box::new(move |now, pods, load| {
                    scaler
                        .step(now, pods, spec, load)
                        .map_or(pods, |decision| decision.to)
                })
            }
        }
    }
}

/// Consults a rival once in each interval, and keeps it within the queue's replicas.
fn every<'a>(
    interval: Duration,
    phase: Duration,
    spec: &'a TriageQueueSpec,
    mut rival: impl FnMut(u32, &Load) -> u32 + 'a,
) -> Decide<'a> {
    let mut next = Duration::ZERO;
    Box::new(move |now, pods, load| {
        if now + phase < next {
            return pods;
        }
        next = next_sample(now + phase, interval);
        let least = spec
            .scaling
            .min_replicas
            .max(u32::from(load.due > 0 || load.in_flight > 0));
        rival(pods, load).clamp(least, spec.scaling.max_replicas)
    })
}

const CROWDED: f64 = 4.0;
const SLACK: f64 = 1.0;

fn double_halve(pods: u32, load: &Load) -> u32 {
    match load.pwqd(pods) {
        pwqd if pwqd > CROWDED => pods * 2,
        pwqd if pwqd < SLACK => pods / 2,
        _ => pods,
    }
}

/// Doubles up to half the size at which it last had slack, then moves by one.
fn aimd() -> impl FnMut(u32, &Load) -> u32 {
    let mut doubles_below = 8;
    move |pods, load| match load.pwqd(pods) {
        pwqd if pwqd > CROWDED && pods < doubles_below => pods * 2,
        pwqd if pwqd > CROWDED => pods + 1,
        pwqd if pwqd < SLACK => {
            doubles_below = (pods / 2).max(2);
            pods.saturating_sub(1)
        }
        _ => pods,
    }
}

const HPA_SYNC: Duration = Duration::from_secs(15);
/// Five minutes of syncs.
const HPA_STABILISATION: usize = 20;
const HPA_TOLERANCE: f64 = 0.1;

/// The HorizontalPodAutoscaler's documented defaults, on (waiting + in flight) ÷ slots.
fn hpa(slots: u32) -> impl FnMut(u32, &Load) -> u32 {
    let mut wishes = VecDeque::new();
    move |pods, load| {
        let exact = (load.due as f64 + f64::from(load.in_flight)) / f64::from(slots);
        let close_enough = (exact - f64::from(pods)).abs() <= HPA_TOLERANCE * f64::from(pods);
        let wish = if close_enough {
            pods
        } else {
            exact.ceil() as u32
        };
        wishes.truncate(HPA_STABILISATION - 1);
        wishes.push_front(wish);
        if wish > pods {
            wish.min((pods * 2).max(pods + 4))
        } else {
            wishes.iter().copied().fold(wish, u32::max).min(pods)
        }
    }
}
