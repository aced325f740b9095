//! The operator's clock: samples the database and decides how many pods each queue gets.

use std::{collections::HashSet, sync::Arc, time::Duration};

use kube::ResourceExt;
use tokio::time::{Instant, sleep_until};

use super::{
    context::{Context, Memory},
    database::{Observer, bounded},
    metrics, mirror, scaling_input,
};
use crate::{
    scaler::{Decision, Wish, next_sample, share},
    store::{ModelSample, QueueSample, WORKER_CONNECTIONS},
};

/// Every object is reconciled this often, whatever the queues' sample intervals.
const TICK: Duration = Duration::from_secs(2);

pub async fn run(context: &Context) {
    context.caches_filled().await;
    let start = Instant::now();
    let mut observer = Observer::default();
    let mut next_tick = Duration::ZERO;
    loop {
        let looked = observer.look(&context.store).await;
        let now = start.elapsed();
        let outage = looked.as_ref().err().cloned();
        metrics::set_database_up(outage.is_none());
        if let Some(fault) = outage
            .as_ref()
            .filter(|fault| context.memory().outage.as_ref() != Some(fault))
        {
            tracing::warn!("{}", fault.message);
        }
        let decided = looked.is_ok_and(|(queues, models)| {
            let mut memory = context.memory();
            remember(&mut memory, queues, models);
            decide(context, &mut memory, now)
        });
        context.memory().outage = outage;
        context.first_look.cancel();

        if decided || now >= next_tick {
            context.reconcile_all();
            tidy(context).await;
            next_tick = next_sample(now, TICK);
        }
        let queues = context.caches.queues.state();
        let intervals = queues
            .iter()
            .filter_map(|queue| Some(queue.0.as_ref().ok()?.spec.scaling.sample_interval.0));
        let next = intervals
            .map(|interval| next_sample(now, interval))
            .fold(next_tick, Duration::min);
        sleep_until(start + next).await;
    }
}

fn remember(memory: &mut Memory, queues: Vec<QueueSample>, models: Vec<ModelSample>) {
    memory.queue_samples = queues
        .into_iter()
        .map(|sample| (sample.queue.name.clone(), Arc::new(sample)))
        .collect();
    memory.model_samples = models
        .into_iter()
        .map(|sample| (sample.row.name.clone(), sample))
        .collect();
}

fn budget(context: &Context) -> u32 {
    context.config.max_worker_connections / WORKER_CONNECTIONS
}

/// The pods that the connection budget has left.
pub fn spare_pods(context: &Context, memory: &Memory) -> u32 {
    let used = memory
        .objects
        .values()
        .filter_map(|object| Some(object.pods.as_ref()?.replicas));
    budget(context).saturating_sub(used.sum())
}

/// Steps every queue's scaler, then fits the wishes into the budget. Returns whether any count changed.
fn decide(context: &Context, memory: &mut Memory, now: Duration) -> bool {
    let mut queues = context.caches.queues.state();
    queues.sort_by_key(|queue| queue.name_any());
    let (mut wishes, mut asking) = (Vec::new(), Vec::new());
    for queue in queues.iter().filter_map(|queue| queue.0.as_ref().ok()) {
        let sample = memory.queue_samples.get(&queue.name_any()).cloned();
        let Some(pods) = &mut memory.of(queue).pods else {
            continue;
        };
        let load = sample.as_deref().map(scaling_input);
        let idle = load
            .as_ref()
            .is_some_and(|load| load.waiting == 0 && load.in_flight == 0);
        let mut reason = None;
        // A decision that has not been applied yet is not built upon.
        if let Some(load) = load.filter(|_| pods.decision.is_none()) {
            let counts = pods.scaler.is_due(now, &queue.spec.scaling);
            match pods.scaler.step(now, pods.replicas, &queue.spec, &load) {
                Some(decision) => (pods.wished, reason) = (decision.to, Some(decision.reason)),
                None if counts => pods.wished = pods.replicas,
                None => {}
            }
        }
        wishes.push(Wish {
            priority: queue.spec.priority,
            pods: pods.wished,
            idle,
        });
        asking.push((queue, reason));
    }

    let mut decided = false;
    for ((queue, reason), to) in asking.into_iter().zip(share(budget(context), &wishes)) {
        let Some(pods) = memory
            .of(queue)
            .pods
            .as_mut()
            .filter(|pods| pods.replicas != to && pods.decision.is_none())
        else {
            continue;
        };
        let connections = context.config.max_worker_connections;
        let reason = match reason {
            Some(reason) if to == pods.wished => reason,
            _ => format!(
                "{} wanted, and all queues share {connections} database connections",
                pods.wished
            ),
        };
        pods.decision = Some(Decision {
            from: pods.replicas,
            to,
            reason,
        });
        pods.replicas = to;
        decided = true;
    }
    decided
}

/// Records history, and deals with what was deleted. With no finalizer, this is also how deletions made
/// while no operator ran are found.
async fn tidy(context: &Context) {
    let (queues, models) = (context.caches.queues.state(), context.caches.models.state());
    let uids: HashSet<_> = queues
        .iter()
        .map(|queue| queue.uid())
        .chain(models.iter().map(|model| model.uid()))
        .flatten()
        .collect();
    metrics::keep_only(&queues.iter().map(|queue| queue.name_any()).collect());

    let (mut history, mut gone_queues, mut gone_models) = (Vec::new(), Vec::new(), Vec::new());
    {
        let mut memory = context.memory();
        memory.objects.retain(|uid, _| uids.contains(uid));
        if memory.outage.is_some() {
            return;
        }
        let Memory {
            queue_samples,
            model_samples,
            objects,
            ..
        } = &*memory;
        for (name, sample) in queue_samples
            .iter()
            .filter(|(_, sample)| sample.queue.owner == context.owner)
        {
            let object = context.cached(&context.caches.queues, name);
            if object.is_none() && sample.queue.attended {
                gone_queues.push(name.clone());
            }
            let replicas = object
                .and_then(|object| Some(objects.get(&object.uid()?)?.pods.as_ref()?.replicas));
            history.push((sample.clone(), replicas.unwrap_or(0)));
        }
        for (name, ModelSample { row, .. }) in model_samples {
            if row.attended
                && row.owner == context.owner
                && context.cached(&context.caches.models, name).is_none()
            {
                gone_models.push(name.clone());
            }
        }
    }

    let history: Vec<_> = history
        .iter()
        .map(|(sample, replicas)| (&**sample, *replicas))
        .collect();
    if let Err(error) = bounded(context.store.record_history(&history)).await {
        tracing::warn!(%error, "cannot record history");
    }
    if let Err(error) = bounded(context.store.release_stranded()).await {
        tracing::warn!(%error, "cannot release incidents of tenants that are no longer held");
    }
    let marking = async {
        for name in &gone_queues {
            mirror::write_queue(context, name).await?;
        }
        for name in &gone_models {
            mirror::write_model(context, name).await?;
        }
        Ok::<_, mirror::Failure>(())
    };
    if let Err(error) = marking.await {
        tracing::warn!(%error, "cannot mark a deleted object as unattended");
    }
}
