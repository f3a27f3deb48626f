//! Pages of remembered movement, by which replays are recognised.

use stridegate_engine::Micros;

use super::{Db, Result, column};

/// Pages that are kept of each subject.
pub const KEPT_PAGES: i64 = 32;

#[derive(sqlx::FromRow)]
pub struct PageRow {
    pub subject: i64,
    pub page: i64,
    pub sketch: Vec<u8>,
}

/// Adds sealed pages, each for a subject, and drops the oldest.
pub async fn append(db: &mut Db, pages: &[(i64, &[u8])], now: Micros) -> Result<()> {
    sqlx::query(
        "WITH given AS (
             SELECT subject, sketch, row_number() OVER (PARTITION BY subject ORDER BY place DESC) - 1 AS back
             FROM unnest($1, $2) WITH ORDINALITY g (subject, sketch, place)),
         numbered AS (
             UPDATE subjects s SET last_page = last_page + added
             FROM (SELECT subject, count(*) AS added FROM given GROUP BY subject) g WHERE s.id = g.subject
             RETURNING id, last_page, added),
         dropped AS (
             DELETE FROM sketches USING numbered
             WHERE subject = id AND page <= last_page - $4 AND page > last_page - $4 - added)
         INSERT INTO sketches SELECT subject, last_page - back, $3, sketch
         FROM given JOIN numbered ON id = subject WHERE back < $4",
    )
    .bind(column(pages, |page| page.0))
    .bind(column(pages, |page| page.1))
    .bind(now)
    .bind(KEPT_PAGES)
    .execute(db)
    .await
    .map(drop)
}

/// For each subject, the pages after a number, oldest first.
pub async fn after(db: &mut Db, known: &[(i64, i64)]) -> Result<Vec<PageRow>> {
    sqlx::query_as(
        "SELECT p.subject, p.page, p.sketch FROM unnest($1, $2) k (subject, page)
         JOIN sketches p ON p.subject = k.subject AND p.page > k.page ORDER BY p.page",
    )
    .bind(column(known, |known| known.0))
    .bind(column(known, |known| known.1))
    .fetch_all(db)
    .await
}
