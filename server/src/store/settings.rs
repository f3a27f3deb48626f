//! The one row that all servers share.

use super::{Db, Result};

/// Counters that rise when something that servers cache has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, sqlx::FromRow)]
pub struct Epochs {
    #[sqlx(rename = "access_epoch")]
    pub access: i64,
    #[sqlx(rename = "erasure_epoch")]
    pub erasure: i64,
}

pub async fn epochs(db: &mut Db) -> Result<Epochs> {
    sqlx::query_as("SELECT access_epoch, erasure_epoch FROM settings").fetch_one(db).await
}

/// After a change to tokens, policies or signing keys.
pub async fn access_changed(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE settings SET access_epoch = access_epoch + 1").execute(db).await.map(drop)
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
