//! The log of changed answers that Watch follows.

use std::ops::RangeInclusive;

use sqlx::{FromRow, Row, postgres::PgRow};
use stridegate_engine::{
    Micros,
    trust::{Answer, Reason, UnansweredReject},
};

use super::{Db, Lock, Result, column, lock};

#[derive(Debug)]
pub struct Change {
    pub at: Micros,
    pub subject: String,
    /// Empty for the subject as a whole.
    pub device: String,
    pub reason: Reason,
    pub confidence: f32,
    pub since: Option<Micros>,
    pub last_reject: Option<UnansweredReject>,
    /// Tokens that are told although the subject is no longer in their scope.
    pub also_told: Vec<String>,
}

pub struct ChangeRow {
    pub id: i64,
    pub change: Change,
}

impl Change {
    pub fn new(at: Micros, subject: &str, device: String, answer: &Answer) -> Self {
        Self {
            at,
            subject: subject.to_owned(),
            device,
            reason: answer.reason,
            confidence: answer.confidence,
            since: answer.since,
            last_reject: answer.last_reject,
            also_told: Vec::new(),
        }
    }
}

impl FromRow<'_, PgRow> for ChangeRow {
    fn from_row(row: &PgRow) -> Result<Self> {
        let reason = Reason::named(row.try_get("reason")?);
        let (rejected_at, is_takeover): (Option<_>, _) =
            (row.try_get("rejected_at")?, row.try_get("is_takeover")?);
        let change = Change {
            at: row.try_get("at")?,
            subject: row.try_get("subject")?,
            device: row.try_get("device")?,
            reason: reason.ok_or_else(|| sqlx::Error::Decode("an unknown reason".into()))?,
            confidence: row.try_get("confidence")?,
            since: row.try_get("since")?,
            last_reject: rejected_at.map(|at| UnansweredReject { at, is_takeover }),
            also_told: row.try_get("also_told")?,
        };
        Ok(Self { id: row.try_get("id")?, change })
    }
}

/// Do this last in a transaction. Its lock makes ids commit in order, so that a reader who has seen
/// one id can never later find a lower one.
pub async fn append(db: &mut Db, changes: &[Change]) -> Result<()> {
    lock(db, Lock::Changes).await?;
    sqlx::query(
        "INSERT INTO changes (at, subject, device, decision, reason, confidence, since, rejected_at, is_takeover, also_told)
         SELECT at, subject, device, decision, reason, confidence, since, rejected_at, is_takeover, string_to_array(told, ' ')
         FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             c (at, subject, device, decision, reason, confidence, since, rejected_at, is_takeover, told)",
    )
    .bind(column(changes, |change| change.at))
    .bind(column(changes, |change| &*change.subject))
    .bind(column(changes, |change| &*change.device))
    .bind(column(changes, |change| change.reason.decision().name()))
    .bind(column(changes, |change| change.reason.name()))
    .bind(column(changes, |change| change.confidence))
    .bind(column(changes, |change| change.since))
    .bind(column(changes, |change| change.last_reject.map(|reject| reject.at)))
    .bind(column(changes, |change| change.last_reject.is_some_and(|reject| reject.is_takeover)))
    .bind(column(changes, |change| change.also_told.join(" ")))
    .execute(db)
    .await
    .map(drop)
}

/// From the id up to which changes have expired, to the newest.
pub async fn cursors(db: &mut Db) -> Result<RangeInclusive<i64>> {
    let query = sqlx::query_as(
        "SELECT changes_floor, greatest(changes_floor, (SELECT max(id) FROM changes)) FROM settings",
    );
    let (floor, newest) = query.fetch_one(db).await?;
    Ok(floor..=newest)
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
