//! Leader election. Two replicas may both lead for a moment, so every write elsewhere is conditional or safe to repeat.

use std::time::Duration;

use anyhow::Context as _;
use kube::Client;
use kube_lease_manager::LeaseManagerBuilder;
use tokio_util::sync::CancellationToken;

use super::{cluster::NAME, config::Config, metrics};

const LEASE_SECONDS: u64 = 10;
const RENEW_WITH_SECONDS_LEFT: u64 = 5;
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a `term` each time this replica gains the Lease, and drops it when the Lease is lost.
pub async fn while_leading<F: Future<Output = ()>>(
    client: &Client,
    config: &Config,
    shutdown: &CancellationToken,
    term: impl Fn() -> F,
) -> anyhow::Result<()> {
    let manager = LeaseManagerBuilder::new(client.clone(), NAME)
        .with_namespace(&config.namespace)
        .with_identity(&config.identity)
        .with_duration(LEASE_SECONDS)
        .with_grace(RENEW_WITH_SECONDS_LEFT)
        .build()
        .await
        .with_context(|| {
            format!(
                "cannot use the Lease {NAME} in namespace {}",
                config.namespace
            )
        })?;
    let (mut leading, election) = manager.watch().await;
    let terms = async {
        loop {
            metrics::set_leader(false);
            leading.wait_for(|leading| *leading).await?;
            tracing::info!("leading");
            metrics::set_leader(true);
            tokio::select! {
                () = term() => anyhow::bail!("the controllers stopped"),
                lost = leading.wait_for(|leading| !*leading) => drop(lost?),
            }
            tracing::warn!("another replica took the Lease");
        }
    };
    let outcome = shutdown.run_until_cancelled(terms).await;
    // With no receiver left the election releases the Lease.
    drop(leading);
    if !matches!(
        tokio::time::timeout(RELEASE_TIMEOUT, election).await,
        Ok(Ok(Ok(_)))
    ) {
        tracing::warn!("could not release the Lease; it runs out by itself");
    }
    outcome.unwrap_or(Ok(()))
}
