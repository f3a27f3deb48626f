//! Who serves in the cohort. Whoever changes it holds [`super::Lock::Cohort`].

use super::{Db, Result};

/// Up to `each` members for each of `parts`; for all parts if none is named.
pub async fn members(db: &mut Db, parts: &[String], each: usize) -> Result<Vec<i64>> {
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
/// had one.
pub async fn join(db: &mut Db, subject: i64, parts: &[String], size: usize) -> Result<bool> {
    let left = sqlx::query("DELETE FROM cohort WHERE subject = $1").bind(subject).execute(&mut *db).await?;
    let joined = sqlx::query(
        "INSERT INTO cohort SELECT $1, wanted FROM unnest($2) wanted
         WHERE (SELECT count(*) FROM cohort WHERE part = wanted) < $3",
    );
    let joined = joined.bind(subject).bind(parts).bind(size as i64).execute(db).await?;
    Ok(left.rows_affected() + joined.rows_affected() > 0)
}

/// Hands each place of `subject` to the first other subject who was enrolled at that part.
pub async fn leave(db: &mut Db, subject: i64) -> Result<()> {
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
