//! A worker's copy of its queue's and models' rows.

use std::collections::HashMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::Worker;
use crate::{
    api::{TriageModelSpec, TriageQueueSpec},
    llm,
    store::{Error, Result},
    triage,
};

pub struct Settings {
    /// As `Exchanged::settings_version`.
    pub version: i64,
    pub queue: TriageQueueSpec,
    pub models: HashMap<String, TriageModelSpec>,
    /// The models whose prompts have no room beside the instructions.
    pub unfit: Vec<String>,
    pub instructions_hash: String,
    pub prompt_version: String,
    pub overhead_tokens: u32,
    hash_key: Hmac<Sha256>,
}

impl Settings {
    /// Stands for a tenant at a provider, which cannot tell the name from it.
    pub fn safety_identifier(&self, tenant: &str) -> String {
        let hash = self.hash_key.clone().chain_update(tenant).finalize();
        BASE64_URL_SAFE_NO_PAD.encode(hash.into_bytes())
    }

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
            prompt_version: triage::prompt_version(&queue.spec.prompt),
            overhead_tokens: triage::overhead_tokens(&queue.spec.prompt),
            hash_key: Hmac::new_from_slice(store.hash_key().await?.as_bytes())
                .expect("any length will do"),
            queue: queue.spec,
        })
    }
}
