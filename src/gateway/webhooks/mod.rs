//! Sends verdicts to the administrator's URLs, at least once.

mod receiver;
mod sender;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use reqwest::{Client, redirect::Policy};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::metrics::WEBHOOK_BACKLOG;
use crate::store::Store;
pub use receiver::Receiver;
use sender::Sender;

const REGISTER_EVERY: Duration = Duration::from_secs(600);

/// One task for each receiver, so that none waits for another.
pub struct Senders {
    store: Store,
    tasks: TaskTracker,
    running: Option<Running>,
}

struct Running {
    receivers: Arc<Vec<Receiver>>,
    since: Instant,
    _stop: DropGuard,
}

impl Senders {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            tasks: TaskTracker::new(),
            running: None,
        }
    }

    /// Makes these the receivers that are served. Quick when nothing has changed.
    pub async fn serve(&mut self, receivers: Arc<Vec<Receiver>>) -> Result<()> {
        if self.running.as_ref().is_some_and(|running| {
            running.receivers == receivers && running.since.elapsed() < REGISTER_EVERY
        }) {
            return Ok(());
        }
        let names: Vec<&str> = receivers
            .iter()
            .map(|receiver| receiver.name.as_str())
            .collect();
        self.store.register_receivers(&names).await?;
        WEBHOOK_BACKLOG.reset();
        let stop = CancellationToken::new();
        for receiver in receivers.iter().cloned() {
            let client = Client::builder()
                .user_agent(concat!("triage-operator/", env!("CARGO_PKG_VERSION")))
                .redirect(Policy::none())
                .timeout(sender::TIMEOUT)
                .build()?;
            let store = self.store.clone();
            self.tasks.spawn(
                Sender {
                    store,
                    client,
                    receiver,
                }
                .run(stop.clone()),
            );
        }
        self.running = Some(Running {
            receivers,
            since: Instant::now(),
            _stop: stop.drop_guard(),
        });
        Ok(())
    }

    /// Lets the deliveries in flight end, so that a rollout sends none twice.
    pub async fn finish(self) {
        drop(self.running);
        self.tasks.close();
        self.tasks.wait().await;
    }
}
