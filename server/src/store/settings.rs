//! The one row that all servers share.

use super::{Db, Result, engine::Engine};

/// What changes when something that servers cache has.
#[derive(Clone, Copy, Debug, PartialEq, sqlx::FromRow)]
pub struct Epochs {
    pub rules: i64,
    pub erasure: i64,
    pub schema: i64,
    #[sqlx(flatten)]
    pub engine: Engine,
}

/// Every later schema must answer this query, so that this server learns of it.
pub async fn epochs(db: &mut Db) -> Result<Epochs> {
    sqlx::query_as(
        "SELECT rules_epoch AS rules, erasure_epoch AS erasure, (SELECT max(version) FROM _sqlx_migrations) AS schema,
                (SELECT version FROM engine), (SELECT population FROM engine)
         FROM settings",
    )
    .fetch_one(db)
    .await
}

/// After a change to tokens, policies or signing keys.
pub async fn rules_changed(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE settings SET rules_epoch = rules_epoch + 1").execute(db).await.map(drop)
}

pub async fn cohort_changed(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE settings SET cohort_epoch = cohort_epoch + 1").execute(db).await.map(drop)
}

pub async fn subject_erased(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE settings SET erasure_epoch = erasure_epoch + 1, cohort_epoch = cohort_epoch + 1")
        .execute(db)
        .await
        .map(drop)
}

/// A value sealed under the master key; none in a new database.
pub async fn key_check(db: &mut Db) -> Result<Option<Vec<u8>>> {
    sqlx::query_scalar("SELECT key_check FROM settings").fetch_optional(db).await
}

/// As [`key_check`], and holds off a rotation of the master key until the transaction ends.
pub async fn pin_key(db: &mut Db) -> Result<Vec<u8>> {
    sqlx::query_scalar("SELECT key_check FROM settings FOR KEY SHARE").fetch_one(db).await
}

/// False if another server was first.
pub async fn initialise(db: &mut Db, key_check: &[u8]) -> Result<bool> {
    let insert = sqlx::query("INSERT INTO settings (key_check) VALUES ($1) ON CONFLICT DO NOTHING");
    Ok(insert.bind(key_check).execute(db).await?.rows_affected() == 1)
}

pub async fn replace_key_check(db: &mut Db, key_check: &[u8]) -> Result<()> {
    sqlx::query("SELECT FROM settings FOR UPDATE").execute(&mut *db).await?;
    sqlx::query("UPDATE settings SET key_check = $1").bind(key_check).execute(db).await.map(drop)
}

pub async fn cohort_epoch(db: &mut Db) -> Result<i64> {
    sqlx::query_scalar("SELECT cohort_epoch FROM settings").fetch_one(db).await
}
