//! The most pods that the valve and the model can keep busy.

use crate::api::TriageQueueSpec;

/// How many calls at once the model's tightest limit amounts to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capacity {
    pub calls: f64,
    /// Inferred from refusals, so it may be lower than the truth.
    pub learned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ceiling {
    pub pods: u32,
    /// What sets it, as a condition's reason.
    pub cause: &'static str,
    /// What would raise it.
    pub remedy: &'static str,
}

impl Ceiling {
    pub fn of(spec: &TriageQueueSpec, capacity: Option<Capacity>) -> Self {
        let slots = spec.worker.slots;
        let mut lowest = Self {
            pods: spec.scaling.max_replicas,
            cause: "MaxReplicas",
            remedy: "raise scaling.maxReplicas or worker.slots",
        };
        let mut lower = |pods: u32, cause, remedy| {
            let pods = pods.max(spec.scaling.min_replicas).max(1);
            if pods < lowest.pods {
                lowest = Self {
                    pods,
                    cause,
                    remedy,
                };
            }
        };
        lower(
            spec.valve.concurrency.div_ceil(slots),
            "Valve",
            "raise valve.concurrency",
        );
        if let Some(Capacity { calls, learned }) = capacity {
            let pods = (calls / f64::from(slots)).ceil() as u32;
            if learned {
                // The spare pod is how a raised quota gets noticed.
                lower(
                    pods.saturating_add(1),
                    "Provider",
                    "ask the provider for more quota",
                );
            } else {
                lower(pods, "ModelLimits", "raise the TriageModel's limits");
            }
        }
        lowest
    }
}
