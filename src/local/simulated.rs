//! Keeping the simulator's made-up verdicts away from real incidents.

use anyhow::{Result, bail};

use crate::{api::Manifests, store::Store};

/// The model that a simulated run records in place of each real one.
pub const SIMULATED_MODEL: &str = "simulator";

/// Fails if a simulated run would decide the incidents of a real one. Call it before the manifests are applied.
pub async fn check(store: &Store, manifests: &Manifests, simulating: bool) -> Result<()> {
    let (simulated, real): (Vec<_>, Vec<_>) =
        (store.models().await?.into_iter()).partition(|row| row.spec.model == SIMULATED_MODEL);
    if let Some(row) = real.first().filter(|_| simulating) {
        bail!(
            "this database serves the real model {:?}, and --simulate would give its incidents made-up verdicts. \
             Use another database or --data-dir",
            row.spec.model
        );
    }
    let turns_real =
        |name| (manifests.models.get(name)).is_some_and(|spec| spec.model != SIMULATED_MODEL);
    if simulated.iter().any(|row| turns_real(&row.name)) {
        tracing::warn!(
            "this database has served the simulator: `triage retry --simulated` has the model judge those incidents"
        );
    }
    Ok(())
}
