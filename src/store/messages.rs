//! What a worker and the database say to each other. The types mirror `routines/messages.sql`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::failure::Outcome;
use crate::incident::{Conclusion, DecidedBy, LookedUp, Verdict};

/// What keeps a queue from starting a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Obstacle {
    Valve,
    Concurrency,
    Requests,
    Tokens,
    DailyTokens,
    Provider,
    Priority,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub lease: i64,
    pub outcome: Outcome,
    /// It may quote the reply, so it stays with the incident. The cause may go into logs and status.
    pub error: Option<String>,
    pub cause: Option<String>,
    /// `None` when no call was made.
    pub latency: Option<f64>,
    pub purpose: Option<String>,
    pub alerts: Vec<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unread_alerts: Vec<i64>,
    pub instructions_hash: Option<String>,
    pub prompt: Option<String>,
    pub reply: Option<String>,
    pub input_tokens: u32,
    pub cached_tokens: u32,
    pub cache_write_tokens: u32,
    pub output_tokens: u32,
    /// The cap that the call was sent with.
    pub output_cap: Option<u32>,
    /// Against the limit a minute and the daily cap. `None` keeps what was reserved.
    pub charged_tokens: Option<u32>,
    pub spent_tokens: Option<u32>,
    pub retry_after: Option<f64>,
    pub advertised_requests: Option<u32>,
    pub advertised_tokens: Option<u64>,
    pub advertised_output: Option<u64>,
    pub overloaded: bool,
    /// It was a line of a job that has passed its deadline.
    pub overdue: bool,
    /// For a line that failed, whether its job has shown that the model works.
    pub job_works: Option<bool>,
    /// No further call could change its conclusion.
    pub finished: bool,
    pub conclusion: Option<Conclusion>,
    pub progress: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub looked_up: Vec<LookedUp>,
    /// Set if other incidents may use the first of those.
    pub cache_key: Option<String>,
    pub then: Option<Then>,
}

/// What follows a step that was a look-up, or that leads to one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Then {
    /// The row that the incident waits for. With none, it is due for a call.
    pub lookup: Option<String>,
    pub wait: Option<f64>,
    /// The step says something about its look-up's health.
    pub is_telling: bool,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Lease {
    pub id: i64,
    /// `None` for a canary.
    pub incident_id: Option<i64>,
    pub model: String,
    /// Seconds until the call may start.
    pub delay: f64,
    /// Of its evidence.
    pub bytes: usize,
    pub progress: Option<Value>,
    /// `None` for a canary or a line of a job.
    pub batch: Option<i64>,
    pub output_cap: u32,
    /// The queue whose prompt it keeps, if that is another.
    pub prompt_queue: Option<String>,
}

#[derive(Clone, Default, Serialize)]
pub struct Exchange<'a> {
    pub queue: &'a str,
    /// The pod's name, a slash, and an id of the process.
    pub worker: &'a str,
    /// TriageModels, in order of preference.
    pub models: Vec<&'a str>,
    /// Those of them whose prompts have no room beside the queue's instructions.
    #[serde(skip)]
    pub unfit: Vec<&'a str>,
    /// The models that the worker wants to check with a canary.
    #[serde(skip)]
    pub unchecked: Vec<&'a str>,
    /// As [`crate::api::TriageQueueSpec::is_live`].
    #[serde(skip)]
    pub is_live: bool,
    #[serde(skip)]
    pub reports: &'a [Report],
    pub want: u32,
    /// The rows of the queue's look-ups, those that the worker can make, and its free slots for them.
    pub lookups: &'a [String],
    pub callable: &'a [String],
    pub lookup_want: u32,
    /// Some look-up comes before an incident's first call.
    pub plans_first: bool,
    /// The open batch. What does not fit into it opens new ones.
    pub batch: Option<i64>,
    /// After a lost reply, every lease that the worker knows of. Its others are released.
    pub known: Option<Vec<i64>>,
    /// The tokens of a prompt without its evidence.
    pub overhead_tokens: u32,
    /// And more if its incident has a history.
    pub history_tokens: u32,
    /// The system prompt's share of the overhead, and the models that have it in their cache.
    #[serde(skip)]
    pub system_tokens: u32,
    #[serde(skip)]
    pub cached_by: Vec<&'a str>,
    /// In place of the model's own, for an evaluation.
    #[serde(skip)]
    pub max_input_tokens: Option<u32>,
    #[serde(skip)]
    pub max_output_tokens: Option<u32>,
    #[serde(flatten)]
    pub job: Option<super::JobRequest<'a>>,
}

#[derive(Debug, Deserialize)]
pub struct Exchanged {
    /// When the claim was made, on the database's clock.
    at: f64,
    /// What the exchange wrote.
    pub verdicts: Vec<VerdictCount>,
    pub leases: Vec<Lease>,
    /// Leases that ran out, each with whether it began before an upgrade.
    pub(super) lost: Option<Vec<(i64, bool)>>,
    /// What kept due work from this worker.
    pub blocked: Option<Obstacle>,
    /// Seconds until it is worth looking again.
    pub look_in: Option<f64>,
    /// The same for look-ups.
    pub lookups_in: Option<f64>,
    /// The database has work of its own left, for which the worker should call again even with no free slot.
    pub again: bool,
    /// Whether anything waits or is in flight.
    pub busy: bool,
    pub lease_seconds: f64,
    /// The sum of the queue's and its models' and look-ups' versions.
    pub settings_version: i64,
    /// The installed routines are not this binary's, so it gets no new work.
    pub outdated: bool,
}

impl Exchanged {
    /// Has its waits count from `now`, on the database's clock. A reply that the disk or the CPU held up would
    /// otherwise hold its calls up too, and they would reach the provider in a bunch with the next ones.
    pub(super) fn count_from(&mut self, now: f64) {
        let passed = (now - self.at).max(0.0);
        let delays = self.leases.iter_mut().map(|lease| &mut lease.delay);
        for wait in delays.chain(&mut self.look_in).chain(&mut self.lookups_in) {
            *wait = (*wait - passed).max(0.0);
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct VerdictCount {
    pub model: String,
    pub verdict: Verdict,
    pub source: DecidedBy,
    pub count: u64,
}
