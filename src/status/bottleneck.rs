//! What keeps a queue from going faster.

use serde::Serialize;

use crate::store::{Obstacle, QueueSample};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Bottleneck {
    Unattended,
    NoModel,
    Paused,
    /// Every model that it has is on hold.
    ModelHeld,
    /// Their statements keep failing in the database.
    WorkersFailing,
    EmergencyStop,
    Valve,
    Pods,
    /// The model's declared concurrency.
    Concurrency,
    Requests,
    Tokens,
    DailyTokens,
    /// A limit learned from the calls that the provider throttles or is slow with.
    Provider,
    /// With no limit known, calls are raised step by step.
    RampUp,
    /// It is another queue's turn.
    Priority,
    /// Incidents gather for a job, or wait until the provider takes more.
    Jobs,
}

impl From<Obstacle> for Bottleneck {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Valve => Self::Valve,
            Obstacle::Concurrency => Self::Concurrency,
            Obstacle::Requests => Self::Requests,
            Obstacle::Tokens => Self::Tokens,
            Obstacle::DailyTokens => Self::DailyTokens,
            Obstacle::Provider => Self::Provider,
            Obstacle::Priority => Self::Priority,
        }
    }
}

impl QueueSample {
    /// `None` when nothing due is kept waiting.
    pub fn bottleneck(&self) -> Option<Bottleneck> {
        let limit = self.limited_by.map(Bottleneck::from);
        Some(match self.model() {
            _ if !self.queue.attended => Bottleneck::Unattended,
            _ if self.paused => Bottleneck::Paused,
            None => Bottleneck::NoModel,
            _ if !self.models.iter().any(|model| model.row.attended) => Bottleneck::NoModel,
            _ if self.worker_fault.is_some() => Bottleneck::WorkersFailing,
            _ if self.stop_cause().is_some() => Bottleneck::EmergencyStop,
            _ if self.serving().is_empty() => Bottleneck::ModelHeld,
            _ if self.waiting > 0 && self.serving().iter().all(|model| model.is_spent()) => {
                Bottleneck::DailyTokens
            }
            Some(model) if model.throttles_all && self.waiting > 0 => Bottleneck::Provider,
            _ if self.due == 0 => return None,
            _ if self.in_flight >= self.queue.spec.valve.concurrency.into() => Bottleneck::Valve,
            _ if self.defers() => Bottleneck::Jobs,
            Some(model)
                if limit == Some(Bottleneck::Provider)
                    && model
                        .learned_concurrency
                        .or(model.learned_requests_per_minute)
                        .is_none() =>
            {
                Bottleneck::RampUp
            }
            _ => limit.unwrap_or(Bottleneck::Pods),
        })
    }

    /// The state in one word.
    pub fn state(&self) -> &'static str {
        match self.bottleneck() {
            Some(Bottleneck::Unattended) => "Unattended",
            Some(Bottleneck::NoModel) => "NoModel",
            Some(Bottleneck::Paused | Bottleneck::ModelHeld) => "Paused",
            Some(Bottleneck::WorkersFailing) => "Failing",
            Some(Bottleneck::EmergencyStop) => "Stopped",
            Some(Bottleneck::Provider | Bottleneck::DailyTokens) => "Throttled",
            None if self.waiting + self.in_flight == 0 => "Idle",
            _ => "Running",
        }
    }
}
