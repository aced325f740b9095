//! A webhook receiver that checks signatures, and can be down.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Router, extract::State, routing::post};
use base64::{Engine, prelude::BASE64_STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::until;

const KEY: &[u8] = b"a key of thirty-two bytes, or so";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Up,
    Failing,
    /// Takes the request and never answers.
    Hanging,
}

#[derive(Default)]
pub struct Log {
    pub health: Health,
    /// A tenant whose verdicts get a 422.
    pub refuses: Option<&'static str>,
    /// The `webhook-id` of every request.
    pub tries: Vec<String>,
    /// The `data` of those that it answered with a 2xx.
    pub accepted: Vec<Value>,
}

pub struct Receiver {
    url: String,
    log: Arc<Mutex<Log>>,
}

impl Receiver {
    pub async fn start(health: Health) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let log = Arc::new(Mutex::new(Log {
            health,
            ..Log::default()
        }));
        let routes = Router::new()
            .route("/", post(receive))
            .with_state(log.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, log }
    }

    /// Its entry in `webhooks.yaml`.
    pub fn entry(&self, name: &str) -> Value {
        json!({"name": name, "url": self.url, "secret": format!("whsec_{}", BASE64_STANDARD.encode(KEY))})
    }

    pub fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().unwrap()
    }

    /// All that it has accepted, once that is `count` or more.
    pub async fn accepted(&self, count: usize) -> Value {
        until("the webhooks arrive", async || {
            self.log().accepted.len() >= count
        })
        .await;
        self.log().accepted.clone().into()
    }
}

async fn receive(
    State(log): State<Arc<Mutex<Log>>>,
    headers: HeaderMap,
    body: String,
) -> StatusCode {
    let header = |name: &str| headers[name].to_str().unwrap();
    let (id, sent_at) = (header("webhook-id"), header("webhook-timestamp"));
    let signature =
        BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap());
    let mac = Hmac::<sha2::Sha256>::new_from_slice(KEY).unwrap();
    mac.chain_update([id, sent_at, &body].join("."))
        .verify_slice(&signature.unwrap())
        .unwrap();
    assert!((chrono::Utc::now().timestamp() - sent_at.parse::<i64>().unwrap()).abs() < 300);

    let health = {
        let mut log = log.lock().unwrap();
        log.tries.push(id.into());
        let tenant = serde_json::from_str::<Value>(&body).unwrap()["data"]["tenant"].take();
        if log.refuses == tenant.as_str() {
            return StatusCode::UNPROCESSABLE_ENTITY;
        }
        if log.health == Health::Up {
            log.accepted
                .push(serde_json::from_str::<Value>(&body).unwrap()["data"].take());
        }
        log.health
    };
    match health {
        Health::Up => StatusCode::NO_CONTENT,
        Health::Failing => StatusCode::BAD_GATEWAY,
        Health::Hanging => std::future::pending().await,
    }
}
