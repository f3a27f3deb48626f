//! Subjects' wrapped keys, and how much each has been used.
//!
//! Nearly all that a key seals comes with a write of a device, which raises that device's revision. So a
//! key's writes are the sum of the subject's revisions and an offset, and counting them costs nothing.

use super::{Db, Result, column, devices, subjects::SubjectRow};

const PAGE: i64 = 1000;

#[derive(sqlx::FromRow)]
pub struct KeyRow {
    pub subject: i64,
    pub wrapped: Vec<u8>,
    pub writes: i64,
}

/// Goes through the keys of all subjects.
#[derive(Default)]
pub struct KeyPages {
    after: i64,
}

impl KeyPages {
    pub async fn next(&mut self, db: &mut Db) -> Result<Option<Vec<KeyRow>>> {
        let query = sqlx::query_as(
            "SELECT id AS subject, wrapped_key AS wrapped,
                 key_writes_offset + (SELECT coalesce(sum(revision), 0)::bigint FROM devices WHERE subject = id) AS writes
             FROM subjects WHERE id > $1 ORDER BY id LIMIT $2",
        );
        let page: Vec<KeyRow> = query.bind(self.after).bind(PAGE).fetch_all(db).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.after = last.subject;
        Ok(Some(page))
    }
}

/// Stores the same keys under another master key, and adds `writes` to the count of each.
pub async fn rewrap(db: &mut Db, keys: &[KeyRow], writes: i64) -> Result<()> {
    sqlx::query(
        "UPDATE subjects s SET wrapped_key = k.key, key_writes_offset = key_writes_offset + $3
         FROM unnest($1, $2) k (id, key) WHERE s.id = k.id",
    )
    .bind(column(keys, |key| key.subject))
    .bind(column(keys, |key| &key.wrapped[..]))
    .bind(writes)
    .execute(db)
    .await
    .map(drop)
}

/// Waits for whoever is writing under the subject's key, and fails those who have only read it.
pub async fn lock(db: &mut Db, subject: i64) -> Result<Option<SubjectRow>> {
    devices::lock_for_adding(db, &[subject]).await?;
    devices::review(db, &[subject]).await?;
    sqlx::query_as("SELECT * FROM subjects WHERE id = $1 FOR UPDATE").bind(subject).fetch_optional(db).await
}

/// Stores a new key, which has no writes yet.
pub async fn replace(db: &mut Db, subject: i64, wrapped_key: &[u8]) -> Result<()> {
    let update = sqlx::query(
        "UPDATE subjects SET wrapped_key = $2,
             key_writes_offset = -(SELECT coalesce(sum(revision), 0) FROM devices WHERE subject = $1)
         WHERE id = $1",
    );
    update.bind(subject).bind(wrapped_key).execute(db).await.map(drop)
}
