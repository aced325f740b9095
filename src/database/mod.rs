//! Reaching Postgres: connections that are never left stuck, and what can go wrong.

mod address;
mod error;
mod pool;
mod pooler;

use std::{io, time::Duration};

pub use address::Database;
pub use error::{Error, IntakeError, Result, owner_in_words};
pub use pool::Pool;

/// Gives up on a database that says nothing, as when a connection dies without a word.
pub async fn within<T, E: From<sqlx::Error>>(
    limit: Duration,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let silent = io::Error::new(io::ErrorKind::TimedOut, "it does not answer");
    (tokio::time::timeout(limit, call).await)
        .unwrap_or_else(|_| Err(sqlx::Error::Io(silent).into()))
}
