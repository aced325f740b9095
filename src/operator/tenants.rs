//! Keeps each declared tenant's row equal to its TriageTenant.
//!
//! One loop writes all the rows and another all the statuses, so that revoking a token never waits for a thousand
//! statuses. As with queues, a write reads the row, then the live object, and succeeds only if the row is unchanged.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use kube::{ResourceExt, runtime::reflector};
use tokio::{
    sync::{Notify, watch},
    time::timeout,
};

use super::{
    cluster::Guarded,
    context::Context,
    fault::{Failure, Fault},
    tenant_status,
};
use crate::{
    api::TriageTenant,
    database::IntakeError,
    store::{DeclaredTenant, Owner},
};

const LOOK_EVERY: Duration = Duration::from_secs(2);
const WRITES_AT_ONCE: usize = 2;

/// By the resource's name: the generation that was tried, and why it is not in force, if it is not.
pub type Outcomes = HashMap<String, (Option<i64>, Option<Fault>)>;

pub async fn run(
    context: &Context,
    cache: &reflector::Store<Guarded<TriageTenant>>,
    changed: &Notify,
) {
    context.warmed_up().await;
    // Until then, a tenant that is absent from the cache may only be late.
    let _ = cache.wait_until_ready().await;
    let (outcomes, seen) = watch::channel(Arc::new(Outcomes::new()));
    let mirroring = async {
        loop {
            if let Err(error) = context.store.resume_budgets().await {
                tracing::debug!(%error, "cannot resume what waited for a budget");
            }
            let latest = mirror(context, &cache.state()).await;
            outcomes.send_if_modified(|old| {
                **old != latest && {
                    *old = Arc::new(latest);
                    true
                }
            });
            let _ = timeout(LOOK_EVERY, changed.notified()).await;
        }
    };
    tokio::join!(mirroring, tenant_status::report(context, cache, seen));
}

async fn mirror(context: &Context, objects: &[Arc<Guarded<TriageTenant>>]) -> Outcomes {
    let mut readable = Vec::from_iter(objects.iter().filter_map(|it| it.0.as_ref().ok()));
    readable.sort_by_key(|tenant| (tenant.creation_timestamp(), tenant.name_any()));
    let outcome =
        |tenant: &TriageTenant, fault| (tenant.name_any(), (tenant.metadata.generation, fault));
    let (rows, held) = match tokio::try_join!(
        context.store.declared_tenants(),
        context.store.held_tenants()
    ) {
        Ok(found) => found,
        Err(error) => {
            let fault = Fault::from(error);
            return readable
                .iter()
                .map(|it| outcome(it, Some(fault.clone())))
                .collect();
        }
    };

    let by_name: HashMap<_, _> = objects.iter().map(|it| (it.name_any(), it)).collect();
    let mut declared = HashMap::new();
    for row in rows {
        // One that cannot be read keeps its last readable settings.
        let stands = by_name.get(&row.resource).is_some_and(|object| {
            (object.0.as_ref().ok()).is_none_or(|it| it.spec.tenant(&row.resource) == row.name)
        });
        if stands || row.owner != context.mirror.owner || !undeclare(context, &row).await {
            declared.insert(row.name.clone(), row);
        }
    }

    let (mut outcomes, mut to_write, mut claimed) = (Outcomes::new(), Vec::new(), HashMap::new());
    for tenant in readable {
        let resource = tenant.name_any();
        let name = tenant.spec.tenant(&resource).to_owned();
        let row = declared.get(&name);
        let holder = claimed
            .entry(name.clone())
            .or_insert(row.map_or(resource.clone(), |row| row.resource.clone()));
        let fault = match row {
            Some(row) if row.owner != context.mirror.owner => Some(elsewhere(&row.owner)),
            _ if *holder != resource => Some(Fault::new(
                "Duplicate",
                format!("The TriageTenant {holder} already declares this tenant."),
            )),
            Some(row) if row.spec == tenant.spec && held.contains(&name) == tenant.spec.held => {
                None
            }
            _ => {
                to_write.push((tenant, row.map(|row| row.version)));
                continue;
            }
        };
        outcomes.extend([outcome(tenant, fault)]);
    }
    // Changes go before new tenants, as they may revoke a token.
    to_write.sort_by_key(|(_, version)| version.is_none());
    let mut writes = stream::iter(to_write)
        .map(
            async |(tenant, version)| match declare(context, tenant, version).await {
                Ok(()) => Some(outcome(tenant, None)),
                Err(Failure::Fault(fault)) => Some(outcome(tenant, Some(fault))),
                Err(_) => None,
            },
        )
        .buffer_unordered(WRITES_AT_ONCE);
    while let Some(written) = writes.next().await {
        outcomes.extend(written);
    }
    outcomes
}

fn elsewhere(owner: &Owner) -> Fault {
    let owner = crate::database::owner_in_words(owner.as_namespace());
    Fault::new(
        Fault::OWNED_ELSEWHERE,
        format!("This tenant is declared by {owner}. `triage adopt` hands it over."),
    )
}

async fn live(context: &Context, resource: &str) -> Result<Option<TriageTenant>, Failure> {
    let found = context
        .cluster
        .api::<TriageTenant>()
        .get_opt(resource)
        .await;
    found.map_err(Failure::Cluster)
}

/// False if it has to be tried again.
async fn undeclare(context: &Context, row: &DeclaredTenant) -> bool {
    let is_declared = |it: &TriageTenant| it.spec.tenant(&row.resource) == row.name;
    match live(context, &row.resource).await {
        Ok(found) if !found.as_ref().is_some_and(is_declared) => {
            context.store.undeclare_tenant(row).await.is_ok()
        }
        _ => false,
    }
}

async fn declare(
    context: &Context,
    tenant: &TriageTenant,
    version: Option<i64>,
) -> Result<(), Failure> {
    let (resource, spec, store) = (tenant.name_any(), &tenant.spec, &context.store);
    if live(context, &resource)
        .await?
        .is_none_or(|live| live.spec != *spec)
    {
        return Err(Failure::Overtaken);
    }
    match store
        .declare_tenant(&context.mirror.owner, &resource, spec, version)
        .await
    {
        Ok(()) => {}
        Err(IntakeError::Database(error)) => return Err(error.into()),
        Err(other) => return Err(Failure::Fault(Fault::new("InvalidSpec", other.to_string()))),
    }
    if store.tenant_settings(spec.tenant(&resource)).await?.held != spec.held {
        let message = "The tenant stays held, because spec.backlogQueue names no TriageQueue.";
        return Err(Failure::Fault(Fault::new("BacklogQueueNotFound", message)));
    }
    Ok(())
}
