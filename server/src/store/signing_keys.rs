//! The keys that sign assertions.

use stridegate_engine::Micros;

use super::{Db, Result};

#[derive(Clone, sqlx::FromRow)]
pub struct SigningKeyRow {
    pub id: String,
    pub created_at: Micros,
    pub private_key: Vec<u8>,
    pub signs_from: Micros,
}

/// The newest first.
pub async fn all(db: &mut Db) -> Result<Vec<SigningKeyRow>> {
    sqlx::query_as("SELECT * FROM signing_keys ORDER BY expires_at DESC NULLS FIRST").fetch_all(db).await
}

/// Adds `key`, and retires the others at `retire_at`.
pub async fn replace(db: &mut Db, key: &SigningKeyRow, retire_at: Micros) -> Result<()> {
    sqlx::query(
        "WITH retired AS (UPDATE signing_keys SET expires_at = $4 WHERE expires_at IS NULL)
         INSERT INTO signing_keys VALUES ($1, $2, NULL, $3, $5)",
    )
    .bind(&key.id)
    .bind(key.created_at)
    .bind(&key.private_key)
    .bind(retire_at)
    .bind(key.signs_from)
    .execute(db)
    .await
    .map(drop)
}

pub async fn delete_all(db: &mut Db) -> Result<()> {
    sqlx::query("DELETE FROM signing_keys").execute(db).await.map(drop)
}
