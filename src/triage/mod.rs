//! One incident's triage: from the evidence and the calls so far, the next call to make, or the verdict. No I/O.
//!
//! When a call may start, and whether a failed one is made again, is for the database to say.

use serde::{Deserialize, Serialize};

use crate::api::{Calls, PromptSettings};
use crate::incident::{Conclusion, Evidence};
use crate::llm::{self, Answer, Ask, Failure, FailureKind, LEAST_EVIDENCE_TOKENS, Prompt, Reply};

/// What the calls so far have come to. It is stored between calls, so any worker can make the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    smaller: Option<Smaller>,
    answered: Option<Answered>,
    finished: bool,
    simulated: bool,
    input_tokens: u32,
    output_tokens: u32,
}

/// Set once a model found a prompt too large.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Smaller {
    max_input_tokens: u32,
    /// Whether it said so by reading only a part.
    cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Answered {
    answer: Answer,
    omitted: Option<String>,
    origin: Origin,
}

/// Which call a reply came from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    pub lease: i64,
    /// The provider's name for the model.
    pub model: String,
}

pub struct Call {
    pub prompt: Prompt,
    overhead_tokens: u32,
}

impl Call {
    pub fn purpose(&self) -> &'static str {
        match self.prompt.ask {
            Ask::Full | Ask::VerdictOnly => "verdict",
            Ask::Rationale => "rationale",
        }
    }
}

/// What the first call for an incident asks.
pub fn first_ask(settings: &PromptSettings) -> Ask {
    match settings.calls {
        Calls::Single => Ask::Full,
        Calls::VerdictThenRationale => Ask::VerdictOnly,
    }
}

impl Progress {
    pub fn next_call(
        &self,
        evidence: &Evidence,
        settings: &PromptSettings,
        max_input_tokens: u32,
    ) -> Call {
        let smaller = self.smaller.as_ref();
        let most = smaller.map_or(max_input_tokens, |it| {
            it.max_input_tokens.min(max_input_tokens)
        });
        let instructions = &settings.instructions;
        let mut prompt = match &self.answered {
            None => Prompt::build(evidence, instructions, first_ask(settings), most),
            Some(first) => Prompt::rationale(evidence, instructions, &first.answer, most),
        };
        prompt.cut_before = smaller.is_some_and(|it| it.cut);
        Call {
            prompt,
            overhead_tokens: llm::overhead_tokens(instructions),
        }
    }

    pub fn record(&mut self, call: &Call, reply: &Reply, origin: Origin) {
        let usage = reply.usage.unwrap_or_default();
        self.input_tokens = self.input_tokens.saturating_add(usage.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(usage.output_tokens);
        self.simulated |= reply.simulated;
        match (&reply.result, &mut self.answered) {
            (Ok(second), Some(first)) => {
                first.answer.rationale.clone_from(&second.rationale);
                self.finished = true;
            }
            (Ok(answer), None) => {
                let mut stands = call.prompt.guard(answer.clone());
                // An answer that does not stand needs no reasons.
                self.finished = call.prompt.ask == Ask::Full || stands.verdict != answer.verdict;
                if !self.finished {
                    stands.rationale = no_rationale("the call for it failed");
                }
                self.answered = Some(Answered {
                    answer: stands,
                    omitted: call.prompt.omitted.clone(),
                    origin,
                });
            }
            (Err(failure), _) => self.record_failure(call, failure, reply.usage.is_some()),
        }
    }

    fn record_failure(&mut self, call: &Call, failure: &Failure, was_read: bool) {
        if let Some(first) = &mut self.answered {
            first.answer.rationale = no_rationale(&failure.message);
            self.finished = failure.kind == FailureKind::Refused;
        }
        if failure.kind == FailureKind::TooLarge {
            let before = self.smaller.as_ref();
            let sent = (call.prompt.estimated_tokens())
                .min(before.map_or(u32::MAX, |it| it.max_input_tokens));
            let half = sent.saturating_sub(call.overhead_tokens) / 2;
            self.finished = half < LEAST_EVIDENCE_TOKENS;
            self.smaller = Some(Smaller {
                max_input_tokens: call.overhead_tokens + half,
                cut: was_read || before.is_some_and(|it| it.cut),
            });
        }
    }

    /// Whether no further call could change the conclusion.
    pub fn is_finished(&self) -> bool {
        self.finished
    }

    pub fn conclusion(&self) -> Conclusion {
        let answered = self.answered.as_ref();
        Conclusion {
            verdict: answered.map(|it| it.answer.verdict),
            confidence: answered.map(|it| it.answer.confidence),
            rationale: (answered.map(|it| it.answer.rationale.clone())).unwrap_or_default(),
            omitted: answered.and_then(|it| it.omitted.clone()),
            lease: answered.map(|it| it.origin.lease),
            model: answered.map(|it| it.origin.model.clone()),
            simulated: self.simulated,
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
        }
    }
}

fn no_rationale(why: &str) -> String {
    format!("The model gave this verdict, but no rationale: {why}")
}
