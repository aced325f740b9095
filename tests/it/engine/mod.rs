//! The store's claims, the worker and `triage run`.

mod blame;
mod claims;
mod commands;
mod failures;
pub mod hand;
mod manifests;
mod pacing;
mod quota;
mod schema;
mod second_call;
mod sharing;
mod workers;
