//! All SQL and migrations.

mod connect;
mod evidence;
mod exchange;
mod explain;
mod history;
pub mod intake;
pub mod labels;
mod listen;
mod retry;
pub mod review;
mod sample;
mod schema;
mod settings;
mod usage;

use std::sync::Arc;

use sqlx::PgPool;

pub use connect::{Database, WORKER_CONNECTIONS, within};
pub use exchange::{Ending, Exchange, Exchanged, Job, Outcome, WorkerId};
pub use explain::Bottleneck;
pub use history::HistoryPoint;
pub use listen::{Wake, WakeReason};
pub use retry::RetryFilter;
pub use sample::{ModelSample, QueueSample};
pub use settings::{ModelRow, Owner, QueueRow};
pub use usage::UsageRow;

/// A pool of connections to the database. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    database: Arc<Database>,
    turns: Arc<intake::Turns>,
}

impl Store {
    pub fn pool(&self) -> &PgPool {
        &self.pool
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// No message holds the database's URL.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Configuration(String),
    #[error("cannot reach the database: {0}")]
    Unreachable(String),
    #[error("the database has no triage schema yet: start the operator or `triage run` against it")]
    NoSchema,
    #[error(
        "this binary is too old for the database: it knows schema version {known} and the database has {found}. Upgrade it"
    )]
    BinaryTooOld { known: i64, found: i64 },
    #[error(
        "the database has schema version {found} and this binary needs {known}: start the operator or `triage run` of this version to migrate it"
    )]
    SchemaTooOld { known: i64, found: i64 },
    #[error("cannot migrate the database: {0}")]
    Migration(String),
    #[error(
        "{kind} {name:?} in this database belongs to {owner}. To take it over, stop its owner and run `triage adopt {flag}` against the database"
    )]
    OwnedElsewhere {
        kind: &'static str,
        name: String,
        owner: String,
        flag: String,
    },
    #[error("the settings of {0:?} changed since they were read")]
    Stale(String),
    #[error("database error: {0}")]
    Query(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::Unreachable("no connection in time".into()),
            sqlx::Error::Io(cause) => Self::Unreachable(cause.to_string()),
            sqlx::Error::Tls(cause) => Self::Unreachable(format!("TLS: {cause}")),
            other => Self::Query(other),
        }
    }
}
