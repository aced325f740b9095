//! `triage run`: the same manifests, scaler and workers, with no cluster.

mod apply;
mod crew;
mod postgres;
mod supervisor;

pub use apply::apply;
pub use postgres::Postgres;
pub use supervisor::Supervisor;
