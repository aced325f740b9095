//! One queue's workers: tasks, where a cluster has pods.

use std::time::Duration;

use anyhow::Result;
use tokio::{sync::broadcast, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    llm::Endpoint,
    operator::scaling_input,
    scaler::Scaler,
    store::{QueueSample, Store, Wake},
    telemetry::Readiness,
    worker::Worker,
};

pub struct Crew {
    model_ref: String,
    endpoint: Endpoint,
    scaler: Scaler,
    /// Each worker's name, and what dismisses it.
    workers: Vec<(String, CancellationToken)>,
    hired: u32,
    /// Dismissed workers too, until they have finished what they hold.
    tasks: JoinSet<()>,
}

impl Crew {
    pub fn new(model_ref: String, endpoint: Endpoint) -> Self {
        Self {
            model_ref,
            endpoint,
            scaler: Scaler::default(),
            workers: Vec::new(),
            hired: 0,
            tasks: JoinSet::new(),
        }
    }

    pub fn size(&self) -> u32 {
        self.workers.len() as u32
    }

    pub async fn follow(
        &mut self,
        store: &Store,
        wakes: &broadcast::Receiver<Wake>,
        sample: &QueueSample,
        now: Duration,
    ) -> Result<()> {
        while let Some(ended) = self.tasks.try_join_next() {
            ended?;
        }
        let (queue, spec) = (&sample.queue.name, &sample.queue.spec);
        let Some(decision) = self
            .scaler
            .step(now, self.size(), spec, &scaling_input(sample))
        else {
            return Ok(());
        };
        tracing::info!(queue, "{decision} workers");
        while self.size() < decision.to {
            self.hired += 1;
            let name = format!("run-{}-{}", std::process::id(), self.hired);
            let worker = Worker::new(
                store.clone(),
                &name,
                queue,
                &self.model_ref,
                self.endpoint.clone(),
                spec.worker.slots,
            )?;
            let dismiss = CancellationToken::new();
            self.tasks.spawn(worker.run(
                wakes.resubscribe(),
                Readiness::default(),
                dismiss.clone(),
            ));
            self.workers.push((name, dismiss));
        }
        if self.size() > decision.to {
            // Only a preference: a busy worker that is dismissed still finishes its work.
            let busy = store.in_flight_by_pod(queue).await.unwrap_or_default();
            self.workers
                .sort_by_key(|(name, _)| std::cmp::Reverse(busy.get(name)));
            self.dismiss_down_to(decision.to);
        }
        Ok(())
    }

    pub fn dismiss_down_to(&mut self, size: u32) {
        self.workers
            .drain(size as usize..)
            .for_each(|(_, dismiss)| dismiss.cancel());
    }

    pub async fn finish(self) {
        self.tasks.join_all().await;
    }
}
