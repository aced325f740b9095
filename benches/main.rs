//! `make bench`: real processes and a real Postgres, counted at the provider.

pub mod report;
#[path = "../tests/it/support/mod.rs"]
pub mod support;

fn main() {}
