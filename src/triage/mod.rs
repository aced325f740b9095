//! One incident's triage: from the evidence and the calls so far, the next call to make, or the verdict. No I/O.
//!
//! When a call may start, and whether a failed one is made again, is for the database to say.

mod progress;
#[cfg(test)]
mod tests;

use sha2::{Digest, Sha256};

use crate::api::{Calls, PromptSettings};
use crate::evidence::{MOST_EXAMPLE_BYTES, MOST_HISTORY_BYTES};
use crate::incident::BYTES_PER_TOKEN;
use crate::llm::{self, Ask, Prompt};
pub use progress::{Call, Origin, Progress};

/// Raise it with any change to how evidence, history or examples are laid out.
const LAYOUT: u32 = 1;
/// The tags and the first lines of an overview.
const FRAME_TOKENS: u32 = 60;

/// What a call about a part of the evidence asks.
pub fn first_ask(settings: &PromptSettings) -> Ask {
    match settings.calls {
        Calls::Single => Ask::Full,
        Calls::VerdictThenRationale => Ask::VerdictOnly,
    }
}

/// Changes with whatever changes the prompts of a queue, in its settings or in a release.
pub fn prompt_version(settings: &PromptSettings) -> String {
    let Prompt { system, user, .. } = Prompt::new(&settings.instructions, "", first_ask(settings));
    let context = format!("{LAYOUT} {} {}", settings.history, settings.examples);
    let digest = Sha256::digest([context, system, user].join("\0"));
    digest[..6]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// The tokens to reserve for any prompt, beside its alerts and the tenant's note.
pub fn overhead_tokens(settings: &PromptSettings) -> u32 {
    let examples = settings.examples * (MOST_EXAMPLE_BYTES / BYTES_PER_TOKEN) as u32;
    llm::overhead_tokens(&settings.instructions) + FRAME_TOKENS + examples
}

/// And for one whose incident has others on its entities.
pub fn history_tokens(settings: &PromptSettings) -> u32 {
    match settings.history.0.is_zero() {
        true => 0,
        false => (MOST_HISTORY_BYTES / BYTES_PER_TOKEN) as u32,
    }
}
