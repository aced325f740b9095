//! What a worker does while its queries fail.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::Worker;
use crate::store::{Error, Outcome, Report};

/// A failure that lasts this long goes into the queue's status.
const LASTING: Duration = Duration::from_secs(2);
const SHORTEST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Trouble {
    pub since: Instant,
    said: String,
    in_status: bool,
}

impl Trouble {
    pub fn begins() -> Self {
        Self {
            since: Instant::now(),
            said: String::new(),
            in_status: false,
        }
    }

    /// Says what is wrong, and waits until it is worth trying again.
    pub async fn endure(&mut self, worker: &Worker, error: Error) {
        let (cause, is_queues) = explain(worker, error).await;
        if cause != self.said {
            tracing::warn!(
                queue = worker.queue,
                "{cause}; keeping finished work and trying again"
            );
        }
        let lasted = self.since.elapsed();
        if is_queues && lasted >= LASTING {
            let noted = worker.store.note_worker_fault(&worker.queue, &cause).await;
            self.in_status |= noted.is_ok();
        }
        self.said = cause;
        sleep((lasted / 4).clamp(SHORTEST_WAIT, LONGEST_WAIT)).await;
    }

    pub async fn end(self, worker: &Worker) {
        tracing::info!(queue = worker.queue, "the database is back");
        if self.in_status {
            // Otherwise it lapses by itself.
            let _ = worker.store.clear_worker_fault(&worker.queue).await;
        }
    }
}

/// The cause in words that hold no tenant's text, and whether the queue's other workers would meet it too.
async fn explain(worker: &Worker, error: Error) -> (String, bool) {
    match &error {
        Error::Unreachable(_) | Error::ReadOnly | Error::Pooler => (error.to_string(), false),
        Error::SchemaChanged(cause) => match worker.store.check().await {
            Ok(()) => (cause.clone(), true),
            Err(mismatch) => (mismatch.to_string(), false),
        },
        _ => match error.cause().filter(|_| error.is_about_data()) {
            Some(cause) => (format!("database error {}", cause.code()), true),
            None => (error.to_string(), true),
        },
    }
}

/// A report as it is, and then in ever plainer forms for a database that cannot store it.
pub fn plainer_forms(report: &Report) -> impl Iterator<Item = Report> + use<> {
    let mut escaped = serde_json::json!(report);
    escape(&mut escaped);
    let failure = Report {
        lease: report.lease,
        outcome: Outcome::Malformed,
        error: Some("the database cannot store this call's prompt or reply".into()),
        latency: report.latency,
        ..Report::default()
    };
    let escaped = serde_json::from_value(escaped).ok();
    [Some(report.clone()), escaped, Some(failure)]
        .into_iter()
        .flatten()
}

/// Every encoding holds ASCII.
fn escape(value: &mut Value) {
    match value {
        Value::String(text) => {
            let plain = |c: char| match c {
                '\u{1}'..='\u{7f}' => c.to_string(),
                _ => c.escape_unicode().to_string(),
            };
            *text = text.chars().map(plain).collect();
        }
        Value::Array(items) => items.iter_mut().for_each(escape),
        Value::Object(fields) => fields.values_mut().for_each(escape),
        _ => {}
    }
}
