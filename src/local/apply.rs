//! Writing manifests to the database, as the operator does in a cluster.

use anyhow::Context;

use crate::{
    api::Manifests,
    records::Action,
    store::{Error, Owner, Result, Store},
    triage::prompt_version,
};

/// Keeps any hold, and leaves alone what already matches.
pub async fn apply(store: &Store, manifests: &Manifests) -> anyhow::Result<()> {
    loop {
        match try_apply(store, manifests).await {
            // Another `triage run` is starting too.
            Err(Error::Stale(_)) => {}
            done => break done?,
        }
    }
    apply_tenants(store, manifests).await
}

/// A tenant that has left the manifests loses its tokens, as in a cluster.
async fn apply_tenants(store: &Store, manifests: &Manifests) -> anyhow::Result<()> {
    let (owner, rows) = (Owner::local(), store.declared_tenants().await?);
    let is_declared = |name: &str| {
        manifests
            .tenants
            .iter()
            .any(|(resource, spec)| spec.tenant(resource) == name)
    };
    for row in rows
        .iter()
        .filter(|row| row.owner == owner && !is_declared(&row.name))
    {
        store.undeclare_tenant(row).await?;
    }
    for (resource, spec) in &manifests.tenants {
        let row = rows.iter().find(|row| row.name == spec.tenant(resource));
        let declaring = async {
            anyhow::ensure!(
                row.is_none_or(|row| row.owner == owner),
                "an operator declares this tenant"
            );
            if let Some(queue) = &spec.backlog_queue {
                store.require_queue(queue).await?;
            }
            Ok(store
                .declare_tenant(&owner, resource, spec, row.map(|row| row.version))
                .await?)
        };
        declaring
            .await
            .with_context(|| format!("TriageTenant {resource:?}"))?;
    }
    Ok(())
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
            let valves = row.map(|row| [row.spec.valve.concurrency, spec.valve.concurrency]);
            if let Some([from, to]) = valves.filter(|[from, to]| from != to) {
                let action = Action {
                    actor: "triage run".into(),
                    action: "concurrency".into(),
                    target: name.clone(),
                    tenant: None,
                    detail: format!("from {from} to {to}, as in its manifest"),
                };
                store.log_action(&action).await?;
            }
        }
    }
    Ok(())
}

/// Marks the queues that have left the manifests, unless another `triage run` on this database serves them.
pub async fn abandon_others(store: &Store, is_served: impl Fn(&str) -> bool) -> Result<()> {
    for row in store.queues().await? {
        if row.attended
            && row.owner == Owner::local()
            && !is_served(&row.name)
            && !store.is_sampled(&row.name).await?
        {
            store.abandon_queue(&row).await?;
        }
    }
    Ok(())
}
