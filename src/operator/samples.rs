//! The latest samples of the database.

use std::{collections::HashMap, sync::Arc};

use super::fault::Fault;
use crate::store::{self, ModelSample, QueueSample, Store};

#[derive(Clone)]
pub struct Samples {
    /// Why these are not fresh.
    pub outage: Option<Fault>,
    pub queues: HashMap<String, Arc<QueueSample>>,
    pub models: HashMap<String, ModelSample>,
}

impl Samples {
    pub fn none_yet() -> Self {
        let silent = "the database has not answered yet, or its schema is being migrated";
        Self {
            outage: Some(Fault::database(silent)),
            queues: HashMap::new(),
            models: HashMap::new(),
        }
    }

    /// Migrating names the cause of a failure, and sets up a database that is new or came back empty.
    pub async fn take(store: &Store) -> store::Result<Self> {
        match store.is_current().await {
            Ok(true) => {}
            Err(error) if error.is_timeout() => return Err(error),
            Ok(false) | Err(_) => store.migrate().await?,
        }
        let queues = store.sample_queues().await?.into_iter();
        Ok(Self {
            outage: None,
            queues: (queues.map(|it| (it.queue.name.clone(), Arc::new(it)))).collect(),
            models: by_name(store.sample_models().await?),
        })
    }
}

pub fn by_name(models: Vec<ModelSample>) -> HashMap<String, ModelSample> {
    let models = models.into_iter();
    models.map(|it| (it.row.name.clone(), it)).collect()
}
