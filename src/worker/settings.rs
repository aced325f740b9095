//! A worker's copy of its queue's and models' rows.

use std::collections::HashMap;

use super::Worker;
use crate::{
    api::{TriageModelSpec, TriageQueueSpec},
    llm,
    store::{Error, Result},
};

pub struct Settings {
    /// As `Exchanged::settings_version`.
    pub version: i64,
    pub queue: TriageQueueSpec,
    pub models: HashMap<String, TriageModelSpec>,
    /// The models whose prompts have no room beside the instructions.
    pub unfit: Vec<String>,
    pub instructions_hash: String,
    pub overhead_tokens: u32,
}

impl Settings {
    pub async fn load(worker: &Worker) -> Result<Self> {
        let store = &worker.store;
        let missing =
            |kind, name| Error::Configuration(format!("the database has no {kind} {name:?}"));
        let queue = store.queue(&worker.queue).await?;
        let queue = queue.ok_or_else(|| missing("queue", &worker.queue))?;
        let instructions = &queue.spec.prompt.instructions;
        let (mut version, mut models, mut unfit) = (queue.version, HashMap::new(), Vec::new());
        for model in &worker.models {
            let row = store.model(&model.name).await?;
            let row = row.ok_or_else(|| missing("model", &model.name))?;
            let spec = model.spec.clone().unwrap_or(row.spec);
            if llm::check_room(instructions, spec.max_input_tokens).is_err() {
                unfit.push(model.name.clone());
            }
            version += row.version;
            models.insert(model.name.clone(), spec);
        }
        Ok(Self {
            version,
            models,
            unfit,
            instructions_hash: store.keep_instructions(&llm::system(instructions)).await?,
            overhead_tokens: llm::overhead_tokens(instructions),
            queue: queue.spec,
        })
    }
}
