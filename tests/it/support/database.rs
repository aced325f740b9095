//! A real Postgres, and a database of its own for each test.

use std::{
    os::unix::{fs::PermissionsExt, process::CommandExt},
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
use tempfile::TempDir;
use triage_operator::{
    api::{TriageModelSpec, TriageQueueSpec},
    local::Postgres,
    store::{Database, Owner, Store},
};

/// A server that ends with this process, however that ends.
pub struct Server {
    pub postgres: Postgres,
    databases: AtomicU32,
    _janitor: Child,
    _home: TempDir,
}

impl Server {
    /// `settings` are `name=value` pairs; with none, commits are durable.
    pub fn start(settings: &[&str]) -> Self {
        let home = tempfile::Builder::new()
            .prefix("triage-test-")
            .permissions(PermissionsExt::from_mode(0o755))
            .tempdir()
            .unwrap();
        let postgres = Postgres::start(home.path(), settings).unwrap();
        // Statics are never dropped, but the end of this process closes the janitor's input.
        let janitor = Command::new("sh")
            .args([
                "-c",
                r#"cat; [ -f "$1" ] && kill -QUIT "$(head -n 1 "$1")" && sleep 1; rm -rf "$2""#,
                "janitor",
            ])
            .arg(postgres.pid_file())
            .arg(home.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self {
            postgres,
            databases: AtomicU32::new(0),
            _janitor: janitor,
            _home: home,
        }
    }

    /// The server of the tests that do not stop it.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::start(&["fsync=off"]));
        &SHARED
    }

    /// The URL of a new database with nothing in it.
    pub async fn empty_database(&self) -> String {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        let url = self.postgres.url().unwrap();
        let mut admin = PgConnection::connect(&url).await.unwrap();
        admin
            .execute(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .await
            .unwrap();
        format!("{}{name}", url.trim_end_matches("postgres"))
    }

    pub async fn database(&self) -> TestDb {
        let url = self.empty_database().await;
        let store = Store::open(Database::at(&url), 8).unwrap();
        store.migrate().await.unwrap();
        TestDb { url, store }
    }
}

/// A migrated database.
pub struct TestDb {
    pub url: String,
    pub store: Store,
}

impl TestDb {
    pub async fn new() -> Self {
        Server::shared().database().await
    }

    /// Creates or replaces a queue, as `triage run` would.
    pub async fn put_queue(&self, name: &str, spec: &TriageQueueSpec) {
        let version = self.store.queue(name).await.unwrap().map(|row| row.version);
        self.store
            .put_queue(&Owner::local(), name, spec, None, version)
            .await
            .unwrap();
    }

    pub async fn put_model(&self, name: &str, spec: &TriageModelSpec) {
        let version = self.store.model(name).await.unwrap().map(|row| row.version);
        self.store
            .put_model(&Owner::local(), name, spec, version)
            .await
            .unwrap();
    }

    /// Enqueues `count` new incidents. Each payload holds `<<m:EXTERNAL_ID>>`, which the simulator records.
    pub async fn enqueue(&self, queue: &str, tenant: &str, count: i32) -> Vec<i64> {
        sqlx::query_scalar(
            "SELECT triage.enqueue($1, $2, id, jsonb_build_object('title', 'Failed login <<m:' || id || '>>'))
             FROM (SELECT $2 || '-' || gen_random_uuid() AS id FROM generate_series(1, $3)) ids",
        )
        .bind(queue)
        .bind(tenant)
        .bind(count)
        .fetch_all(self.store.pool())
        .await
        .unwrap()
    }

    /// The number of rows in `FROM {rows}`.
    pub async fn count(&self, rows: &str) -> i64 {
        self.scalar(&format!("SELECT count(*) FROM {rows}")).await
    }

    pub async fn scalar<T>(&self, sql: &str) -> T
    where
        T: for<'r> sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres> + Send + Unpin,
    {
        sqlx::query_scalar(AssertSqlSafe(sql))
            .fetch_one(self.store.pool())
            .await
            .unwrap()
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql))
            .execute(self.store.pool())
            .await
            .unwrap();
    }
}
