//! Migrating the schema, and checking that it matches this binary.

use sqlx::{Connection, PgConnection, migrate::Migrator};

use super::{Error, Result, Store};

fn migrator() -> Migrator {
    let mut migrator = sqlx::migrate!("src/store/migrations");
    // The application that shares the database may use sqlx too.
    migrator.create_schema("triage");
    migrator.dangerous_set_table_name("triage.migrations");
    migrator
}

impl Store {
    /// Brings the schema up to date. Any number of processes may do so at once.
    pub async fn migrate(&self) -> Result<()> {
        let mut connection = self.connect_alone().await?;
        match compare_versions(&mut connection).await {
            Err(Error::NoSchema | Error::SchemaTooOld { .. }) => migrator()
                .run_direct(None, &mut connection, false)
                .await
                .map_err(|error| Error::Migration(error.to_string()))?,
            other => other?,
        }
        Ok(connection.close().await?)
    }

    /// Says in plain words why the database cannot be used, if it cannot.
    pub async fn check(&self) -> Result<()> {
        let mut connection = self.connect_alone().await?;
        compare_versions(&mut connection).await?;
        Ok(connection.close().await?)
    }
}

async fn compare_versions(connection: &mut PgConnection) -> Result<()> {
    let exists: bool = sqlx::query_scalar("SELECT to_regclass('triage.migrations') IS NOT NULL")
        .fetch_one(&mut *connection)
        .await?;
    if !exists {
        return Err(Error::NoSchema);
    }
    let found: i64 = sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM triage.migrations")
        .fetch_one(connection)
        .await?;
    let known = migrator()
        .iter()
        .map(|step| step.version)
        .max()
        .unwrap_or(0);
    match found.cmp(&known) {
        std::cmp::Ordering::Less => Err(Error::SchemaTooOld { known, found }),
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Greater => Err(Error::BinaryTooOld { known, found }),
    }
}
