//! A worker's copy of its queue's and model's rows.

use crate::{
    api::{Calls, TriageModelSpec, TriageQueueSpec},
    incident::Evidence,
    llm::{self, Ask, Prompt},
    store::{Error, Result, Store, WorkerId},
};

pub struct Settings {
    /// As `Exchanged::settings_version`.
    pub version: i64,
    pub queue: TriageQueueSpec,
    pub model: TriageModelSpec,
    /// What the first call for an incident asks.
    pub ask: Ask,
    pub instructions_hash: Vec<u8>,
    pub overhead_tokens: u32,
    /// Why no prompt can be built under these settings.
    pub misfit: Option<String>,
}

impl Settings {
    pub async fn load(store: &Store, worker: &WorkerId) -> Result<Self> {
        let missing =
            |kind, name| Error::Configuration(format!("the database has no {kind} {name:?}"));
        let queue = store.queue(&worker.queue).await?;
        let queue = queue.ok_or_else(|| missing("queue", &worker.queue))?;
        let model = store.model(&worker.model_ref).await?;
        let model = model.ok_or_else(|| missing("model", &worker.model_ref))?;
        let ask = match queue.spec.prompt.calls {
            Calls::Single => Ask::Full,
            Calls::VerdictThenRationale => Ask::VerdictOnly,
        };
        let instructions = &queue.spec.prompt.instructions;
        let bare = Prompt::build(
            &Evidence::default(),
            instructions,
            ask,
            model.spec.max_input_tokens,
        );
        Ok(Self {
            version: queue.version + model.version,
            ask,
            instructions_hash: store.keep_instructions(&bare.system).await?,
            overhead_tokens: llm::overhead_tokens(instructions),
            misfit: llm::check_room(instructions, model.spec.max_input_tokens)
                .err()
                .map(|error| error.to_string()),
            queue: queue.spec,
            model: model.spec,
        })
    }
}
