//! A namespace and a database for one test.

mod control_plane;

use std::{
    fmt::Debug,
    sync::atomic::{AtomicU32, Ordering},
};

pub use control_plane::{ControlPlane, feed};
use k8s_openapi::{
    api::{
        apps::v1::Deployment,
        core::v1::{Event, Namespace, Pod},
    },
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{
    Api, Client, Config, Resource,
    api::{ListParams, Patch, PatchParams, PostParams},
    config::{KubeConfigOptions, Kubeconfig},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;
use triage_operator::api::{TriageModel, TriageQueue, TriageQueueStatus};

use crate::support::{Process, TestDb, eventually, triage, until};

const WORKER_TEMPLATE: &str = "
metadata: {labels: {app.kubernetes.io/component: worker}}
spec:
  containers: [{name: worker, image: 'localhost/triage:test', env: [{name: RUST_LOG, value: info}]}]
";

pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}
impl<
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
> Kind for K
{
}

pub struct Cluster {
    pub namespace: String,
    pub db: TestDb,
    pub client: Client,
    template: NamedTempFile,
}

pub fn manifest<K: Kind>(name: &str, spec: Value) -> Value {
    json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": {"name": name}, "spec": spec})
}

/// A queue of the model `main` that samples ten times a second, unless `spec` says otherwise.
pub fn queue(name: &str, mut spec: Value) -> Value {
    let fill = |field: &mut Value, default| {
        if field.is_null() {
            *field = default
        }
    };
    fill(&mut spec["modelRef"], json!({"name": "main"}));
    fill(&mut spec["scaling"]["sampleInterval"], json!("100ms"));
    manifest::<TriageQueue>(name, spec)
}

/// The model `main`.
pub fn model(base_url: &str) -> Value {
    manifest::<TriageModel>("main", json!({"baseUrl": base_url, "model": "small"}))
}

impl Cluster {
    pub async fn new() -> Self {
        Self::on(TestDb::new().await).await
    }

    pub async fn on(db: TestDb) -> Self {
        static NAMESPACES: AtomicU32 = AtomicU32::new(0);
        let namespace = format!("test-{}", NAMESPACES.fetch_add(1, Ordering::Relaxed));
        let kubeconfig = Kubeconfig::read_from(ControlPlane::shared().kubeconfig("admin")).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await
            .unwrap();
        config.proxy_url = None;
        let client = Client::try_from(config).unwrap();
        let object: Namespace =
            serde_json::from_value(json!({"metadata": {"name": namespace}})).unwrap();
        Api::all(client.clone())
            .create(&PostParams::default(), &object)
            .await
            .unwrap();
        let template = NamedTempFile::new().unwrap();
        std::fs::write(&template, WORKER_TEMPLATE).unwrap();
        Self {
            namespace,
            db,
            client,
            template,
        }
    }

    /// With an operator, a model that nothing calls, and the ready queue `live`.
    pub async fn serving(spec: Value) -> (Self, Process) {
        let cluster = Self::new().await;
        let operator = cluster.operator();
        cluster.apply_live(spec).await;
        (cluster, operator)
    }

    pub async fn apply_live(&self, spec: Value) {
        self.apply::<TriageModel>(model("http://model.invalid/v1"))
            .await;
        self.apply::<TriageQueue>(queue("live", spec)).await;
        self.await_ready("live").await;
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn apply<K: Kind>(&self, object: Value) -> K {
        let name = object["metadata"]["name"].as_str().unwrap();
        let params = PatchParams::apply("test").force();
        self.api()
            .patch(name, &params, &Patch::Apply(&object))
            .await
            .unwrap()
    }

    pub async fn patch_status<K: Kind>(&self, name: &str, status: Value) {
        let patch = Patch::Merge(json!({"status": status}));
        let request = kube::core::Request::new(self.api::<K>().resource_url());
        let request = request
            .patch_subresource("status", name, &PatchParams::default(), &patch)
            .unwrap();
        self.client.request::<Value>(request).await.unwrap();
    }

    pub async fn kubectl(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = ControlPlane::shared().kubectl();
        command
            .args(["-n", &self.namespace])
            .args(arguments.split(' '));
        let input = input.to_owned();
        tokio::task::spawn_blocking(move || feed(&mut command, &input))
            .await
            .unwrap()
    }

    /// A valve command of `triage`, in this namespace.
    pub async fn triage(&self, arguments: &str) -> Result<String, String> {
        let mut command = triage(&arguments.split(' ').collect::<Vec<_>>());
        command
            .args(["-n", &self.namespace, "--context=test", "--kubeconfig"])
            .arg(ControlPlane::shared().kubeconfig("admin"));
        tokio::task::spawn_blocking(move || feed(command.as_std_mut(), ""))
            .await
            .unwrap()
    }

    /// With no database yet.
    pub fn operator_command(&self) -> Command {
        let mut command = triage(&["operator", "--namespace", &self.namespace]);
        command
            .env("KUBECONFIG", ControlPlane::shared().kubeconfig("operator"))
            .env("TRIAGE_WORKER_TEMPLATE", self.template.path())
            .env(
                "RUST_LOG",
                std::env::var("RUST_LOG").unwrap_or("off".into()),
            );
        command
    }

    pub fn operator(&self) -> Process {
        Process::start(self.operator_command().env("DATABASE_URL", &self.db.url))
    }

    /// A worker process, with the arguments that the kubelet would give it.
    pub async fn worker(&self, queue: &str, pod: &str) -> Process {
        let spec = self
            .deployment(queue)
            .await
            .spec
            .unwrap()
            .template
            .spec
            .unwrap();
        let mut command = triage(&[]);
        command.args(spec.containers[0].args.iter().flatten());
        Process::start(
            command
                .env("DATABASE_URL", &self.db.url)
                .env("POD_NAME", pod)
                .env("RUST_LOG", "off"),
        )
    }

    /// A Pod, as the queue's ReplicaSet would make it.
    pub async fn pod(&self, queue: &str, name: &str) -> Pod {
        let template = self.deployment(queue).await.spec.unwrap().template;
        let mut pod = manifest::<Pod>(name, json!(template.spec));
        pod["metadata"]["labels"] = json!(template.metadata.unwrap().labels);
        self.apply(pod).await
    }

    pub async fn deployment(&self, queue: &str) -> Deployment {
        let name = format!("{queue}-worker");
        eventually(&format!("{name} exists"), async || {
            self.api().get_opt(&name).await.unwrap()
        })
        .await
    }

    pub async fn replicas(&self, queue: &str) -> i32 {
        self.deployment(queue).await.spec.unwrap().replicas.unwrap()
    }

    pub async fn await_replicas(&self, queue: &str, replicas: i32) {
        until(&format!("{queue} has {replicas} replicas"), async || {
            self.replicas(queue).await == replicas
        })
        .await;
    }

    pub async fn status(&self, queue: &str) -> TriageQueueStatus {
        self.api::<TriageQueue>()
            .get(queue)
            .await
            .unwrap()
            .status
            .unwrap()
    }

    /// Waits for a condition of the present generation to have this reason.
    pub async fn await_condition(&self, queue: &str, kind: &str, reason: &str) -> Condition {
        eventually(
            &format!("{kind} of {queue} has the reason {reason}"),
            async || {
                let object = self.api::<TriageQueue>().get(queue).await.unwrap();
                let found = object
                    .status?
                    .conditions
                    .into_iter()
                    .find(|condition| condition.type_ == kind)?;
                (found.reason == reason && found.observed_generation == object.metadata.generation)
                    .then_some(found)
            },
        )
        .await
    }

    pub async fn await_ready(&self, queue: &str) {
        assert_eq!(
            self.await_condition(queue, "Ready", "InForce").await.status,
            "True"
        );
    }

    /// The notes of the events with this reason, oldest first.
    pub async fn events(&self, reason: &str) -> Vec<String> {
        let events = self
            .api::<Event>()
            .list(&ListParams::default().fields(&format!("reason={reason}")))
            .await;
        events
            .unwrap()
            .into_iter()
            .filter_map(|event| event.message)
            .collect()
    }

    /// The audit events of what operators wrote here.
    pub fn writes(&self) -> Vec<Value> {
        let mut writes = ControlPlane::shared().operator_writes();
        writes.retain(|write| write["objectRef"]["namespace"] == *self.namespace);
        writes
    }
}
