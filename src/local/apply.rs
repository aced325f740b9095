//! Writing manifests to the database, as the operator does in a cluster.

use crate::{
    api::Manifests,
    store::{Error, Owner, Result, Store},
    triage::prompt_version,
};

/// Keeps any hold, and leaves alone what already matches.
pub async fn apply(store: &Store, manifests: &Manifests) -> Result<()> {
    loop {
        match try_apply(store, manifests).await {
            // Another `triage run` is starting too.
            Err(Error::Stale(_)) => {}
            done => return done,
        }
    }
}

async fn try_apply(store: &Store, manifests: &Manifests) -> Result<()> {
    let owner = Owner::local();
    for (name, spec) in &manifests.models {
        let row = store.model(name).await?;
        if !row
            .as_ref()
            .is_some_and(|row| row.owner == owner && row.attended && row.spec == *spec)
        {
            store
                .put_model(&owner, name, spec, row.map(|row| row.version))
                .await?;
        }
    }
    for (name, spec) in &manifests.queues {
        let row = store.queue(name).await?;
        if !row
            .as_ref()
            .is_some_and(|row| row.owner == owner && row.attended && row.spec == *spec)
        {
            let versions = row
                .as_ref()
                .map(|row| [&row.spec, spec].map(|it| prompt_version(&it.prompt)));
            if let Some([from, to]) = versions.filter(|[from, to]| from != to) {
                tracing::info!(queue = name, "the prompt version went from {from} to {to}");
            }
            let hold = row.as_ref().and_then(|row| row.hold.as_ref());
            store
                .put_queue(
                    &owner,
                    name,
                    spec,
                    hold,
                    row.as_ref().map(|row| row.version),
                )
                .await?;
        }
    }
    Ok(())
}
