//! What a run that has drained its queues did not triage.

use crate::{
    api::Manifests,
    store::{Result, Store},
};

/// One sentence for each cause.
pub async fn leftovers(store: &Store, manifests: &Manifests) -> Result<Vec<String>> {
    let mut sentences = Vec::new();
    for sample in store.sample_queues().await? {
        let (name, waiting) = (&sample.queue.name, sample.waiting);
        let why = match manifests.queues.contains_key(name) {
            true => sample.explain(),
            false => "It is not in these manifests.".into(),
        };
        if waiting > 0 {
            sentences.push(format!(
                "Incidents still waiting in the queue {name}: {waiting}. {why}"
            ));
        }
    }
    let held = store.held_tenants().await?;
    if !held.is_empty() {
        let names = held.join(", ");
        sentences.push(format!(
            "Held until `triage tenant connect`, and not triaged: {names}."
        ));
    }
    let spent = store.tenants_over_budget().await?;
    if !spent.is_empty() {
        sentences.push(format!(
            "Past their budget, with incidents that wait for it: {}.",
            spent.join(", ")
        ));
    }
    Ok(sentences)
}
