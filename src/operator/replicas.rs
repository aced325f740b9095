//! How many pods each queue has. Nothing else decides that or remembers it. No I/O.

use std::{collections::HashSet, time::Duration};

use super::by_object::{ByObject, uid};
use crate::{
    api::TriageQueue,
    scaler::{Decision, Load, Scaler, Wish, share},
    worker,
};

pub struct Replicas {
    /// What all queues' workers may have together.
    connections: u32,
    /// Only queues that have a Deployment which may be scaled.
    queues: ByObject<Scaled>,
}

#[derive(Default)]
struct Scaled {
    scaler: Scaler,
    count: Count,
}

#[derive(Clone, Default)]
pub struct Count {
    pub pods: u32,
    /// What the scaler last asked for, before the connection budget had its say.
    pub wished: u32,
    /// Made, and not yet applied.
    pub decision: Option<Decision>,
}

impl Replicas {
    pub fn new(connections: u32) -> Self {
        Self {
            connections,
            queues: ByObject::default(),
        }
    }

    fn budget(&self) -> u32 {
        self.connections / worker::CONNECTIONS
    }

    pub fn of(&self, queue: &TriageQueue) -> Option<Count> {
        let queues = self.queues.lock();
        queues.get(&uid(queue)).map(|scaled| scaled.count.clone())
    }

    /// The queue's count. One that is new starts at its `existing` pods, or at its fewest if the budget has room.
    pub fn follow(&self, queue: &TriageQueue, existing: Option<u32>) -> Count {
        let mut queues = self.queues.lock();
        let used = queues.values().map(|scaled| scaled.count.pods).sum();
        let room = self.budget().saturating_sub(used);
        let scaled = queues.entry(uid(queue)).or_insert_with(|| {
            let mut scaled = Scaled::default();
            scaled.count.pods = existing.unwrap_or(room.min(queue.spec.scaling.min_replicas));
            scaled.count.wished = scaled.count.pods;
            scaled
        });
        scaled.count.clone()
    }

    pub fn applied(&self, queue: &TriageQueue, decision: &Decision) {
        if let Some(scaled) = self.queues.lock().get_mut(&uid(queue)) {
            scaled.count.decision.take_if(|pending| pending == decision);
        }
    }

    pub fn forget(&self, queue: &TriageQueue) {
        self.queues.lock().remove(&uid(queue));
    }

    pub fn keep_only(&self, uids: &HashSet<String>) {
        self.queues.keep_only(uids);
    }

    /// Steps every queue's scaler, then fits the wishes into the budget. Returns whether any count changed.
    pub fn decide(&self, loads: &[(&TriageQueue, Option<Load>)], now: Duration) -> bool {
        let mut queues = self.queues.lock();
        let (mut wishes, mut asking) = (Vec::new(), Vec::new());
        for (queue, load) in loads {
            let Some(scaled) = queues.get_mut(&uid(*queue)) else {
                continue;
            };
            let reason = load.as_ref().and_then(|load| scaled.step(queue, load, now));
            wishes.push(Wish {
                priority: queue.spec.priority,
                pods: scaled.count.wished,
                idle: (load.as_ref()).is_some_and(|load| load.waiting == 0 && load.in_flight == 0),
            });
            asking.push((uid(*queue), reason));
        }

        let mut decided = false;
        for ((uid, reason), to) in asking.into_iter().zip(share(self.budget(), &wishes)) {
            let count = &mut queues.entry(uid).or_default().count;
            if count.pods == to || count.decision.is_some() {
                continue;
            }
            let reason = reason.filter(|_| to == count.wished).unwrap_or_else(|| {
                let (wished, connections) = (count.wished, self.connections);
                format!("{wished} wanted, and all queues share {connections} database connections")
            });
            let from = std::mem::replace(&mut count.pods, to);
            count.decision = Some(Decision { from, to, reason });
            decided = true;
        }
        decided
    }
}

impl Scaled {
    /// Updates the wish, and returns the scaler's reason if it has one.
    fn step(&mut self, queue: &TriageQueue, load: &Load, now: Duration) -> Option<String> {
        // A decision that has not been applied yet is not built upon.
        if self.count.decision.is_some() {
            return None;
        }
        if self.scaler.is_due(now, &queue.spec.scaling) {
            self.count.wished = self.count.pods;
        }
        let decision = self.scaler.step(now, self.count.pods, &queue.spec, load)?;
        self.count.wished = decision.to;
        Some(decision.reason)
    }
}
