//! Calls to the store that cannot hang, with failures in the words of a status.

use std::time::Duration;

use super::conditions::Fault;
use crate::store::{self, ModelSample, QueueSample, Store, within};

/// One more connection is opened briefly, to migrate or to learn why the pool has none.
pub const POOL_SIZE: u32 = 3;
/// The server cancels a stuck statement, so that giving up on it leaves no backend behind.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(4);
/// For a server that is too far gone to cancel anything.
const CALL_TIMEOUT: Duration = Duration::from_secs(6);
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);
const QUERY_CANCELED: &str = "57014";
const DATA_EXCEPTION: &str = "22";

pub async fn bounded<T>(call: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    within(CALL_TIMEOUT, call).await
}

fn has_code(error: &store::Error, prefix: &str) -> bool {
    let store::Error::Query(sqlx::Error::Database(cause)) = error else {
        return false;
    };
    cause.code().is_some_and(|code| code.starts_with(prefix))
}

fn is_stuck(error: &store::Error) -> bool {
    has_code(error, QUERY_CANCELED)
}

impl From<store::Error> for Fault {
    fn from(error: store::Error) -> Self {
        match error {
            _ if is_stuck(&error) => Self::database(format!(
                "a query did not finish in {STATEMENT_TIMEOUT:?}: the database is overloaded, or another session holds a lock"
            )),
            _ if has_code(&error, DATA_EXCEPTION) => Self::new(
                "SettingsRefused",
                format!(
                    "Postgres cannot store these settings. Look for a NUL character in them: {error}"
                ),
            ),
            store::Error::OwnedElsewhere { .. } => {
                Self::new(Self::OWNED_ELSEWHERE, error.to_string())
            }
            store::Error::BinaryTooOld { .. } => Self::new("OperatorTooOld", error.to_string()),
            _ => Self::database(error),
        }
    }
}

#[derive(Default)]
pub struct Observer {
    migrated: bool,
}

impl Observer {
    pub async fn look(
        &mut self,
        store: &Store,
    ) -> Result<(Vec<QueueSample>, Vec<ModelSample>), Fault> {
        if !self.migrated {
            within(MIGRATION_TIMEOUT, store.migrate()).await?;
        }
        let samples =
            bounded(async { Ok((store.sample_queues().await?, store.sample_models().await?)) })
                .await;
        // Migrating again names the cause of a failure, and mends a database that came back empty.
        self.migrated = samples.as_ref().err().is_none_or(is_stuck);
        Ok(samples?)
    }
}
