//! The operator's settings.

use super::deployment::WorkerTemplate;

#[derive(Clone)]
pub struct Config {
    pub namespace: String,
    /// This replica's name in the Lease and in events.
    pub identity: String,
    pub template: WorkerTemplate,
    /// The database connections that all queues' workers may have together.
    pub max_worker_connections: u32,
}
