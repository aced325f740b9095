//! Connections that follow a rotated password and are never left stuck.

use std::{
    env,
    path::PathBuf,
    sync::{Arc, Weak},
    time::Duration,
};

use sqlx::{
    ConnectOptions, Connection, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};
use tokio::time::timeout;

use super::{Error, Result, Store};

/// One to listen, one to claim and one to load evidence.
pub const WORKER_CONNECTIONS: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(2);
const REREAD_EVERY: Duration = Duration::from_secs(1);

/// Where the database is.
#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Database")]
pub struct Database {
    /// The Postgres URL
    #[arg(id = "database_url", long = "database-url", value_name = "URL")]
    #[arg(env = "DATABASE_URL", hide_env_values = true, global = true)]
    pub url: Option<String>,
    /// A file that holds the URL, reread when it changes
    #[arg(
        id = "database_url_file",
        long = "database-url-file",
        value_name = "FILE"
    )]
    #[arg(env = "DATABASE_URL_FILE", global = true)]
    pub url_file: Option<PathBuf>,
    /// Requires TLS, and verifies the server against this CA
    #[arg(
        id = "database_ca_file",
        long = "database-ca-file",
        value_name = "FILE"
    )]
    #[arg(env = "TRIAGE_DATABASE_CA_FILE", global = true)]
    pub ca_file: Option<PathBuf>,
    /// Has the server cancel any statement that runs longer.
    #[arg(skip)]
    pub statement_timeout: Option<Duration>,
}

impl Database {
    pub fn at(url: &str) -> Self {
        Self {
            url: Some(url.to_owned()),
            ..Self::default()
        }
    }

    pub fn is_given(&self) -> bool {
        self.url.is_some() || self.url_file.is_some()
    }

    /// Of a URL and a file, keeps the one that a flag gave.
    fn chosen(mut self) -> Result<Self> {
        let (Some(url), Some(file)) = (&self.url, &self.url_file) else {
            return Ok(self);
        };
        let url_is_inherited = env::var("DATABASE_URL").is_ok_and(|value| value == *url);
        let file_is_inherited =
            env::var_os("DATABASE_URL_FILE").is_some_and(|value| value == *file);
        match (url_is_inherited, file_is_inherited) {
            (true, false) => self.url = None,
            (false, true) => self.url_file = None,
            _ => {
                return Err(Error::Configuration(
                    "two databases are named: give DATABASE_URL or DATABASE_URL_FILE, not both"
                        .into(),
                ));
            }
        }
        Ok(self)
    }

    fn options(&self) -> Result<PgConnectOptions> {
        let url = match (&self.url, &self.url_file) {
            (Some(url), _) => url.clone(),
            (None, Some(file)) => std::fs::read_to_string(file).map_err(|error| {
                Error::Configuration(format!(
                    "cannot read the database URL from {}: {error}. In a cluster, check that the Secret named by database.existingSecret exists and has the key `uri`",
                    file.display()
                ))
            })?,
            (None, None) => {
                return Err(Error::Configuration(
                    "no database: set DATABASE_URL or pass --database-url".into(),
                ));
            }
        };
        let url = url.trim();
        let invalid = |cause: &str| Error::Configuration(format!("the database URL {cause}"));
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("must begin with postgres://"));
        }
        let options: PgConnectOptions = url.parse().map_err(|_| {
            invalid("is not valid: check its port and parameters, and percent-encode the password")
        })?;
        let options = options
            .application_name("triage")
            .disable_statement_logging();
        Ok(match &self.ca_file {
            Some(ca) => options.ssl_mode(PgSslMode::VerifyFull).ssl_root_cert(ca),
            None => options,
        })
    }
}

impl Store {
    /// Connects on first use. A URL file that is not there yet is no error here; [`Store::check`] names it.
    pub fn open(database: Database, max_connections: u32) -> Result<Self> {
        let database = database.chosen()?;
        let options = match database.options() {
            Ok(options) => options,
            // Not the defaults, which would try whatever listens on localhost.
            Err(_) if database.url.is_none() && database.url_file.is_some() => {
                PgConnectOptions::new().socket("/no-database-url-yet")
            }
            Err(error) => return Err(error),
        };
        let statement_timeout = database.statement_timeout;
        let pool = PgPoolOptions::new()
            .max_connections(max_connections)
            .acquire_timeout(CONNECT_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(move |connection, _| Box::pin(configure(connection, statement_timeout)))
            .before_acquire(|connection, meta| {
                Box::pin(async move { Ok(meta.idle_for < REREAD_EVERY || ping(connection).await?) })
            })
            // A caller that gave up on a stuck query must not leave its connection taken for ever.
            .after_release(|connection, _| Box::pin(ping(connection)))
            .connect_lazy_with(options);
        let database = Arc::new(database);
        if database.url.is_none() {
            tokio::spawn(follow_url_file(Arc::downgrade(&database), pool.clone()));
        }
        Ok(Self {
            pool,
            database,
            turns: Arc::default(),
        })
    }

    /// A connection outside the pool. Its error names the cause, where the pool's is only a timeout.
    pub async fn connect_alone(&self) -> Result<PgConnection> {
        let options = self.database.options()?;
        let connecting = async {
            options.connect().await.map_err(|error| match error {
                sqlx::Error::Database(cause) => Error::Unreachable(cause.message().into()),
                other => other.into(),
            })
        };
        let (host, port) = (options.get_host(), options.get_port());
        (within(CONNECT_TIMEOUT, connecting).await).map_err(|error| match error {
            Error::Unreachable(cause) => Error::Unreachable(format!("{cause}, at {host}:{port}")),
            other => other,
        })
    }
}

/// Gives up on a database that says nothing.
pub async fn within<T>(limit: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Err(Error::Unreachable("it does not answer".into()));
    timeout(limit, call).await.unwrap_or_else(silent)
}

async fn configure(
    connection: &mut PgConnection,
    statement_timeout: Option<Duration>,
) -> sqlx::Result<()> {
    // Claims count after they lock, which a stricter default isolation level would defeat.
    sqlx::query(
        "SELECT set_config('default_transaction_isolation', 'read committed', false),
                set_config('statement_timeout', coalesce($1, current_setting('statement_timeout')), false)",
    )
    .bind(statement_timeout.map(|limit| limit.as_millis().to_string()))
    .execute(connection)
    .await?;
    Ok(())
}

async fn ping(connection: &mut PgConnection) -> sqlx::Result<bool> {
    timeout(PING_TIMEOUT, connection.ping())
        .await
        .map_err(std::io::Error::from)??;
    Ok(true)
}

async fn follow_url_file(database: Weak<Database>, pool: PgPool) {
    while let Some(options) = database.upgrade().map(|database| database.options()) {
        if let Ok(options) = options {
            pool.set_connect_options(options);
        }
        tokio::time::sleep(REREAD_EVERY).await;
    }
}
