//! Keeps each row in Postgres equal to its object.
//!
//! A write reads the row, then the live object, and succeeds only if the row is still as it was read.
//! So whatever it replaces is older than what it writes, even when two operators lead at once.

use std::sync::Arc;

use chrono::DateTime;
use futures::{StreamExt, stream};
use kube::{Resource, ResourceExt};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    conditions::Fault,
    context::{Context, Object},
    database::bounded,
};
use crate::{
    api::{Hold, TriageModel, TriageQueue},
    store::{self, ModelSample, QueueSample},
};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{}", .0.message)]
    Fault(Fault),
    #[error("the object or its row changed meanwhile")]
    Overtaken,
    #[error(transparent)]
    Cluster(kube::Error),
}

/// Parts what belongs in a status from what only calls for another try.
pub fn reportable<T>(result: Result<T, Failure>) -> Result<Result<T, Fault>, Failure> {
    match result {
        Err(Failure::Fault(fault)) => Ok(Err(fault)),
        other => other.map(Ok),
    }
}

impl From<store::Error> for Failure {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Stale(_) => Self::Overtaken,
            other => Self::Fault(other.into()),
        }
    }
}

/// Which state of an object a version of its row holds.
#[derive(PartialEq, Eq)]
pub struct Mirrored {
    generation: Option<i64>,
    hold: Option<String>,
    version: i64,
}

impl Mirrored {
    fn new(object: &impl Resource, version: i64) -> Option<Self> {
        let hold = object.annotations().get(Hold::ANNOTATION).cloned();
        Some(Self {
            generation: object.meta().generation,
            hold,
            version,
        })
    }
}

/// Puts the queue's settings in force if they are not, and returns a sample taken under them.
pub async fn queue(context: &Context, queue: &TriageQueue) -> Result<Arc<QueueSample>, Failure> {
    let name = queue.name_any();
    let is_mirrored = |sample: &QueueSample| {
        context.memory().of(queue).mirrored == Mirrored::new(queue, sample.queue.version)
    };
    let outage = context.memory().outage.clone();
    // A database too slow to sample may still be serving workers, and that is when a pause matters most.
    if outage.is_some() && changed_since_mirrored(context, queue) {
        write_queue(context, &name).await?;
    }
    fail_during(&outage)?;
    let (known, model_version) = {
        let memory = context.memory();
        let model = memory.model_samples.get(&queue.spec.model_ref.name);
        (
            memory.queue_samples.get(&name).cloned(),
            model.map(|model| model.row.version),
        )
    };
    match known.filter(|sample| is_mirrored(sample)) {
        Some(sample) if sample.model.as_ref().map(|model| model.row.version) == model_version => {
            return Ok(sample);
        }
        Some(_) => {}
        None => write_queue(context, &name).await?,
    }
    let sample = bounded(context.store.sample_queue(&name)).await?;
    let sample = Arc::new(sample.filter(is_mirrored).ok_or(Failure::Overtaken)?);
    context.memory().queue_samples.insert(name, sample.clone());
    Ok(sample)
}

/// Writes the named queues at once, so that a valve never waits behind other queues' reconciles.
/// The queue's own reconcile follows, and repeats and reports whatever fails here.
pub async fn express(context: &Context, mut names: UnboundedReceiver<String>) {
    let writing =
        stream::poll_fn(|task| names.poll_recv(task)).for_each_concurrent(2, |name| async move {
            if let Err(error) = write_queue(context, &name).await {
                tracing::debug!(%error, queue = name, "left to the reconcile");
            }
        });
    writing.await;
}

/// As [`queue`].
pub async fn model(context: &Context, model: &TriageModel) -> Result<ModelSample, Failure> {
    let name = model.name_any();
    let known =
        || {
            let mut memory = context.memory();
            fail_during(&memory.outage)?;
            let sample = memory.model_samples.get(&name).cloned();
            Ok::<_, Failure>(sample.filter(|sample| {
                memory.of(model).mirrored == Mirrored::new(model, sample.row.version)
            }))
        };
    if let Some(sample) = known()? {
        return Ok(sample);
    }
    let turn = bounded(async { Ok(context.model_turn.lock().await) }).await?;
    if known()?.is_none() {
        write_model(context, &name).await?;
        let samples = bounded(context.store.sample_models()).await?;
        let by_name = samples
            .into_iter()
            .map(|sample| (sample.row.name.clone(), sample));
        context.memory().model_samples.extend(by_name);
    }
    drop(turn);
    known()?.ok_or(Failure::Overtaken)
}

pub fn changed_since_mirrored(context: &Context, queue: &TriageQueue) -> bool {
    let mut memory = context.memory();
    let last = memory.of(queue).mirrored.as_ref();
    last.is_some_and(|last| Mirrored::new(queue, last.version).as_ref() != Some(last))
}

fn fail_during(outage: &Option<Fault>) -> Result<(), Failure> {
    outage
        .clone()
        .map_or(Ok(()), |fault| Err(Failure::Fault(fault)))
}

/// Writes the live queue to its row, or marks the row unattended if the queue is gone.
pub async fn write_queue(context: &Context, name: &str) -> Result<(), Failure> {
    let Context { store, owner, .. } = context;
    let row = bounded(store.queue(name)).await?;
    let ours = row
        .as_ref()
        .filter(|row| row.attended && row.owner == *owner);
    let Some(live) = live::<TriageQueue>(context, name).await? else {
        if let Some(row) = ours {
            bounded(store.abandon_queue(row)).await?;
            tracing::info!(
                queue = name,
                "the TriageQueue is gone; its incidents are kept"
            );
        }
        return Ok(());
    };
    let hold = hold_of(&live);
    // A change that was undone is written too: the new version fences a late write of the state between.
    let unchanged = !changed_since_mirrored(context, &live);
    let version = match ours.filter(|row| unchanged && row.spec == live.spec && row.hold == hold) {
        Some(row) => row.version,
        None => {
            let expected = row.as_ref().map(|row| row.version);
            bounded(store.put_queue(owner, name, &live.spec, hold.as_ref(), expected)).await?
        }
    };
    context.memory().of(&live).mirrored = Mirrored::new(&live, version);
    Ok(())
}

/// As [`write_queue`].
pub async fn write_model(context: &Context, name: &str) -> Result<(), Failure> {
    let row = bounded(context.store.model(name)).await?;
    let expected = row.as_ref().map(|row| row.version);
    let ours = row.filter(|row| row.attended && row.owner == context.owner);
    match (live::<TriageModel>(context, name).await?, ours) {
        (None, None) => {}
        (None, Some(row)) => bounded(context.store.abandon_model(&row)).await?,
        (Some(live), ours) => {
            let version = match ours.filter(|row| row.spec == live.spec) {
                Some(row) => row.version,
                None => {
                    bounded(
                        context
                            .store
                            .put_model(&context.owner, name, &live.spec, expected),
                    )
                    .await?
                }
            };
            context.memory().of(&live).mirrored = Mirrored::new(&live, version);
        }
    }
    Ok(())
}

async fn live<K: Object>(context: &Context, name: &str) -> Result<Option<K>, Failure> {
    context
        .api::<K>()
        .get_opt(name)
        .await
        .map_err(Failure::Cluster)
}

/// Whoever writes the annotation by hand means to pause, so any text is a hold.
fn hold_of(queue: &TriageQueue) -> Option<Hold> {
    let text = queue.annotations().get(Hold::ANNOTATION)?;
    let mut hold = serde_json::from_str(text).unwrap_or_else(|_| Hold {
        by: "an annotation".into(),
        reason: text.clone(),
        since: DateTime::UNIX_EPOCH,
        until: None,
    });
    for field in [&mut hold.by, &mut hold.reason] {
        *field = field
            .chars()
            .filter(|c| !c.is_control())
            .take(Hold::MAX_TEXT)
            .collect();
    }
    Some(hold)
}
