//! Empties one receiver's outbox. Every replica runs one for each receiver, and they share the rows.

use std::{sync::Arc, time::Duration};

use reqwest::Client;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Receiver;
use crate::gateway::metrics::{WEBHOOK_BACKLOG, WEBHOOK_DELIVERIES};
use crate::store::Store;
use crate::store::review::Delivery;

pub const TIMEOUT: Duration = Duration::from_secs(15);
const LEASE: Duration = TIMEOUT.saturating_mul(2);
const AT_ONCE: usize = 32;
const POLL: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const MEASURE_EVERY: Duration = Duration::from_secs(5);

pub struct Sender {
    pub store: Store,
    pub client: Client,
    pub receiver: Receiver,
}

type Sent = (Delivery, anyhow::Result<()>);

impl Sender {
    /// Each request is settled and replaced as it ends, so a slow one holds up no other.
    pub async fn run(self, stop: CancellationToken) {
        let sender = Arc::new(self);
        let mut sending = JoinSet::new();
        let mut failures_in_a_row = 0;
        let (mut take_at, mut measure_at) = (Instant::now(), Instant::now());
        loop {
            let has_room = sending.len() < AT_ONCE && !stop.is_cancelled();
            if sending.is_empty() && !has_room {
                return;
            }
            tokio::select! {
                Some(first) = sending.join_next() => {
                    let others = std::iter::from_fn(|| sending.try_join_next());
                    let sent: Vec<_> = [first].into_iter().chain(others).flatten().collect();
                    sender.settle(&sent).await;
                    if sent.iter().any(|(_, result)| result.is_ok()) {
                        (failures_in_a_row, take_at) = (0, Instant::now());
                    } else {
                        // Nothing gets through, so the receiver is probably down.
                        failures_in_a_row += sent.len();
                        take_at = Instant::now() + doubled(POLL, failures_in_a_row / AT_ONCE).min(LONGEST_REST);
                    }
                }
                () = sleep_until(take_at), if has_room => {
                    for delivery in sender.take(AT_ONCE - sending.len()).await {
                        sending.spawn(sender.clone().send(delivery));
                    }
                    take_at = Instant::now() + POLL;
                }
                () = stop.cancelled(), if !stop.is_cancelled() => {}
            }
            if Instant::now() >= measure_at {
                sender.measure().await;
                measure_at = Instant::now() + MEASURE_EVERY;
            }
        }
    }

    async fn take(&self, most: usize) -> Vec<Delivery> {
        let (name, wanted) = (self.receiver.name.as_str(), self.receiver.subscription());
        let taking = async {
            while self.store.fill_outbox(name, &wanted).await? {}
            self.store.take_deliveries(name, most as i64, LEASE).await
        };
        taking.await.unwrap_or_else(|error| {
            tracing::warn!(receiver = name, %error, "cannot read the outbox");
            Vec::new()
        })
    }

    async fn send(self: Arc<Self>, delivery: Delivery) -> Sent {
        if !self.receiver.may_see(&delivery.entry) {
            return (delivery, Ok(()));
        }
        let result = self.receiver.send(&self.client, &delivery.entry).await;
        let label = if result.is_ok() {
            "delivered"
        } else {
            "failed"
        };
        WEBHOOK_DELIVERIES
            .with_label_values(&[&self.receiver.name, label])
            .inc();
        (delivery, result)
    }

    async fn settle(&self, sent: &[Sent]) {
        let receiver = self.receiver.name.as_str();
        let outcomes: Vec<_> = (sent.iter())
            .map(|(delivery, result)| (delivery, result.is_err().then(|| retry_after(delivery))))
            .collect();
        if let Err(error) = self.store.settle_deliveries(receiver, &outcomes).await {
            tracing::warn!(receiver, %error, "cannot write to the outbox; some webhooks will be repeated");
        }
        let mut errors = sent.iter().filter_map(|(_, result)| result.as_ref().err());
        if let Some(error) = errors.next() {
            let (failed, error) = (1 + errors.count(), format!("{error:#}"));
            tracing::warn!(
                receiver,
                failed,
                error,
                "webhooks not delivered; will retry"
            );
        }
    }

    async fn measure(&self) {
        let name = self.receiver.name.as_str();
        if let Ok(backlog) = self.store.outbox_backlog(name).await {
            WEBHOOK_BACKLOG.with_label_values(&[name]).set(backlog);
        }
    }
}

fn retry_after(delivery: &Delivery) -> Duration {
    let wait = doubled(Duration::from_secs(1), delivery.tries as usize - 1).min(LONGEST_RETRY);
    wait.mul_f64(rand::random_range(0.75..=1.0))
}

fn doubled(first: Duration, times: usize) -> Duration {
    first * (1 << times.min(16))
}
