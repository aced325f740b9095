//! The operator's parts, for one term as leader. Each owns its own state, and none knows of this file.

use std::{collections::HashSet, time::Duration};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    cluster::Cluster, config::Config, mirror::Mirror, replicas::Replicas, report::Reporter,
    workers::Workers,
};
use crate::store::Store;

const FIRST_LOOK_PATIENCE: Duration = Duration::from_secs(5);

pub struct Context {
    pub cluster: Cluster,
    pub store: Store,
    pub mirror: Mirror,
    pub replicas: Replicas,
    pub workers: Workers,
    pub reporter: Reporter,
    pub ticks: watch::Sender<()>,
    /// Cancelled once the database has been tried, so that a restart reports no outage that is not there.
    pub first_look: CancellationToken,
}

impl Context {
    pub fn new(cluster: Cluster, store: Store, config: Config) -> Self {
        Self {
            mirror: Mirror::new(cluster.clone(), store.clone()),
            replicas: Replicas::new(config.max_worker_connections),
            workers: Workers::new(cluster.clone(), store.clone(), config.template),
            reporter: Reporter::new(cluster.clone(), config.identity),
            cluster,
            store,
            ticks: watch::Sender::new(()),
            first_look: CancellationToken::new(),
        }
    }

    pub fn reconcile_all(&self) {
        self.ticks.send_replace(());
    }

    /// Forgets every other object.
    pub fn keep_only(&self, uids: &HashSet<String>) {
        self.mirror.keep_only(uids);
        self.replicas.keep_only(uids);
        self.workers.keep_only(uids);
        self.reporter.keep_only(uids);
    }

    pub async fn warmed_up(&self) {
        self.cluster.caches_filled().await;
        if tokio::time::timeout(FIRST_LOOK_PATIENCE, self.first_look.cancelled())
            .await
            .is_err()
        {
            self.first_look.cancel();
        }
    }
}
