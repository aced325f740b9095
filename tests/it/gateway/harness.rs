//! A real `triage gateway` on a database of its own, and a client for it.

use std::process::Stdio;

use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use sqlx::PgExecutor;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Process, TestDb, triage};

pub const ADMIN: &str = "admin-0123456789abcdef";
pub const VIEWER: &str = "viewer-0123456789abcdef";
pub const SENDER: &str = "sender-0123456789abcdef";
/// Has every role, for the tenant `acme` and the queue `default`.
pub const ACME: &str = "acme-0123456789abcdef";

/// The database and the two files, which outlive any one gateway process.
pub struct Site {
    pub db: TestDb,
    files: TempDir,
}

impl Site {
    pub async fn new() -> Self {
        Self::with_queues(TestDb::new().await).await
    }

    pub async fn with_queues(db: TestDb) -> Self {
        let model = json!({"baseUrl": "http://127.0.0.1/v1", "model": "small", "limits": {"concurrency": 8}});
        db.put_model("main", &serde_json::from_value(model).unwrap())
            .await;
        for (name, priority) in [("default", 10), ("backlog", 0)] {
            let queue = json!({
                "modelRef": {"name": "main"}, "priority": priority, "grouping": {"by": "None", "wait": "0s"},
            });
            db.put_queue(name, &serde_json::from_value(queue).unwrap())
                .await;
        }
        Self::on(db)
    }

    pub fn on(db: TestDb) -> Self {
        let site = Self {
            db,
            files: TempDir::new().unwrap(),
        };
        let every_role = ["ingest", "read", "operate"];
        site.write("tokens.yaml", &json!([
            {"name": "admin", "token": ADMIN, "roles": every_role},
            {"name": "viewer", "token": VIEWER, "roles": ["read"]},
            {"name": "sender", "token": SENDER, "roles": ["ingest"]},
            {"name": "acme", "token": ACME, "roles": every_role, "tenant": "acme", "queues": ["default"]},
        ]));
        site
    }

    /// Replaces the file in one step, as the kubelet does.
    pub fn write(&self, name: &str, content: &Value) {
        self.write_text(name, &content.to_string());
    }

    pub fn write_text(&self, name: &str, content: &str) {
        std::fs::write(self.path("draft"), content).unwrap();
        std::fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.files.path().join(name)
    }

    pub async fn gateway(&self) -> Gateway {
        self.gateway_with(&[]).await
    }

    pub async fn gateway_with(&self, arguments: &[&str]) -> Gateway {
        let mut process = Process::start(
            triage(&[
                "gateway",
                "--listen=127.0.0.1:0",
                "--metrics-addr=127.0.0.1:0",
                "--log-format=json",
            ])
            .args(arguments)
            .env("DATABASE_URL", &self.db.url)
            .env("TRIAGE_TOKENS_FILE", self.files.path().join("tokens.yaml"))
            .env(
                "TRIAGE_WEBHOOKS_FILE",
                self.files.path().join("webhooks.yaml"),
            )
            .env("RUST_LOG", "info,sqlx=warn")
            .stderr(Stdio::piped()),
        );
        let mut log = BufReader::new(process.0.stderr.take().unwrap()).lines();
        let mut next_address = async || loop {
            let line = log.next_line().await.unwrap().expect("the gateway ended");
            let event: Value = serde_json::from_str(&line).expect(&line);
            if let Some(address) = event["address"].as_str() {
                break format!("http://{address}");
            }
        };
        let (metrics_url, url) = (next_address().await, next_address().await);
        tokio::spawn(async move {
            while let Ok(Some(line)) = log.next_line().await {
                eprintln!("{line}");
            }
        });
        let client = Client::builder().no_proxy().build().unwrap();
        Gateway {
            process,
            url,
            metrics_url,
            client,
        }
    }

    /// New incidents, each with a model's verdict.
    pub async fn decided(&self, tenant: &str, verdict: &str, count: i32) -> Vec<i64> {
        let ids = self.db.enqueue("default", tenant, count).await;
        decide(self.db.store.pool(), &ids, verdict).await;
        ids
    }
}

/// Writes what a worker would, so that a test chooses the verdict and when it commits.
pub async fn decide(executor: impl PgExecutor<'_>, incidents: &[i64], verdict: &str) {
    let written = sqlx::query(
        "WITH done AS (DELETE FROM triage.waiting WHERE incident_id = ANY ($1) RETURNING *),
         tried AS (
             INSERT INTO triage.calls (lease, incident_id, tenant, queue, model, worker, outcome, calls,
                                          input_tokens, output_tokens, charged_tokens, started_at, ended_at)
             SELECT incident_id, incident_id, tenant, queue, 'main', 'pod/1', 'answered', 1, 700, 40, 740, now(), now()
             FROM done)
         INSERT INTO triage.verdict_log (incident_id, tenant, queue, verdict, confidence, rationale, source,
                                         model, simulated, attempts, prompt, reply)
         SELECT incident_id, tenant, queue, $2, 'high', 'Usual for ' || tenant, 'model', 'small', true, 1,
                'the prompt', 'the reply'
         FROM done ORDER BY incident_id",
    );
    let written = written
        .bind(incidents)
        .bind(verdict)
        .execute(executor)
        .await
        .unwrap();
    assert_eq!(written.rows_affected(), incidents.len() as u64);
}

pub struct Gateway {
    pub process: Process,
    pub url: String,
    metrics_url: String,
    pub client: Client,
}

impl Gateway {
    pub fn request(&self, method: Method, token: &str, path: &str) -> RequestBuilder {
        self.client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth(token)
    }

    /// The JSON of a reply that must be a success.
    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = reply(self.request(Method::GET, ADMIN, path)).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        reply(self.request(Method::POST, ADMIN, path).json(&body)).await
    }

    pub async fn review(&self, incident: i64, verdict: &str) -> Value {
        let review = json!({"verdict": verdict, "note": "Asked the owner"});
        let (status, body) = self
            .post(&format!("/v1/incidents/{incident}/review"), review)
            .await;
        assert_eq!(status, 200, "{body}");
        body
    }

    pub async fn metrics(&self) -> String {
        let response = self
            .client
            .get(format!("{}/metrics", self.metrics_url))
            .send()
            .await;
        response.unwrap().text().await.unwrap()
    }
}

/// The status, and the body as JSON or else as a string.
pub async fn reply(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let text = response.text().await.unwrap();
    (
        status,
        serde_json::from_str(&text).unwrap_or(Value::String(text)),
    )
}

/// One field of each object in a JSON array.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row[field].clone())
        .collect()
}

/// A Wazuh alert.
pub fn alert(id: &str) -> String {
    json!({
        "id": id, "timestamp": chrono::Utc::now(), "agent": {"id": "001", "name": "web-1"},
        "rule": {"id": "5710", "level": 5, "description": "sshd: no such user"},
        "manager": {"name": "wazuh"}, "site": {"customer": "globex"},
    })
    .to_string()
}
