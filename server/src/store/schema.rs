//! Brings a database to this server's schema.

use sqlx::migrate::Migrator;

use super::Db;

static MIGRATIONS: Migrator = sqlx::migrate!("./migrations");

pub fn newest() -> i64 {
    MIGRATIONS.iter().map(|migration| migration.version).max().unwrap_or(0)
}

pub async fn migrate(db: &mut Db, version: i64) -> anyhow::Result<()> {
    Ok(MIGRATIONS.run_direct(Some(version), db, false).await?)
}
