//! Open enrollments, and the samples that they have gathered.

use stridegate_engine::{DAY, Micros};

use super::{Db, Result, sealed::Sealed};

/// An enrollment that is not finished in this time is abandoned.
const LIFETIME: Micros = DAY;

#[derive(Clone, Debug, Default, serde::Serialize, sqlx::FromRow)]
pub struct EnrollmentRow {
    pub subject: i64,
    pub id: String,
    pub opened_by: String,
    pub opened_at: Micros,
    pub expires_at: Micros,
    pub adds: bool,
    pub method: String,
    pub consent: String,
    pub gateway: String,
    pub device: Option<String>,
    pub closes_at: Option<Micros>,
    pub pending: bool,
    pub samples: i64,
    /// Samples that did not fit.
    pub dropped: i64,
    /// Why a vouch waits for an operator.
    pub held_because: String,
}

impl EnrollmentRow {
    pub fn new(subject: i64, opened_by: &str, now: Micros) -> Self {
        Self {
            subject,
            id: crate::text::unique_id(),
            opened_by: opened_by.to_owned(),
            opened_at: now,
            expires_at: now + LIFETIME,
            ..Self::default()
        }
    }
}

/// Samples on their way into an enrollment.
pub struct NewPiece {
    pub subject: i64,
    pub enrollment: String,
    pub take: String,
    pub samples: i64,
    pub recording: Vec<u8>,
    /// Whether a gateway's batch left its device accepted.
    pub accepted: bool,
}

#[derive(sqlx::FromRow)]
pub struct PieceRow {
    pub take: String,
    #[sqlx(flatten)]
    pub recording: Sealed,
    pub accepted: bool,
}

pub async fn find(db: &mut Db, subject: i64) -> Result<Option<EnrollmentRow>> {
    sqlx::query_as("SELECT * FROM enrollments WHERE subject = $1").bind(subject).fetch_optional(db).await
}

pub async fn of_subjects(db: &mut Db, subjects: &[i64]) -> Result<Vec<EnrollmentRow>> {
    sqlx::query_as("SELECT * FROM enrollments WHERE subject = ANY ($1)").bind(subjects).fetch_all(db).await
}

pub async fn insert(db: &mut Db, row: &EnrollmentRow) -> Result<()> {
    sqlx::query("INSERT INTO enrollments VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)")
        .bind(row.subject)
        .bind(&row.id)
        .bind(&row.opened_by)
        .bind(row.opened_at)
        .bind(row.expires_at)
        .bind(row.adds)
        .bind(&row.method)
        .bind(&row.consent)
        .bind(&row.gateway)
        .bind(&row.device)
        .bind(row.closes_at)
        .bind(row.pending)
        .execute(db)
        .await
        .map(drop)
}

/// False if it is no longer open, or a recording was added since it was read. A gateway's samples
/// never stop coming, so they do not count.
pub async fn delete(db: &mut Db, row: &EnrollmentRow) -> Result<bool> {
    let delete = sqlx::query(
        "DELETE FROM enrollments WHERE subject = $1 AND id = $2 AND (gateway <> '' OR samples = $3)",
    );
    Ok(delete.bind(row.subject).bind(&row.id).bind(row.samples).execute(db).await?.rows_affected() == 1)
}

/// False if the enrollment is no longer open, or would hold more than `most_samples`.
pub async fn add_piece(db: &mut Db, piece: &NewPiece, most_samples: i64) -> Result<bool> {
    let insert = sqlx::query(
        "WITH counted AS (
             UPDATE enrollments SET samples = samples + $3
             WHERE subject = $1 AND id = $2 AND samples + $3 <= $4 RETURNING subject),
         dropped AS (
             UPDATE enrollments SET dropped = dropped + $3
             WHERE subject = $1 AND id = $2 AND NOT EXISTS (SELECT FROM counted))
         INSERT INTO enrollment_parts (subject, take, recording, accepted) SELECT subject, $5, $6, $7 FROM counted",
    )
    .bind(piece.subject)
    .bind(&piece.enrollment)
    .bind(piece.samples)
    .bind(most_samples)
    .bind(&piece.take)
    .bind(&piece.recording)
    .bind(piece.accepted);
    Ok(insert.execute(db).await?.rows_affected() == 1)
}

/// In order of arrival.
pub async fn pieces(db: &mut Db, open: &EnrollmentRow) -> Result<Vec<PieceRow>> {
    let query = sqlx::query_as(
        "SELECT subject, wrapped_key, take, recording AS bytes, accepted
         FROM enrollments e JOIN enrollment_parts USING (subject) JOIN subjects s ON s.id = subject
         WHERE subject = $1 AND e.id = $2 ORDER BY number",
    );
    query.bind(open.subject).bind(&open.id).fetch_all(db).await
}

/// Vouched enrollments whose time was up at `closed_by`.
pub async fn closed(db: &mut Db, closed_by: Micros) -> Result<Vec<EnrollmentRow>> {
    sqlx::query_as("SELECT * FROM enrollments WHERE pending AND closes_at <= $1 LIMIT 20")
        .bind(closed_by)
        .fetch_all(db)
        .await
}

pub async fn leave_to_operator(db: &mut Db, row: &EnrollmentRow, why: &str) -> Result<bool> {
    let update = sqlx::query(
        "UPDATE enrollments SET pending = false, held_because = $3 WHERE subject = $1 AND id = $2 AND pending",
    );
    Ok(update.bind(row.subject).bind(&row.id).bind(why).execute(db).await?.rows_affected() == 1)
}

/// Leaves to an operator what a gateway sent after a vouch, for some subjects or for all.
pub async fn hold_vouches(db: &mut Db, gateway: &str, subjects: Option<&[String]>) -> Result<()> {
    let update = sqlx::query(
        "UPDATE enrollments SET pending = false, held_because = 'its gateway may no longer send for the subject'
         WHERE pending AND gateway = $1
           AND ($2::text[] IS NULL OR subject IN (SELECT subject FROM names WHERE name = ANY ($2)))",
    );
    update.bind(gateway).bind(subjects).execute(db).await.map(drop)
}
