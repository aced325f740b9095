//! Connections that follow a rotated password and a new primary. None keeps any setting between transactions, since a
//! pooler would pass that on to other clients.

use std::{
    fmt,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{
    FutureExt, StreamExt, TryFutureExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    AssertSqlSafe, Connection, Either, Execute, Executor, PgConnection, PgPool, Postgres, SqlStr,
    Transaction,
    postgres::{PgConnectOptions, PgPoolOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};

use super::{Database, Error, Result, address::CONNECT_TIMEOUT, pooler, within};

const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a URL file is read, and how long a connection may be idle and still be trusted.
const FRESH_FOR: Duration = Duration::from_secs(1);
/// The server gets this long to cancel a statement itself, which leaves no backend behind.
const TIME_TO_CANCEL: Duration = Duration::from_secs(2);
/// A command's statements may take any time, but a frozen command must not keep its locks.
const COMMAND_IDLE_TIMEOUT: Duration = Duration::from_secs(60);

/// Cheap to clone. As an executor it runs each query in a transaction from [`Pool::begin`].
#[derive(Clone)]
pub struct Pool {
    connections: PgPool,
    database: Arc<Database>,
    shared: Arc<Shared>,
}

struct Shared {
    statement_timeout: Option<Duration>,
    /// Set by any sign of a pooler that loses prepared statements, until a probe finds none.
    doubts_pooler: AtomicBool,
    probing: tokio::sync::Mutex<()>,
}

impl Pool {
    /// Connects on first use. A service gives a `statement_timeout`, and then takes only connections that can write.
    pub fn open(
        database: Database,
        max_connections: u32,
        statement_timeout: Option<Duration>,
    ) -> Result<Self> {
        let database = Arc::new(database.chosen()?);
        let options = match database.options() {
            Ok(options) => options,
            // The file may come later. The defaults would try whatever listens on localhost.
            Err(_) if database.url.is_none() && database.url_file.is_some() => {
                PgConnectOptions::new().socket("/no-database-url-yet")
            }
            Err(error) => return Err(error),
        };
        let shared = Arc::new(Shared {
            statement_timeout,
            doubts_pooler: false.into(),
            probing: Default::default(),
        });
        let (on_acquire, on_release) = (shared.clone(), shared.clone());
        let connections = PgPoolOptions::new()
            .max_connections(max_connections)
            .acquire_timeout(CONNECT_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(move |connection, meta| match meta.idle_for < FRESH_FOR {
                true => async { Ok(true) }.boxed(),
                false => on_acquire.clone().is_fit(connection).boxed(),
            })
            // A caller that gave up on a stuck query must not leave its connection taken for ever.
            .after_release(move |connection, _| on_release.clone().is_fit(connection).boxed())
            .connect_lazy_with(options);
        if database.url.is_none() {
            tokio::spawn(follow_url_file(
                Arc::downgrade(&database),
                connections.clone(),
            ));
        }
        Ok(Self {
            connections,
            database,
            shared,
        })
    }

    /// For a statement that needs none of what [`Pool::begin`] sets.
    pub fn bare(&self) -> &PgPool {
        &self.connections
    }

    pub fn statement_timeout(&self) -> Option<Duration> {
        self.shared.statement_timeout
    }

    /// Bounds a call by the statement timeout, if there is one.
    pub async fn in_time<T, E: From<sqlx::Error>>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let limit = self.statement_timeout().map(|limit| limit + TIME_TO_CANCEL);
        within(limit.unwrap_or(Duration::MAX), call).await
    }

    /// Routines read after they lock, which a stricter default isolation level would defeat.
    pub async fn begin(&self) -> sqlx::Result<Transaction<'static, Postgres>> {
        if self.shared.doubts_pooler.load(Ordering::Relaxed) {
            let _turn = self.shared.probing.lock().await;
            if self.shared.doubts_pooler.load(Ordering::Relaxed) {
                Box::pin(self.connect_alone()).await?.close().await?;
            }
        }
        let limit = self.statement_timeout();
        let idle = limit.unwrap_or(COMMAND_IDLE_TIMEOUT).as_millis();
        let mut begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = {idle}"
        );
        if let Some(limit) = limit {
            begin += &format!("; SET LOCAL statement_timeout = {}", limit.as_millis());
        }
        self.connections.begin_with(AssertSqlSafe(begin)).await
    }

    /// A connection outside the pool, past any pooler that is unfit.
    pub async fn connect_alone(&self) -> Result<PgConnection> {
        let database = &self.database;
        let mut connection = database.connect().await?;
        let probed = within(CONNECT_TIMEOUT, pooler::probe(database, &mut connection)).await;
        if matches!(probed, Ok(()) | Err(Error::Pooler)) {
            (self.shared.doubts_pooler).store(probed.is_err(), Ordering::Relaxed);
        }
        probed.map(|()| connection)
    }
}

impl Shared {
    /// An old primary may come back as a standby before its address moves. Connections to it would last for ever.
    async fn is_fit(self: Arc<Self>, connection: &mut PgConnection) -> sqlx::Result<bool> {
        let asking = sqlx::query_scalar("SELECT current_setting('transaction_read_only')::boolean");
        let read_only: sqlx::Result<bool> =
            within(CHECK_TIMEOUT, asking.fetch_one(connection)).await;
        if read_only.as_ref().is_err_and(pooler::is_its_fault) {
            self.doubts_pooler.store(true, Ordering::Relaxed);
        }
        Ok(!read_only? || self.statement_timeout.is_none())
    }
}

async fn follow_url_file(database: Weak<Database>, pool: PgPool) {
    while let Some(options) = database.upgrade().map(|database| database.options()) {
        if let Ok(options) = options {
            pool.set_connect_options(options);
        }
        tokio::time::sleep(FRESH_FOR).await;
    }
}

impl<'p> Executor<'p> for &'p Pool {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(
        self,
        query: E,
    ) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'p: 'e,
    {
        let all = self.in_time(async move {
            let mut transaction = self.begin().await?;
            let results: Vec<_> = transaction.fetch_many(query).try_collect().await?;
            transaction.commit().await?;
            Ok(stream::iter(results).map(Ok))
        });
        all.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(
        self,
        query: E,
    ) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'p: 'e,
    {
        let mut rows = self.fetch(query);
        async move { rows.try_next().await }.boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [PgTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'p: 'e,
    {
        self.connections.prepare_with(sql, parameters)
    }

    fn describe<'e>(self, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<sqlx::Describe<Postgres>>>
    where
        'p: 'e,
    {
        self.connections.describe(sql)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.connections.fmt(f)
    }
}
