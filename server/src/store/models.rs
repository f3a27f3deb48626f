//! Versions of subjects' models.

use stridegate_engine::Micros;

use super::{Db, Result, sealed::Sealed};

#[derive(Clone, Debug, serde::Serialize, sqlx::FromRow)]
pub struct VersionRow {
    pub version: i32,
    pub created_at: Micros,
    pub created_by: String,
    pub consent: String,
    pub method: String,
    pub parts: Vec<String>,
    pub vouched: bool,
}

#[derive(sqlx::FromRow)]
pub struct SignalRow {
    pub method: String,
    #[sqlx(flatten)]
    pub signal: Sealed,
}

/// What training makes of a version's signal.
pub struct Made<'a> {
    pub model: Vec<u8>,
    pub donors: &'a [i64],
    pub fingerprints: &'a [i64],
}

/// Adds a version, and keeps only the newest `kept` of its kind.
pub async fn insert(
    db: &mut Db,
    subject: i64,
    about: &VersionRow,
    signal: &[u8],
    made: &Made<'_>,
    kept: i64,
) -> Result<()> {
    sqlx::query(
        "WITH dropped AS (
             DELETE FROM models WHERE subject = $1 AND version IN (
                 SELECT version FROM models WHERE subject = $1 AND vouched = $11 ORDER BY version DESC OFFSET $13 - 1))
         INSERT INTO models VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
    )
    .bind(subject)
    .bind(about.version)
    .bind(about.created_at)
    .bind(&about.created_by)
    .bind(&about.consent)
    .bind(&about.method)
    .bind(&about.parts)
    .bind(made.donors).bind(signal).bind(&made.model).bind(about.vouched).bind(made.fingerprints)
    .bind(kept)
    .execute(db)
    .await
    .map(drop)
}

pub async fn rebuilt(db: &mut Db, subject: i64, version: i32, made: &Made<'_>) -> Result<()> {
    let update = sqlx::query(
        "UPDATE models SET model = $3, donors = $4, fingerprints = $5 WHERE subject = $1 AND version = $2",
    );
    update
        .bind(subject)
        .bind(version)
        .bind(&made.model)
        .bind(made.donors)
        .bind(made.fingerprints)
        .execute(db)
        .await
        .map(drop)
}

/// A few subjects other than `subject` who have any of `fingerprints`, those with most first.
pub async fn sharing(db: &mut Db, subject: i64, fingerprints: &[i64]) -> Result<Vec<i64>> {
    let query = sqlx::query_scalar(
        "SELECT subject FROM (SELECT subject, fingerprints FROM models WHERE fingerprints && $2 AND subject <> $1 LIMIT 64) found,
             unnest(fingerprints) print
         WHERE print = ANY ($2) GROUP BY subject ORDER BY count(*) DESC, subject LIMIT 4",
    );
    query.bind(subject).bind(fingerprints).fetch_all(db).await
}

/// Newest first.
pub async fn versions(db: &mut Db, subject: i64) -> Result<Vec<VersionRow>> {
    sqlx::query_as(
        "SELECT version, created_at, created_by, consent, method, parts, vouched FROM models
         WHERE subject = $1 ORDER BY version DESC",
    )
    .bind(subject)
    .fetch_all(db)
    .await
}

/// The sealed models of these subjects and versions, where they need no rebuilding.
pub async fn models(db: &mut Db, subjects: &[i64], versions: &[i32]) -> Result<Vec<Sealed>> {
    sqlx::query_as(
        "SELECT subject, wrapped_key, model AS bytes
         FROM unnest($1, $2) k (subject, version) JOIN models USING (subject, version) JOIN subjects ON id = subject
         WHERE model IS NOT NULL",
    )
    .bind(subjects)
    .bind(versions)
    .fetch_all(db)
    .await
}

pub async fn signal(db: &mut Db, subject: i64, version: i32) -> Result<Option<SignalRow>> {
    let query = sqlx::query_as(
        "SELECT subject, wrapped_key, method, signal AS bytes FROM models m JOIN subjects ON id = subject
         WHERE subject = $1 AND m.version = $2",
    );
    query.bind(subject).bind(version).fetch_optional(db).await
}

/// Drops every model whose trees learned from `donor`. Each is rebuilt when it is next needed.
pub async fn forget_donor(db: &mut Db, donor: i64) -> Result<()> {
    sqlx::query(
        "WITH dropped AS (
             UPDATE models SET model = NULL, donors = '{}' WHERE donors <> '{}' AND donors @> ARRAY[$1]
             RETURNING subject)
         UPDATE subjects SET model_stamp = model_stamp + 1 WHERE id IN (SELECT subject FROM dropped)",
    )
    .bind(donor)
    .execute(db)
    .await
    .map(drop)
}
