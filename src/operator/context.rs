//! What the sampler and the reconcilers share.

use std::{
    collections::HashMap,
    fmt::Debug,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::{DeserializeGuard, NamespaceResourceScope},
    runtime::reflector::{self, ObjectRef},
};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Config, conditions::Fault, mirror::Mirrored, report::Reported, workers::Pods};
use crate::{
    api::{TriageModel, TriageQueue},
    store::{ModelSample, Owner, QueueSample, Store},
};

const FIRST_LOOK_PATIENCE: Duration = Duration::from_secs(5);

/// An object that cannot be decoded must not stop the watch of the others.
pub type Guarded<K> = DeserializeGuard<K>;

/// A kind that the operator reads or writes.
pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}
impl<
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
> Object for K
{
}

pub struct Caches {
    pub queues: reflector::Store<Guarded<TriageQueue>>,
    pub models: reflector::Store<Guarded<TriageModel>>,
    pub deployments: reflector::Store<Deployment>,
    pub pods: reflector::Store<Pod>,
}

pub struct Context {
    pub client: Client,
    pub store: Store,
    pub config: Config,
    pub owner: Owner,
    pub caches: Caches,
    pub ticks: watch::Sender<()>,
    /// Cancelled once the database has been tried, so that a restart reports no outage that is not there.
    pub first_look: CancellationToken,
    /// Keeps a model's many queues from all writing its row at once.
    pub model_turn: tokio::sync::Mutex<()>,
    memory: Mutex<Memory>,
}

#[derive(Default)]
pub struct Memory {
    /// Why there is no fresh sample.
    pub outage: Option<Fault>,
    /// By name.
    pub queue_samples: HashMap<String, Arc<QueueSample>>,
    pub model_samples: HashMap<String, ModelSample>,
    /// By uid: an object made again under its old name starts afresh.
    pub objects: HashMap<String, Remembered>,
}

#[derive(Default)]
pub struct Remembered {
    pub mirrored: Option<Mirrored>,
    pub reported: Option<Reported>,
    /// Set while a queue has a Deployment that may be scaled.
    pub pods: Option<Pods>,
}

impl Memory {
    pub fn of(&mut self, object: &impl Resource) -> &mut Remembered {
        self.objects
            .entry(object.uid().unwrap_or_default())
            .or_default()
    }
}

impl Context {
    pub fn new(client: Client, store: Store, config: Config, caches: Caches) -> Self {
        let silent =
            Fault::database("the database has not answered yet, or its schema is being migrated");
        Self {
            client,
            store,
            owner: Owner::namespace(&config.namespace),
            config,
            caches,
            ticks: watch::Sender::new(()),
            first_look: CancellationToken::new(),
            model_turn: tokio::sync::Mutex::new(()),
            memory: Mutex::new(Memory {
                outage: Some(silent),
                ..Memory::default()
            }),
        }
    }

    pub fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn api<K: Object>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.config.namespace)
    }

    pub fn cached<K: Object>(&self, cache: &reflector::Store<K>, name: &str) -> Option<Arc<K>> {
        cache.get(&ObjectRef::new(name).within(&self.config.namespace))
    }

    pub fn reconcile_all(&self) {
        self.ticks.send_replace(());
    }

    /// Until the caches are full, an object that is absent from one may only be late.
    pub async fn caches_filled(&self) {
        let Caches {
            queues,
            models,
            deployments,
            pods,
        } = &self.caches;
        // A writer is dropped only with the whole term.
        let _ = tokio::join!(
            queues.wait_until_ready(),
            models.wait_until_ready(),
            deployments.wait_until_ready(),
            pods.wait_until_ready(),
        );
    }

    pub async fn warmed_up(&self) {
        self.caches_filled().await;
        if tokio::time::timeout(FIRST_LOOK_PATIENCE, self.first_look.cancelled())
            .await
            .is_err()
        {
            self.first_look.cancel();
        }
    }
}
