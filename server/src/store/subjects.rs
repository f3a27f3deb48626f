//! Subjects and their names.

use stridegate_engine::Micros;

use super::{Db, Result};
use crate::{
    scope::{Named, Unchecked},
    vault::{MasterKey, SubjectKey},
};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct SubjectRow {
    pub id: i64,
    pub name: String,
    pub created_at: Micros,
    pub wrapped_key: Vec<u8>,
    pub suspended: bool,
    pub version: i32,
    pub model_stamp: i64,
    pub first_page: i64,
    pub last_page: i64,
    pub backlog_pages: f32,
    pub backlog_at: Micros,
}

impl SubjectRow {
    pub fn key(&self, master: &MasterKey) -> crate::error::Result<SubjectKey> {
        master.subject_key(self.id, &self.wrapped_key)
    }
}

impl Named for SubjectRow {
    fn subject_name(&self) -> &str {
        &self.name
    }
}

/// By name or alias.
pub async fn find(db: &mut Db, name: &str) -> Result<Unchecked<SubjectRow>> {
    let query =
        sqlx::query_as("SELECT * FROM subjects WHERE id = (SELECT subject FROM names WHERE name = $1)");
    Ok(Unchecked::new(name, query.bind(name).fetch_optional(db).await?))
}

/// Holds off the subject's erasure, and a change of their key, until the transaction ends.
pub async fn pin(db: &mut Db, id: i64) -> Result<Option<SubjectRow>> {
    sqlx::query_as("SELECT * FROM subjects WHERE id = $1 FOR KEY SHARE").bind(id).fetch_optional(db).await
}

/// Holds off other changes to the subject until the transaction ends.
pub async fn lock(db: &mut Db, id: i64) -> Result<Option<SubjectRow>> {
    sqlx::query_as("SELECT * FROM subjects WHERE id = $1 FOR NO KEY UPDATE").bind(id).fetch_optional(db).await
}

pub async fn by_ids(db: &mut Db, ids: &[i64]) -> Result<Vec<SubjectRow>> {
    sqlx::query_as("SELECT * FROM subjects WHERE id = ANY ($1) ORDER BY id").bind(ids).fetch_all(db).await
}

pub async fn page(db: &mut Db, after: &str, size: i64) -> Result<Vec<SubjectRow>> {
    sqlx::query_as(
        "SELECT s.* FROM names n JOIN subjects s ON s.id = n.subject
         WHERE n.name > $1 AND NOT n.is_alias ORDER BY n.name LIMIT $2",
    )
    .bind(after)
    .bind(size)
    .fetch_all(db)
    .await
}

pub async fn next_id(db: &mut Db) -> Result<i64> {
    sqlx::query_scalar("SELECT nextval('subjects_id_seq')").fetch_one(db).await
}

pub async fn insert(db: &mut Db, id: i64, name: &str, wrapped_key: &[u8], now: Micros) -> Result<SubjectRow> {
    let insert = sqlx::query_as("INSERT INTO subjects VALUES ($1, $2, $3, $4) RETURNING *");
    insert.bind(id).bind(name).bind(now).bind(wrapped_key).fetch_one(db).await
}

/// False if the name is taken.
pub async fn add_name(db: &mut Db, id: i64, name: &str, is_alias: bool) -> Result<bool> {
    let insert = sqlx::query("INSERT INTO names VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
    Ok(insert.bind(name).bind(id).bind(is_alias).execute(db).await?.rows_affected() == 1)
}

pub async fn remove_aliases(db: &mut Db, id: i64, aliases: &[String]) -> Result<()> {
    let delete = sqlx::query("DELETE FROM names WHERE subject = $1 AND is_alias AND name = ANY ($2)");
    delete.bind(id).bind(aliases).execute(db).await.map(drop)
}

pub async fn aliases(db: &mut Db, id: i64) -> Result<Vec<String>> {
    let query =
        sqlx::query_scalar("SELECT name FROM names WHERE subject = $1 AND is_alias ORDER BY name || ''");
    query.bind(id).fetch_all(db).await
}

pub async fn set_suspended(db: &mut Db, id: i64, suspended: bool) -> Result<()> {
    sqlx::query("UPDATE subjects SET suspended = $2 WHERE id = $1")
        .bind(id)
        .bind(suspended)
        .execute(db)
        .await
        .map(drop)
}

/// Makes `version` the present model, or marks that its bytes have changed.
pub async fn set_version(db: &mut Db, id: i64, version: i32) -> Result<()> {
    let update = sqlx::query("UPDATE subjects SET version = $2, model_stamp = model_stamp + 1 WHERE id = $1");
    update.bind(id).bind(version).execute(db).await.map(drop)
}

pub async fn delete(db: &mut Db, id: i64) -> Result<()> {
    sqlx::query("DELETE FROM subjects WHERE id = $1").bind(id).execute(db).await.map(drop)
}
