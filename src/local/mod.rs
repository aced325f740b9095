//! `triage run`: the same manifests, scaler and workers, with no cluster.

mod apply;
mod leftovers;
mod postgres;
pub mod simulated;
mod supervisor;
mod workers;

pub use apply::apply;
pub use leftovers::leftovers;
pub use postgres::Postgres;
pub use supervisor::Supervisor;
