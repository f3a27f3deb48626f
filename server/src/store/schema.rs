//! Brings a database to this server's schema.
//!
//! Each migration is one transaction, so one that is killed leaves nothing, and runs again at the next start.

use sqlx::migrate::Migrator;

use super::{Db, Result};

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations");

#[derive(Debug, thiserror::Error)]
#[error("a newer Stridegate has upgraded the database to schema {0}, and this one knows only {newest}; run the newer one", newest = newest())]
pub struct TooNew(i64);

pub fn newest() -> i64 {
    MIGRATIONS.iter().map(|migration| migration.version).max().unwrap_or(0)
}

/// Zero for an empty database.
pub async fn present(db: &mut Db) -> Result<i64> {
    let has_begun = sqlx::query_scalar("SELECT to_regclass('_sqlx_migrations') IS NOT NULL");
    if has_begun.fetch_one(&mut *db).await? {
        sqlx::query_scalar("SELECT coalesce(max(version), 0) FROM _sqlx_migrations").fetch_one(db).await
    } else {
        Ok(0)
    }
}

pub fn check(version: i64) -> Result<(), TooNew> {
    if version <= newest() { Ok(()) } else { Err(TooNew(version)) }
}

pub async fn upgrade(db: &mut Db) -> anyhow::Result<()> {
    let version = present(db).await?;
    check(version)?;
    if (1..newest()).contains(&version) {
        tracing::info!(from = version, to = newest(), "upgrading the database's schema");
    }
    migrate(db, newest()).await
}

pub(super) async fn migrate(db: &mut Db, version: i64) -> anyhow::Result<()> {
    Ok(MIGRATIONS.run_direct(Some(version), db, false).await?)
}
