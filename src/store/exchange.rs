//! A worker's calls: report finished leases, take new ones.

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use sqlx::types::Json;

use super::{Result, Store};

/// One worker process, and the queue and model that it serves.
#[derive(Clone, Debug)]
pub struct WorkerId {
    pub queue: String,
    /// The TriageModel.
    pub model_ref: String,
    /// The provider's name for the model.
    pub model_name: String,
    /// The pod's name, a slash, and an id of the process.
    pub name: String,
}

/// How a lease ended.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    sqlx::Type,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Answered,
    /// Given back, to be taken again at once and at no cost.
    #[default]
    Released,
    Throttled,
    Unavailable,
    Refused,
    TooLarge,
    Malformed,
    Transient,
    Timeout,
}

/// The SQL type `triage.outcome`, field for field.
#[derive(Clone, Debug, Default, sqlx::Type)]
#[sqlx(type_name = "triage.outcome")]
pub struct Outcome {
    pub lease: i64,
    pub ending: Ending,
    pub error: Option<String>,
    pub calls: i32,
    pub input_tokens: i32,
    pub output_tokens: i32,
    pub charged_tokens: Option<i32>,
    pub spent_tokens: Option<i32>,
    pub latency: Option<f64>,
    pub retry_after: Option<f64>,
    pub advertised_requests: Option<i32>,
    pub advertised_tokens: Option<i64>,
    pub progress: Option<Value>,
    pub verdict: Option<String>,
    pub confidence: Option<String>,
    pub rationale: Option<String>,
    pub simulated: bool,
    pub instructions_hash: Option<Vec<u8>>,
    pub prompt: Option<String>,
    pub reply: Option<String>,
    pub omitted: Option<String>,
}

/// The SQL type `triage.job`.
#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub lease: i64,
    /// `None` for a canary.
    pub incident_id: Option<i64>,
    /// Seconds until the call may start.
    pub delay: f64,
    pub progress: Option<Value>,
}

#[derive(Default)]
pub struct Exchange<'a> {
    pub outcomes: &'a [Outcome],
    pub want: u32,
    /// The tokens of a prompt without its evidence.
    pub overhead_tokens: u32,
    /// After a lost reply, every lease that the worker knows of. Its others are released.
    pub holding: Option<Vec<i64>>,
    /// `None` opens a new batch.
    pub batch: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub struct Exchanged {
    /// The verdicts that the exchange wrote; `None` is a failure's `needs_review`.
    pub verdicts: Vec<Option<String>>,
    pub jobs: Vec<Job>,
    pub batch: Option<i64>,
    /// What kept due work from this worker.
    pub blocked: Option<String>,
    /// Seconds until it is worth looking again.
    pub look_in: Option<f64>,
    /// Whether anything waits or is in flight.
    pub busy: bool,
    pub lease_seconds: f64,
    /// The sum of the queue's and the model's versions.
    pub settings_version: i64,
}

impl Store {
    /// Safe to repeat: an outcome whose lease has ended changes nothing.
    pub async fn exchange(&self, worker: &WorkerId, request: Exchange<'_>) -> Result<Exchanged> {
        let query =
            sqlx::query_scalar("CALL triage.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, NULL)")
                .bind(&worker.queue)
                .bind(&worker.model_ref)
                .bind(&worker.model_name)
                .bind(&worker.name)
                .bind(request.outcomes)
                .bind(request.want.cast_signed())
                .bind(request.overhead_tokens.cast_signed())
                .bind(request.holding)
                .bind(request.batch);
        let Json(reply) = query.fetch_one(&self.pool).await?;
        Ok(reply)
    }

    /// The seconds to wait before a lease's second call, or `None` if the slot should be given up.
    pub async fn book_another_call(
        &self,
        worker: &WorkerId,
        lease: i64,
        tokens: u32,
    ) -> Result<Option<f64>> {
        let query = sqlx::query_scalar("SELECT triage.book_another_call($1, $2, $3, $4)")
            .bind(&worker.queue)
            .bind(&worker.model_ref)
            .bind(lease)
            .bind(tokens.cast_signed());
        Ok(query.fetch_one(&self.pool).await?)
    }

    /// Keeps a system prompt, and returns the hash by which verdicts refer to it.
    pub async fn keep_instructions(&self, body: &str) -> Result<Vec<u8>> {
        let hash = Sha256::digest(body).to_vec();
        sqlx::query("INSERT INTO triage.instructions VALUES ($1, $2) ON CONFLICT DO NOTHING")
            .bind(&hash)
            .bind(body)
            .execute(&self.pool)
            .await?;
        Ok(hash)
    }
}
