//! From leases to the calls that they are for. A worker has only a few incidents' evidence in memory at a time, and
//! keeps nothing but the prompt while it waits for the model.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::{sync::oneshot, time::Instant};

use super::{Settings, Worker, trouble::Trouble};
use crate::{
    incident::Evidence,
    store::Lease,
    triage::{Call, Progress},
};

/// Incidents are loaded together up to this size.
const BYTES_AT_ONCE: usize = 1 << 20;
/// Laying out more than this takes long enough to delay other calls, so it gets a thread of its own.
const BYTES_IN_PASSING: usize = 64 << 10;

pub enum Prepared {
    Call(Box<Next>),
    NoAlerts,
    /// Why the evidence could not be loaded.
    Later(String),
}

pub struct Next {
    pub progress: Progress,
    pub call: Call,
    /// How long it took to prepare, if the incident is large enough to be the reason.
    pub took: Option<Duration>,
}

pub type Order = (Lease, oneshot::Sender<Prepared>);

/// Each order is for an incident. Small ones go first, so that they never wait for a large one of the same claim.
pub async fn prepare(worker: Arc<Worker>, settings: Arc<Settings>, mut orders: Vec<Order>) {
    orders.sort_by_key(|(lease, _)| lease.bytes);
    while !orders.is_empty() {
        let mut bytes = 0;
        let fits = |(lease, _): &&Order| {
            let is_first = bytes == 0;
            bytes += lease.bytes;
            is_first || bytes <= BYTES_AT_ONCE
        };
        let count = orders.iter().take_while(fits).count();
        prepare_together(&worker, &settings, orders.drain(..count).collect()).await;
    }
}

async fn prepare_together(worker: &Worker, settings: &Arc<Settings>, orders: Vec<Order>) {
    let mut trouble = worker.preparing.lock().await;
    let began = Instant::now();
    let ids = Vec::from_iter(orders.iter().filter_map(|(lease, _)| lease.incident_id));
    let load = (worker.source).load(&worker.store, &ids, &settings.queue.prompt);
    let mut loaded = match load.await {
        Ok(loaded) => {
            if let Some(trouble) = trouble.take() {
                trouble.end(worker).await;
            }
            Ok(loaded)
        }
        Err(error) => {
            let why = format!("cannot load the evidence: {error}");
            let trouble = trouble.get_or_insert_with(Trouble::begins);
            trouble.endure(worker, error).await;
            Err(why)
        }
    };
    for ((lease, reply), id) in orders.into_iter().zip(ids) {
        let prepared = match loaded.as_mut().map(|loaded| loaded.remove(&id)) {
            Err(why) => Prepared::Later(why.clone()),
            Ok(None) => Prepared::NoAlerts,
            Ok(Some(evidence)) => {
                let (bytes, settings) = (lease.bytes, settings.clone());
                // A panic loses this one's reply, which its lease reports, and no other's.
                let work = move || {
                    catch_unwind(AssertUnwindSafe(|| next(&lease, &evidence, &settings))).ok()
                };
                let next = match bytes > BYTES_IN_PASSING {
                    true => tokio::task::spawn_blocking(work).await.ok().flatten(),
                    false => work(),
                };
                let Some(mut next) = next else { continue };
                next.took = (bytes > BYTES_AT_ONCE).then(|| began.elapsed());
                Prepared::Call(next)
            }
        };
        // Nobody waits for it if the worker is being dropped.
        let _ = reply.send(prepared);
    }
}

fn next(lease: &Lease, evidence: &Evidence, settings: &Settings) -> Box<Next> {
    let progress = Progress::resume(lease.progress.as_ref());
    let size = settings.models[&lease.model].max_input_tokens;
    let mut call = progress.next_call(evidence, &settings.queue.prompt, size);
    call.prompt.safety_identifier = settings.safety_identifier(&evidence.tenant);
    Box::new(Next {
        progress,
        call,
        took: None,
    })
}
