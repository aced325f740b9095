//! `triage run`: the same manifests, scaler and workers, with no cluster.

mod apply;
mod crew;
mod leftovers;
mod postgres;
pub mod rehearsal;
mod supervisor;

pub use apply::apply;
pub use leftovers::leftovers;
pub use postgres::Postgres;
pub use supervisor::Supervisor;
