//! The batch loop: take incidents as slots and limits allow, ask the model, report.

mod attempt;
mod batch;
mod metrics;
mod settings;
mod shift;

use std::{sync::Arc, time::Duration};

use rand::distr::{Alphanumeric, SampleString};
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;

use crate::{
    api::Dialect,
    llm::{Client, Endpoint},
    store::{self, Store, Wake, WorkerId},
    telemetry::Readiness,
};
use settings::Settings;
use shift::Shift;

/// The server cancels a stuck statement, so that giving up on it leaves no backend behind.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(8);
/// For a server that is too far gone to cancel anything.
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Worker {
    store: Store,
    id: WorkerId,
    client: Client,
    dialect: Dialect,
    slots: u32,
}

impl Worker {
    pub fn new(
        store: Store,
        pod: &str,
        queue: &str,
        model_ref: &str,
        endpoint: Endpoint,
        slots: u32,
    ) -> anyhow::Result<Self> {
        metrics::announce(queue, model_ref);
        // A restarted container has the same pod name, and must not pass for its dead predecessor.
        let process = Alphanumeric.sample_string(&mut rand::rng(), 6);
        Ok(Self {
            store,
            id: WorkerId {
                queue: queue.into(),
                model_ref: model_ref.into(),
                model_name: endpoint.model.clone(),
                name: format!("{pod}/{process}"),
            },
            dialect: endpoint.api,
            client: Client::new(endpoint)?,
            slots,
        })
    }

    /// Works until `shutdown`, then takes nothing new and finishes what it holds.
    pub async fn run(
        self,
        wakes: broadcast::Receiver<Wake>,
        readiness: Readiness,
        shutdown: CancellationToken,
    ) {
        let Some(settings) = shutdown.run_until_cancelled(self.first_settings()).await else {
            return;
        };
        readiness.set(true);
        tracing::debug!(
            queue = self.id.queue,
            worker = self.id.name,
            slots = self.slots,
            "worker started"
        );
        Shift::new(Arc::new(self), settings)
            .work(wakes, shutdown)
            .await;
    }

    async fn first_settings(&self) -> Settings {
        let mut said = String::new();
        loop {
            let problem = match in_time(Settings::load(&self.store, &self.id)).await {
                Ok(settings) => return settings,
                Err(error) => in_time(self.store.check())
                    .await
                    .err()
                    .unwrap_or(error)
                    .to_string(),
            };
            if problem != said {
                tracing::warn!(queue = self.id.queue, "cannot start yet: {problem}");
                said = problem;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn in_time<T>(query: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    store::within(QUERY_TIMEOUT, query).await
}
