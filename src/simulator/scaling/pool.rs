//! A pool of worker pods, played second by second under one rule.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
    iter,
    time::Duration,
};

use rand::{SeedableRng, rngs::StdRng};
use rand_distr::{Distribution, LogNormal};

use super::rivals::Rule;
use crate::{
    api::TriageQueueSpec,
    scaler::{Capacity, Load},
};

/// The spread of the logarithm of call times: p90 is 27% above the median.
const LATENCY_SIGMA: f64 = 0.187;

#[derive(Clone)]
pub struct Pool {
    pub spec: TriageQueueSpec,
    /// The mean time that an incident holds a slot.
    pub latency: Duration,
    pub pod_start: Duration,
    /// Calls at once that the TriageModel declares.
    pub declared_limit: Option<u32>,
    /// Calls at once that the provider allows. The scaler knows it only after a refusal.
    pub provider_limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub struct Score {
    pub p95_wait_seconds: f64,
    pub pod_minutes: f64,
    /// Times that scaling changed direction.
    pub reversals: f64,
    /// Incidents that had not started by the end. Their wait counts up to then.
    pub left_waiting: f64,
}

#[derive(Clone, Copy)]
pub struct Second {
    pub pods: u32,
    pub waiting: u32,
}

impl Pool {
    pub fn play(&self, rule: Rule, arrivals: &[u32], seed: u64) -> (Score, Vec<Second>) {
        // Apart from the arrivals' generator and the rule's, so that every rule meets the same calls.
        let mut work = StdRng::seed_from_u64(!seed);
        let mut decide = rule.start(&self.spec, &mut StdRng::seed_from_u64(seed));
        let log_median = self.latency.as_secs_f64().ln() - LATENCY_SIGMA.powi(2) / 2.0;
        let latency = LogNormal::new(log_median, LATENCY_SIGMA).expect("a finite spread");
        let slots = self.spec.worker.slots;
        let allowed = self
            .spec
            .valve
            .concurrency
            .min(self.declared_limit.unwrap_or(u32::MAX));
        let mut capacity = self.declared_limit.map(|calls| Capacity {
            calls: calls.into(),
            learned: false,
        });

        let mut ready_at = vec![Duration::ZERO; self.spec.scaling.min_replicas as usize];
        let mut waiting = VecDeque::new();
        let mut ends = BinaryHeap::new();
        let (mut waits, mut trace) = (Vec::new(), Vec::new());
        let (mut reversals, mut was_growing) = (0, None);
        for (second, &arrived) in (0_u32..).zip(arrivals) {
            let now = Duration::from_secs(second.into());
            waiting.extend(iter::repeat_n(second, arrived as usize));
            while ends.peek().is_some_and(|&Reverse(end)| end <= second) {
                ends.pop();
            }
            let ready = ready_at.partition_point(|at| *at <= now) as u32;
            while !waiting.is_empty() && (ends.len() as u32) < allowed.min(ready * slots) {
                if self.provider_limit == Some(ends.len() as u32) {
                    capacity = Some(Capacity {
                        calls: ends.len() as f64,
                        learned: true,
                    });
                    break;
                }
                waits.extend(waiting.pop_front().map(|arrived| second - arrived));
                ends.push(Reverse(second + latency.sample(&mut work).ceil() as u32));
            }

            let (pods, in_flight, due) = (
                ready_at.len() as u32,
                ends.len() as u32,
                waiting.len() as u64,
            );
            // A pod that is told to go still costs until its calls end.
            trace.push(Second {
                pods: pods.max(in_flight.div_ceil(slots)),
                waiting: due as u32,
            });
            let wanted = decide(
                now,
                pods,
                &Load {
                    waiting: due,
                    due,
                    in_flight,
                    stalled: false,
                    capacity,
                },
            );
            if wanted != pods {
                let growing = wanted > pods;
                reversals += u32::from(was_growing.replace(growing) == Some(!growing));
                ready_at.resize(wanted as usize, now + self.pod_start);
            }
        }

        waits.extend(
            waiting
                .iter()
                .map(|arrived| arrivals.len() as u32 - arrived),
        );
        waits.sort_unstable();
        let score = Score {
            p95_wait_seconds: waits
                .get(waits.len() * 95 / 100)
                .copied()
                .unwrap_or_default()
                .into(),
            pod_minutes: trace
                .iter()
                .map(|second| f64::from(second.pods))
                .sum::<f64>()
                / 60.0,
            reversals: reversals.into(),
            left_waiting: waiting.len() as f64,
        };
        (score, trace)
    }
}
