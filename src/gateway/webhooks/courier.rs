//! Empties one receiver's outbox. Every replica runs one for each receiver, and they share the rows.

use std::time::Duration;

use futures::future::join_all;
use reqwest::Client;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::Receiver;
use crate::gateway::chores::unstuck;
use crate::gateway::metrics::{WEBHOOK_BACKLOG, WEBHOOK_DELIVERIES};
use crate::store::Store;
use crate::store::review::Delivery;

pub const TIMEOUT: Duration = Duration::from_secs(15);
const LEASE: Duration = TIMEOUT.saturating_mul(2);
const AT_ONCE: i64 = 32;
const POLL: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
const MEASURE_EVERY: Duration = Duration::from_secs(5);

pub struct Courier {
    pub store: Store,
    pub client: Client,
    pub receiver: Receiver,
}

enum Round {
    Busy,
    Idle,
    /// Nothing got through, so the receiver is probably down.
    Failed,
}

impl Courier {
    pub async fn run(self, stop: CancellationToken) {
        let name = self.receiver.name.as_str();
        let mut failed_rounds = 0;
        let mut measure_at = Instant::now();
        while !stop.is_cancelled() {
            let round = unstuck(self.round()).await.unwrap_or_else(|error| {
                tracing::warn!(receiver = name, %error, "cannot use the outbox");
                Round::Failed
            });
            if Instant::now() >= measure_at
                && let Ok(backlog) = unstuck(self.store.outbox_backlog(name)).await
            {
                WEBHOOK_BACKLOG.with_label_values(&[name]).set(backlog);
                measure_at = Instant::now() + MEASURE_EVERY;
            }
            let rest = match round {
                Round::Busy => {
                    failed_rounds = 0;
                    continue;
                }
                Round::Idle => POLL,
                Round::Failed => {
                    failed_rounds += 1;
                    doubled(POLL, failed_rounds).min(LONGEST_REST)
                }
            };
            stop.run_until_cancelled(sleep(rest)).await;
        }
    }

    async fn round(&self) -> sqlx::Result<Round> {
        let name = self.receiver.name.as_str();
        let wanted = self.receiver.subscription();
        while self.store.fill_outbox(name, &wanted).await? {}
        let deliveries = self.store.take_deliveries(name, AT_ONCE, LEASE).await?;
        if deliveries.is_empty() {
            return Ok(Round::Idle);
        }

        let results = join_all(deliveries.iter().map(|delivery| self.send(delivery))).await;
        let outcomes: Vec<_> = (deliveries.iter().zip(&results))
            .map(|(delivery, result)| (delivery, result.is_err().then(|| retry_after(delivery))))
            .collect();
        self.store.settle_deliveries(name, &outcomes).await?;

        let errors: Vec<_> = results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .collect();
        if let Some(error) = errors.first() {
            let (failed, error) = (errors.len(), format!("{error:#}"));
            tracing::warn!(
                receiver = name,
                failed,
                error,
                "webhooks not delivered; will retry"
            );
        }
        Ok(if errors.len() == results.len() {
            Round::Failed
        } else {
            Round::Busy
        })
    }

    async fn send(&self, delivery: &Delivery) -> anyhow::Result<()> {
        let result = self.receiver.send(&self.client, &delivery.entry).await;
        let label = if result.is_ok() {
            "delivered"
        } else {
            "failed"
        };
        WEBHOOK_DELIVERIES
            .with_label_values(&[&self.receiver.name, label])
            .inc();
        result
    }
}

fn retry_after(delivery: &Delivery) -> Duration {
    let wait = doubled(Duration::from_secs(1), delivery.tries).min(LONGEST_RETRY);
    wait.mul_f64(rand::random_range(0.75..=1.0))
}

/// `first` on the first failure, and twice as long with each one after it.
fn doubled(first: Duration, failures: i32) -> Duration {
    first * (1 << (failures - 1).clamp(0, 16))
}
