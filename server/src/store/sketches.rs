//! Remembered movement, by which replays are recognised.

use stridegate_engine::trust::Backlog;

use super::{Db, Result, column, sealed::Sealed};

#[derive(sqlx::FromRow)]
pub struct PageRow {
    pub page: i64,
    #[sqlx(flatten)]
    pub sketch: Sealed,
}

/// Sealed pages for one subject, and their backlog with those.
pub struct NewPages {
    pub subject: i64,
    pub pages: Vec<Vec<u8>>,
    pub backlog: Backlog,
}

/// Adds the pages, and drops those that the backlog no longer keeps.
pub async fn append(db: &mut Db, subjects: &[&NewPages]) -> Result<()> {
    let pages: Vec<_> =
        subjects.iter().flat_map(|new| new.pages.iter().map(|page| (new.subject, page))).collect();
    sqlx::query(
        "WITH numbered AS (
             UPDATE subjects s SET last_page = last_page + added, backlog_pages = g.pages, backlog_at = g.at,
                 first_page = greatest(first_page, last_page + added - kept + 1)
             FROM unnest($1, $2, $3, $4, $5) g (id, added, kept, pages, at) WHERE s.id = g.id
             RETURNING s.id, first_page, last_page, g.at),
         dropped AS (DELETE FROM sketches USING numbered WHERE subject = id AND page < first_page)
         INSERT INTO sketches
         SELECT subject, last_page + 1 - row_number() OVER (PARTITION BY subject ORDER BY place DESC), at, sketch
         FROM unnest($6, $7) WITH ORDINALITY p (subject, sketch, place) JOIN numbered ON id = subject",
    )
    .bind(column(subjects, |new| new.subject))
    .bind(column(subjects, |new| new.pages.len() as i64))
    .bind(column(subjects, |new| new.backlog.pages_to_keep() as i64))
    .bind(column(subjects, |new| new.backlog.pages))
    .bind(column(subjects, |new| new.backlog.at))
    .bind(column(&pages, |(subject, _)| *subject))
    .bind(column(&pages, |(_, page)| &page[..]))
    .execute(db)
    .await
    .map(drop)
}

/// For each subject, the pages after a number, oldest first.
pub async fn after(db: &mut Db, last_read: &[(i64, i64)]) -> Result<Vec<PageRow>> {
    sqlx::query_as(
        "SELECT p.subject, wrapped_key, p.page, p.sketch AS bytes
         FROM unnest($1, $2) k (subject, page) JOIN subjects ON id = k.subject
         JOIN sketches p ON p.subject = k.subject AND p.page > k.page ORDER BY p.page",
    )
    .bind(column(last_read, |last_read| last_read.0))
    .bind(column(last_read, |last_read| last_read.1))
    .fetch_all(db)
    .await
}

/// What these subjects enrolled that is not in their present model.
pub async fn enrolled(db: &mut Db, subjects: &[i64]) -> Result<Vec<Sealed>> {
    let query = sqlx::query_as(
        "SELECT subject, wrapped_key, sketch AS bytes FROM enrolled_sketches JOIN subjects ON id = subject
         WHERE subject = ANY ($1)",
    );
    query.bind(subjects).fetch_all(db).await
}

pub async fn save_enrolled(db: &mut Db, subject: i64, sketch: &[u8]) -> Result<()> {
    let save =
        "INSERT INTO enrolled_sketches VALUES ($1, $2) ON CONFLICT (subject) DO UPDATE SET sketch = $2";
    sqlx::query(save).bind(subject).bind(sketch).execute(db).await.map(drop)
}
