//! Finding out a pooler that loses prepared statements. Behind one, a client can run another client's statement with
//! its own values, so nothing may be sent through it.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::{Database, Error, Result, within};

/// A pooler in session mode may have no second connection to give.
const PATIENCE: Duration = Duration::from_secs(2);

/// A prepared statement is missing, or was there before it was made.
pub fn is_its_fault(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|cause| cause.code());
    matches!(code.as_deref(), Some("26000" | "42P05"))
}

/// Prepares a statement on `first`, a new connection, and runs it again while a second client occupies the server
/// connection that the pooler would otherwise hand back.
pub async fn probe(database: &Database, first: &mut PgConnection) -> Result<()> {
    let mark = rand::random::<u32>();
    echo(first, mark).await?;
    let probing = async {
        let mut second = database.connect().await?;
        let mut occupying = second.begin().await?;
        echo(&mut occupying, !mark).await?;
        echo(first, mark).await?;
        occupying.rollback().await?;
        Ok(second.close().await?)
    };
    match within(PATIENCE, probing).await {
        Err(Error::Unreachable(_)) => Ok(()),
        other => other,
    }
}

async fn echo(connection: &mut PgConnection, mark: u32) -> Result<()> {
    let query = sqlx::query_scalar::<_, i64>(AssertSqlSafe(format!("SELECT {mark}::bigint")));
    match query.fetch_one(connection).await.map_err(Error::from) {
        Ok(heard) if heard == i64::from(mark) => Ok(()),
        // Some other statement ran.
        Ok(_) | Err(Error::Query(_)) => Err(Error::Pooler),
        Err(other) => Err(other),
    }
}
