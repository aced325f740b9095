//! Logs, health and metrics, the same in every role.

mod logs;
mod server;

pub use logs::{LogFormat, start_logging};
pub use server::{Readiness, Telemetry};
