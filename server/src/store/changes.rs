//! The log of changed answers that Watch follows.

use stridegate_engine::{Micros, trust::Answer};

use super::{Db, Lock, Result, column, lock};

#[derive(Clone, Debug, serde::Serialize, sqlx::FromRow)]
pub struct ChangeRow {
    /// Given by the database.
    pub id: i64,
    pub at: Micros,
    pub subject: String,
    pub device: String,
    pub decision: String,
    pub reason: String,
    pub confidence: f32,
    /// Tokens that are told although the subject is no longer in their scope.
    #[serde(skip)]
    pub also_told: Vec<String>,
}

impl ChangeRow {
    pub fn new(at: Micros, subject: &str, device: String, answer: &Answer) -> Self {
        let (decision, reason) = (answer.decision().name().to_owned(), answer.reason.name().to_owned());
        Self {
            id: 0,
            at,
            subject: subject.to_owned(),
            device,
            decision,
            reason,
            confidence: answer.confidence,
            also_told: Vec::new(),
        }
    }
}

/// Do this last in a transaction. Its lock makes ids commit in order, so that a reader who has seen
/// one id can never later find a lower one.
pub async fn append(db: &mut Db, changes: &[&ChangeRow]) -> Result<()> {
    lock(db, Lock::Changes).await?;
    sqlx::query(
        "INSERT INTO changes (at, subject, device, decision, reason, confidence, also_told)
         SELECT at, subject, device, decision, reason, confidence, string_to_array(told, ' ')
         FROM unnest($1, $2, $3, $4, $5, $6, $7) c (at, subject, device, decision, reason, confidence, told)",
    )
    .bind(column(changes, |change| change.at))
    .bind(column(changes, |change| &*change.subject))
    .bind(column(changes, |change| &*change.device))
    .bind(column(changes, |change| &*change.decision))
    .bind(column(changes, |change| &*change.reason))
    .bind(column(changes, |change| change.confidence))
    .bind(column(changes, |change| change.also_told.join(" ")))
    .execute(db)
    .await
    .map(drop)
}

/// The id up to which changes have expired, and the newest id.
pub async fn bounds(db: &mut Db) -> Result<(i64, i64)> {
    let query = sqlx::query_as(
        "SELECT changes_floor, greatest(changes_floor, (SELECT max(id) FROM changes)) FROM settings",
    );
    query.fetch_one(db).await
}

pub async fn after(db: &mut Db, id: i64, subject: Option<&str>, limit: i64) -> Result<Vec<ChangeRow>> {
    let query = match subject {
        Some(_) => "SELECT * FROM changes WHERE subject = $3 AND id > $1 ORDER BY id LIMIT $2",
        None => "SELECT * FROM changes WHERE $3::text IS NULL AND id > $1 ORDER BY id LIMIT $2",
    };
    sqlx::query_as(query).bind(id).bind(limit).bind(subject).fetch_all(db).await
}

pub async fn forget(db: &mut Db, subject: &str) -> Result<()> {
    sqlx::query("DELETE FROM changes WHERE subject = $1").bind(subject).execute(db).await.map(drop)
}
