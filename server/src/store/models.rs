//! Versions of subjects' models, and who serves in the cohort.

use stridegate_engine::{Micros, matching::COHORT_SIZE};

use super::{Db, Result};

/// Versions that are kept of each subject: so many of operators, and so many of vouches.
const KEPT: i64 = 5;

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

/// Adds a version, and drops the oldest of its kind.
pub async fn insert(
    db: &mut Db,
    subject: i64,
    about: &VersionRow,
    signal: &[u8],
    model: &[u8],
    donors: &[i64],
) -> Result<()> {
    sqlx::query(
        "WITH dropped AS (
             DELETE FROM models WHERE subject = $1 AND version IN (
                 SELECT version FROM models WHERE subject = $1 AND vouched = $11 ORDER BY version DESC OFFSET $12 - 1))
         INSERT INTO models VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
    )
    .bind(subject)
    .bind(about.version)
    .bind(about.created_at)
    .bind(&about.created_by)
    .bind(&about.consent)
    .bind(&about.method)
    .bind(&about.parts)
    .bind(donors)
    .bind(signal)
    .bind(model)
    .bind(about.vouched)
    .bind(KEPT)
    .execute(db)
    .await
    .map(drop)
}

pub async fn rebuilt(db: &mut Db, subject: i64, version: i32, model: &[u8], donors: &[i64]) -> Result<()> {
    let update = sqlx::query("UPDATE models SET model = $3, donors = $4 WHERE subject = $1 AND version = $2");
    update.bind(subject).bind(version).bind(model).bind(donors).execute(db).await.map(drop)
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
pub async fn models(db: &mut Db, subjects: &[i64], versions: &[i32]) -> Result<Vec<(i64, Vec<u8>)>> {
    sqlx::query_as(
        "SELECT subject, model FROM unnest($1, $2) k (subject, version) JOIN models USING (subject, version)
         WHERE model IS NOT NULL",
    )
    .bind(subjects)
    .bind(versions)
    .fetch_all(db)
    .await
}

/// A version's method and its sealed signal.
pub async fn signal(db: &mut Db, subject: i64, version: i32) -> Result<Option<(String, Vec<u8>)>> {
    let query = sqlx::query_as("SELECT method, signal FROM models WHERE subject = $1 AND version = $2");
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

/// Up to `each` members for each of `parts`; for all parts if none is named.
pub async fn cohort(db: &mut Db, parts: &[String], each: usize) -> Result<Vec<i64>> {
    sqlx::query_scalar(
        "SELECT DISTINCT subject FROM (
             SELECT subject, row_number() OVER (PARTITION BY part ORDER BY subject) AS place FROM cohort
             WHERE $1 = '{}' OR part = ANY ($1)) members
         WHERE place <= $2",
    )
    .bind(parts)
    .bind(each as i64)
    .fetch_all(db)
    .await
}

/// Gives `subject` the places that are free at `parts`, in place of any it had. True if it has or
/// had one. The caller holds [`super::Lock::Cohort`].
pub async fn join_cohort(db: &mut Db, subject: i64, parts: &[String]) -> Result<bool> {
    let left = sqlx::query("DELETE FROM cohort WHERE subject = $1").bind(subject).execute(&mut *db).await?;
    let joined = sqlx::query(
        "INSERT INTO cohort SELECT $1, wanted FROM unnest($2) wanted
         WHERE (SELECT count(*) FROM cohort WHERE part = wanted) < $3",
    );
    let joined = joined.bind(subject).bind(parts).bind(COHORT_SIZE as i64).execute(db).await?;
    Ok(left.rows_affected() + joined.rows_affected() > 0)
}

/// Hands each place of `subject` to the first other subject who was enrolled at that part.
pub async fn leave_cohort(db: &mut Db, subject: i64) -> Result<()> {
    sqlx::query(
        "INSERT INTO cohort SELECT heir.subject, place.part FROM cohort place, LATERAL (
             SELECT m.subject FROM models m JOIN subjects s ON s.id = m.subject AND s.version = m.version
             WHERE place.part = ANY (m.parts)
               AND NOT EXISTS (SELECT FROM cohort c WHERE c.subject = m.subject AND c.part = place.part)
             ORDER BY m.subject LIMIT 1) heir
         WHERE place.subject = $1",
    )
    .bind(subject)
    .execute(db)
    .await
    .map(drop)
}
