//! The store's claims, the worker and `triage run`.

mod claims;
mod commands;
mod failures;
mod hand;
mod manifests;
mod pacing;
mod quota;
mod rebuffs;
mod schema;
mod sharing;
mod workers;
