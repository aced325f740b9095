//! Notifications. They are hints: polling is the guarantee.

use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::{sync::broadcast, time::timeout};

use super::Store;

/// A listener can die silently, so one that hears nothing for this long is replaced.
const SILENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum WakeReason {
    Work,
    Room,
    Settings,
}

#[derive(Clone, Debug)]
pub struct Wake {
    /// `None` is for every queue: hints may have been missed.
    pub queue: Option<String>,
    pub reason: WakeReason,
}

impl Store {
    /// Relays hints over one of the pool's connections, until every receiver is gone.
    pub fn listen(&self) -> broadcast::Receiver<Wake> {
        let (sender, receiver) = broadcast::channel(256);
        let store = self.clone();
        tokio::spawn(async move {
            let relay = async {
                loop {
                    if let Err(error) = store.relay(&sender).await {
                        tracing::debug!(%error, "cannot listen; workers fall back on polling");
                        tokio::time::sleep(Duration::from_millis(500)).await;
                    }
                }
            };
            tokio::select! { () = relay => {}, () = sender.closed() => {} }
        });
        receiver
    }

    async fn relay(&self, sender: &broadcast::Sender<Wake>) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(self.pool.bare()).await?;
        listener.eager_reconnect(false);
        listener.listen("triage").await?;
        let send = |queue, reason| drop(sender.send(Wake { queue, reason }));
        send(None, WakeReason::Room);
        while let Ok(heard) = timeout(SILENCE, listener.try_recv()).await {
            let Some(notification) = heard? else { break };
            if let Some((reason, queue)) = notification.payload().split_once(':')
                && let Ok(reason) = reason.parse()
            {
                send(Some(queue.to_owned()), reason);
            }
        }
        Ok(())
    }
}
