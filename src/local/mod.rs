//! `triage run`: the same manifests, scaler and workers, with no cluster.

mod postgres;

pub use postgres::Postgres;
