//! Tokens, by the hashes of their secrets.

use stridegate_engine::Micros;

use super::{Db, Result};
use crate::role::Role;

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct TokenRow {
    pub name: String,
    pub hash: [u8; 32],
    pub expires_at: Micros,
    pub previous_hash: Option<[u8; 32]>,
    pub previous_expires_at: Micros,
    #[sqlx(try_from = "String")]
    pub role: Role,
    pub all_subjects: bool,
    pub subjects: Vec<String>,
    pub policies: Vec<String>,
    pub inline: bool,
    pub vouch: bool,
    pub present: bool,
    pub rate_limit: i32,
    pub audiences: Vec<String>,
}

pub async fn by_hash(db: &mut Db, hash: &[u8]) -> Result<Option<TokenRow>> {
    sqlx::query_as("SELECT * FROM tokens WHERE hash = $1 OR previous_hash = $1")
        .bind(hash)
        .fetch_optional(db)
        .await
}

/// Those of all secrets, present and previous.
pub async fn hashes(db: &mut Db) -> Result<Vec<[u8; 32]>> {
    let all =
        "SELECT hash FROM tokens UNION ALL SELECT previous_hash FROM tokens WHERE previous_hash IS NOT NULL";
    sqlx::query_scalar(all).fetch_all(db).await
}

/// Locks the row.
pub async fn by_name(db: &mut Db, name: &str) -> Result<Option<TokenRow>> {
    sqlx::query_as("SELECT * FROM tokens WHERE name = $1 FOR UPDATE").bind(name).fetch_optional(db).await
}

pub async fn page(db: &mut Db, after: &str, size: i64) -> Result<Vec<TokenRow>> {
    sqlx::query_as("SELECT * FROM tokens WHERE name > $1 ORDER BY name LIMIT $2")
        .bind(after)
        .bind(size)
        .fetch_all(db)
        .await
}

/// False if the name is taken and `replace` is not set.
pub async fn save(db: &mut Db, token: &TokenRow, replace: bool) -> Result<bool> {
    let saved = sqlx::query(
        "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
         ON CONFLICT (name) DO UPDATE SET
             (hash, expires_at, previous_hash, previous_expires_at, role, all_subjects, subjects,
              policies, inline, vouch, rate_limit, audiences, present)
           = ($2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)
         WHERE $15",
    )
    .bind(&token.name)
    .bind(token.hash)
    .bind(token.expires_at)
    .bind(token.previous_hash)
    .bind(token.previous_expires_at)
    .bind(token.role.name())
    .bind(token.all_subjects)
    .bind(&token.subjects)
    .bind(&token.policies)
    .bind(token.inline)
    .bind(token.vouch)
    .bind(token.rate_limit)
    .bind(&token.audiences)
    .bind(token.present)
    .bind(replace);
    Ok(saved.execute(db).await?.rows_affected() == 1)
}

pub async fn delete(db: &mut Db, name: &str) -> Result<bool> {
    Ok(sqlx::query("DELETE FROM tokens WHERE name = $1").bind(name).execute(db).await?.rows_affected() == 1)
}

/// Takes `names` out of every scope, and returns the tokens that had one.
pub async fn remove_from_scopes(db: &mut Db, names: &[String]) -> Result<Vec<String>> {
    sqlx::query_scalar(
        "UPDATE tokens SET subjects = ARRAY (SELECT name FROM unnest(subjects) name WHERE name <> ALL ($1))
         WHERE subjects && $1 RETURNING name",
    )
    .bind(names)
    .fetch_all(db)
    .await
}
