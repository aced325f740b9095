//! What connecting a held tenant will cost.

use serde::Serialize;

use crate::api::{Calls, Dialect, TriageModelSpec};
use crate::database::IntakeError;
use crate::incident::BYTES_PER_TOKEN;
use crate::llm;
use crate::store::Store;
use crate::store::intake::Parked;

/// Stands in until the model has answered a call.
const TYPICAL_CALL_SECONDS: f64 = 17.0;
const TYPICAL_REPLY_TOKENS: u64 = 200;

#[derive(Clone, Debug, Serialize, utoipa::ToSchema)]
pub struct Estimate {
    pub incidents: u64,
    pub tokens: u64,
    /// If the queue had the model to itself. `None` while its model is not known.
    pub hours: Option<f64>,
    /// The setting that decides `hours`.
    pub limited_by: Option<&'static str>,
    pub call_seconds: f64,
    /// Whether `call_seconds` is this model's own, or a typical figure.
    pub call_seconds_measured: bool,
}

pub async fn estimate(
    store: &Store,
    tenant: &str,
    backlog_queue: &str,
) -> Result<Estimate, IntakeError> {
    let parked = store.parked(tenant, backlog_queue).await?;
    let model = parked.model.as_deref();
    let calls_each = match parked.queue.prompt.calls {
        Calls::Single => 1,
        Calls::VerdictThenRationale => 2,
    };
    let overhead = u64::from(llm::overhead_tokens(&parked.queue.prompt.instructions));
    let longest = model.map_or(u64::MAX, |model| model.max_input_tokens.into());
    let prompt = |bytes: u64| {
        (overhead + (bytes + parked.note_bytes as u64) / BYTES_PER_TOKEN as u64).min(longest)
    };

    let incidents: u64 = parked.sizes.iter().map(|(count, _)| count).sum();
    let calls = incidents * calls_each;
    let input: u64 = parked
        .sizes
        .iter()
        .map(|&(count, bytes)| count * calls_each * prompt(bytes))
        .sum();
    let call_seconds = parked.call_seconds.unwrap_or(TYPICAL_CALL_SECONDS);
    let slowest =
        model.and_then(|model| slowest(&parked, model, calls as f64, input as f64, call_seconds));
    Ok(Estimate {
        incidents,
        tokens: input + calls * TYPICAL_REPLY_TOKENS,
        hours: slowest.map(|(_, seconds)| seconds / 3600.0),
        limited_by: slowest.map(|(setting, _)| setting),
        call_seconds,
        call_seconds_measured: parked.call_seconds.is_some(),
    })
}

/// The limit that takes longest to let the work through, and how many seconds that is.
fn slowest(
    parked: &Parked,
    model: &TriageModelSpec,
    calls: f64,
    input: f64,
    call: f64,
) -> Option<(&'static str, f64)> {
    let (queue, limits) = (&parked.queue, &model.limits);
    let tokens = input + calls * TYPICAL_REPLY_TOKENS as f64;
    let charged = match model.api {
        Dialect::Anthropic => tokens,
        _ => input + calls * f64::from(model.output_cap()),
    };
    [
        (
            "limits.tokensPerDay",
            tokens * 86_400.0,
            limits.tokens_per_day.map(|limit| limit as f64),
        ),
        (
            "limits.tokensPerMinute",
            charged * 60.0,
            limits.tokens_per_minute.map(|limit| limit as f64),
        ),
        (
            "limits.requestsPerMinute",
            calls * 60.0,
            limits.requests_per_minute.map(f64::from),
        ),
        ("the provider", calls * call, parked.learned_concurrency),
        (
            "limits.concurrency",
            calls * call,
            limits.concurrency.map(f64::from),
        ),
        (
            "scaling.maxReplicas",
            calls * call,
            Some(f64::from(queue.scaling.max_replicas * queue.worker.slots)),
        ),
        (
            "valve.concurrency",
            calls * call,
            Some(f64::from(queue.valve.concurrency)),
        ),
    ]
    .into_iter()
    .filter_map(|(setting, work, limit)| Some((setting, work / limit?)))
    .max_by(|one, other| one.1.total_cmp(&other.1))
}
