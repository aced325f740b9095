//! What a call takes of its model's limits, as each provider counts.

use crate::{
    api::{Counting, Dialect, TriageModelSpec},
    llm::{Prompt, Reply},
    store::Outcome,
};

/// Against the limit a minute, and against the daily cap.
pub fn tokens(
    spec: &TriageModelSpec,
    prompt: &Prompt,
    outcome: Outcome,
    reply: &Reply,
) -> (u32, u32) {
    let cap = spec.output_cap();
    let (input, cached, spent) = match reply.usage {
        Some(usage) => (
            usage.input_tokens,
            usage.cached_tokens,
            usage.input_tokens + usage.output_tokens,
        ),
        None => {
            let input = prompt.estimated_tokens();
            // A call that was turned away counts against the minute, and costs no money.
            let was_served = matches!(
                outcome,
                Outcome::Answered | Outcome::Malformed | Outcome::Timeout
            );
            (input, 0, if was_served { input + cap } else { 0 })
        }
    };
    let charged = match spec.counting() {
        Counting::InputAndCap => input + cap,
        Counting::Input => input,
        Counting::UncachedInput => input.saturating_sub(cached),
    };
    (charged, spent)
}

/// Azure's header may give the calls for ten seconds. So beside a declared limit it counts only with a throttled call.
pub fn advertised_requests(spec: &TriageModelSpec, outcome: Outcome, reply: &Reply) -> Option<u32> {
    let is_doubtful = spec.api == Dialect::AzureOpenAI && spec.limits.requests_per_minute.is_some();
    (reply.advertised.requests_per_minute).filter(|_| !is_doubtful || outcome == Outcome::Throttled)
}
