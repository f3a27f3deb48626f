//! All SQL. Functions take a connection, so that a component can join several in one transaction.
//!
//! The embedded database has one connection: never ask for a second while holding one.

pub mod audit;
pub mod backup;
pub mod changes;
pub mod cohort;
pub mod devices;
#[cfg(feature = "embedded")]
pub mod embedded;
pub mod engine;
pub mod enrollments;
mod error;
pub mod expiry;
pub mod format;
pub mod models;
pub mod policies;
pub mod schema;
pub mod sealed;
pub mod settings;
pub mod signing_keys;
pub mod sketches;
pub mod subject_keys;
pub mod subjects;
pub mod tokens;

use std::time::Duration;

use sqlx::{
    ConnectOptions, Connection, PgPool, Postgres, Transaction, pool::PoolConnection, postgres::PgPoolOptions,
};
pub use sqlx::{PgConnection as Db, Result, postgres::PgConnectOptions as Options};

pub type Tx = Transaction<'static, Postgres>;

/// Every query goes by a key. This keeps a plan that was made while a table was small, or without
/// statistics, from scanning it when it is large. A client that hangs loses its locks.
const SESSION: &str = "SET enable_seqscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off; \
    SET plan_cache_mode = force_generic_plan; SET jit = off; SET client_min_messages = warning";
const EXTERNAL_SESSION: &str = "SET idle_in_transaction_session_timeout = '30s'";

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    embedded: bool,
}

impl Store {
    /// With no number of `connections`, the database is the embedded one.
    pub async fn open(options: Options, connections: Option<u32>) -> anyhow::Result<Self> {
        let embedded = connections.is_none();
        let pool = PgPoolOptions::new()
            .max_connections(connections.unwrap_or(1))
            .acquire_timeout(if embedded { 6 * PATIENCE } else { PATIENCE })
            .max_lifetime(None)
            .idle_timeout(None)
            .test_before_acquire(false)
            .before_acquire(move |db, about| Box::pin(answers(db, !embedded && about.idle_for.as_secs() > 0)))
            .after_release(move |db, _| Box::pin(answers(db, !embedded)))
            .after_connect(move |db, _| {
                Box::pin(async move {
                    sqlx::raw_sql(SESSION).execute(&mut *db).await?;
                    if !embedded {
                        sqlx::raw_sql(EXTERNAL_SESSION).execute(db).await?;
                    }
                    Ok(())
                })
            })
            .connect_with(options.disable_statement_logging())
            .await?;
        Ok(Self { pool, embedded })
    }

    pub async fn connection(&self) -> Result<PoolConnection<Postgres>> {
        self.pool.acquire().await
    }

    pub async fn begin(&self) -> Result<Tx> {
        self.pool.begin().await
    }

    /// Whether other servers can use the same database.
    pub fn may_be_shared(&self) -> bool {
        !self.embedded
    }

    /// Connections that are open, and those of them that are idle.
    pub fn connections(&self) -> (u32, usize) {
        (self.pool.size(), self.pool.num_idle())
    }

    /// The embedded database has no autovacuum and no checkpointer, so the server stands in.
    pub async fn tidy(&self) -> Result<()> {
        if self.embedded {
            sqlx::raw_sql("VACUUM").execute(&self.pool).await?;
            sqlx::raw_sql("CHECKPOINT").execute(&self.pool).await?;
        }
        Ok(())
    }

    pub async fn close(&self) {
        // A stalled database must not hold up a shutdown.
        let _ = tokio::time::timeout(PATIENCE, self.pool.close()).await;
    }
}

/// Fails for a connection that has died or stalled, so that the pool replaces it.
async fn answers(db: &mut Db, check: bool) -> Result<bool> {
    if check {
        tokio::time::timeout(PATIENCE / 2, db.ping()).await.map_err(std::io::Error::from)??;
    }
    Ok(true)
}

/// Locks that are held to the end of a transaction. Take them in this order.
#[derive(Clone, Copy)]
pub enum Lock {
    /// For changes to who serves in cohorts and trees.
    Cohort = 0x5347_0001,
    Changes,
    /// One for each subject, taken before their devices' rows.
    NewDevice,
}

pub async fn lock(db: &mut Db, lock: Lock) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(lock as i64).execute(db).await.map(drop)
}

/// One field of each row, to bind as an array.
fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}
