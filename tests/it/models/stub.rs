//! A provider that answers as a test tells it to, and remembers what it was sent.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use triage_operator::api::{Dialect, Period, TriageModelSpec};
use triage_operator::llm::{ApiKey, Ask, Client, Endpoint, FailureKind, Prompt, Reply};

use crate::support::{Rig, TestDb};

#[derive(Clone)]
pub struct Seen {
    pub uri: String,
    pub headers: HeaderMap,
    pub body: String,
}

pub struct Stub {
    pub url: String,
    seen: Arc<Mutex<Vec<Seen>>>,
}

impl Seen {
    /// The user message.
    pub fn prompt(&self) -> String {
        let messages = &self.json()["messages"];
        let last = messages.as_array().unwrap().last().unwrap();
        last["content"].as_str().unwrap().into()
    }

    pub fn is_canary(&self) -> bool {
        self.body.contains("health check")
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Stub {
    pub async fn start(answer: impl Fn(&Seen) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stub = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            seen: Arc::default(),
        };
        let log = stub.seen.clone();
        let handler = move |uri: Uri, headers: HeaderMap, body: String| async move {
            let seen = Seen {
                uri: uri.to_string(),
                headers,
                body,
            };
            log.lock().unwrap().push(seen.clone());
            answer(&seen)
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(handler)).into_future());
        stub
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

pub fn completion(verdict: &str) -> Response {
    let content =
        json!({"rationale": "Because.", "verdict": verdict, "confidence": "high", "next_step": "Call the owner."}).to_string();
    let usage = json!({"prompt_tokens": 90, "completion_tokens": 10});
    Json(json!({"model": "m-2026-01", "choices": [{"message": {"content": content}}], "usage": usage})).into_response()
}

pub fn endpoint(api: Dialect, base_url: &str) -> Endpoint {
    Endpoint {
        api,
        base_url: base_url.into(),
        model: "m".into(),
        key: ApiKey::Value("first-key".into()),
        ca_file: None,
    }
}

pub async fn ask(client: &Client) -> Reply {
    client
        .ask(
            &Prompt::canary("", Ask::VerdictOnly),
            &TriageModelSpec::new("", ""),
        )
        .await
}

pub fn kind(reply: &Reply) -> Option<FailureKind> {
    reply.result.as_ref().err().map(|failure| failure.kind)
}

/// An answer from a server that reports no usage, so that no prompt looks cut.
pub fn uncounted(verdict: &str) -> Response {
    let content = json!({"rationale": "Because.", "verdict": verdict}).to_string();
    Json(json!({"choices": [{"message": {"content": content}}]})).into_response()
}

/// A rig whose model is the stub, and whose queue retries and probes at once.
pub async fn rig_on(stub: &Stub) -> Rig {
    let mut rig = Rig::new(TestDb::new().await, Default::default()).await;
    rig.change_model(|model| model.base_url.clone_from(&stub.url))
        .await;
    rig.queue("default", |spec| {
        (spec.retry.max_attempts, spec.retry.backoff) = (2, Period::secs(0));
        (spec.grouping.wait, spec.emergency_stop.probe_after) =
            (Period::secs(0), Period::millis(50));
    })
    .await;
    rig
}
