//! The evidence of each subject on each device. Reads and writes take many devices at once, so
//! that many batches share one commit.

use stridegate_engine::Micros;

use super::{Db, Result, column, subjects::SubjectRow};

#[derive(Clone, Debug, Default, sqlx::FromRow)]
#[sqlx(default)]
pub struct DeviceRow {
    pub subject: i64,
    pub gateway: String,
    #[sqlx(rename = "device")]
    pub name: String,
    /// Zero for a device that has no row yet.
    pub revision: i64,
    pub heard_at: Micros,
    #[sqlx(rename = "scored_by")]
    pub version: i32,
    pub failures: i32,
    pub locked_until: Micros,
    pub announced: String,
    pub will_change: bool,
    pub changes_at: Micros,
    pub summary: Option<Vec<u8>>,
    pub state: Option<Vec<u8>>,
    pub sketch: Option<Vec<u8>>,
    pub tails: Option<Vec<u8>>,
}

/// A subject and their devices.
#[derive(Clone, Debug)]
pub struct Worn {
    pub subject: SubjectRow,
    pub devices: Vec<DeviceRow>,
    pub enrolling: bool,
    pub cohort_epoch: i64,
    pub access_epoch: i64,
}

#[derive(sqlx::FromRow)]
struct Joined {
    place: i64,
    #[sqlx(default)]
    enrolling: bool,
    #[sqlx(default)]
    cohort_epoch: i64,
    #[sqlx(default)]
    access_epoch: i64,
    #[sqlx(flatten)]
    subject: SubjectRow,
}

/// A subject's name or alias, a gateway and a device.
pub type Key<'a> = (&'a str, &'a str, &'a str);

/// For each of `names`, what Verify needs.
pub async fn read_summaries(db: &mut Db, names: &[&str]) -> Result<Vec<Option<Worn>>> {
    let query = sqlx::query(
        "SELECT k.place, s.*, d.subject, d.gateway, d.name AS device, d.version AS scored_by, d.failures,
                d.locked_until, d.summary
         FROM unnest($1::text[]) WITH ORDINALITY k (name, place)
         JOIN names n ON n.name = k.name COLLATE \"C\" JOIN subjects s ON s.id = n.subject
         LEFT JOIN devices d ON d.subject = s.id",
    );
    grouped(query.bind(names).fetch_all(db).await?, names.len())
}

/// For each of `keys`, that device's whole row, and the sketches of the subject's other devices.
pub async fn read_states(db: &mut Db, keys: &[Key<'_>]) -> Result<Vec<Option<Worn>>> {
    let query = sqlx::query(
        "SELECT k.place, s.*, d.subject, d.gateway, d.name AS device, d.revision, d.heard_at,
                d.version AS scored_by, d.failures, d.locked_until, d.announced, d.summary, d.sketch,
                CASE WHEN (d.gateway, d.name) = (k.gateway, k.device) THEN d.state END AS state,
                CASE WHEN (d.gateway, d.name) = (k.gateway, k.device) THEN d.tails END AS tails,
                e.subject IS NOT NULL AS enrolling, (SELECT cohort_epoch FROM settings),
                (SELECT access_epoch FROM settings)
         FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY k (name, gateway, device, place)
         JOIN names n ON n.name = k.name COLLATE \"C\" JOIN subjects s ON s.id = n.subject
         LEFT JOIN enrollments e ON e.subject = s.id
         LEFT JOIN devices d ON d.subject = s.id",
    )
    .bind(column(keys, |key| key.0))
    .bind(column(keys, |key| key.1))
    .bind(column(keys, |key| key.2));
    grouped(query.fetch_all(db).await?, keys.len())
}

fn grouped(rows: Vec<sqlx::postgres::PgRow>, count: usize) -> Result<Vec<Option<Worn>>> {
    use sqlx::{FromRow, Row};
    let mut found = vec![None; count];
    for row in &rows {
        let Joined { place, enrolling, cohort_epoch, access_epoch, subject } = Joined::from_row(row)?;
        let worn = found[place as usize - 1].get_or_insert(Worn {
            subject,
            devices: Vec::new(),
            enrolling,
            cohort_epoch,
            access_epoch,
        });
        if row.try_get::<Option<i64>, _>("subject")?.is_some() {
            worn.devices.push(DeviceRow::from_row(row)?);
        }
    }
    Ok(found)
}

/// Every column of a subject's devices.
pub async fn of_subject(db: &mut Db, subject: i64) -> Result<Vec<DeviceRow>> {
    let query = sqlx::query_as(
        "SELECT *, name AS device, version AS scored_by FROM devices WHERE subject = $1 ORDER BY gateway, name",
    );
    query.bind(subject).fetch_all(db).await
}

/// Writes each row whose revision is still the one that was read, and returns those rows' keys.
pub async fn write(db: &mut Db, rows: &[&DeviceRow]) -> Result<Vec<(i64, String, String)>> {
    sqlx::query_as(
        "WITH given AS (
             SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15)
                 AS g (subject, gateway, name, revision, heard_at, version, failures, locked_until,
                       announced, will_change, changes_at, summary, state, sketch, tails)),
         updated AS (
             UPDATE devices d SET
                 (revision, heard_at, version, failures, locked_until, announced, will_change,
                  changes_at, has_tails, summary, state, sketch, tails)
               = (g.revision + 1, g.heard_at, g.version, g.failures, g.locked_until, g.announced,
                  g.will_change, g.changes_at, g.tails IS NOT NULL, g.summary, g.state, g.sketch, g.tails)
             FROM given g
             WHERE (d.subject, d.gateway, d.name, d.revision) = (g.subject, g.gateway, g.name, g.revision)
             RETURNING d.subject, d.gateway, d.name),
         inserted AS (
             INSERT INTO devices
             SELECT subject, gateway, name, 1, heard_at, version, failures, locked_until, announced,
                    will_change, changes_at, tails IS NOT NULL, summary, state, sketch, tails
             FROM given WHERE revision = 0 AND EXISTS (SELECT FROM subjects WHERE id = subject FOR KEY SHARE)
                 AND (gateway = '' OR EXISTS (SELECT FROM tokens t WHERE t.name = gateway FOR KEY SHARE))
             ON CONFLICT DO NOTHING
             RETURNING subject, gateway, name)
         SELECT * FROM updated UNION ALL SELECT * FROM inserted",
    )
    .bind(column(rows, |row| row.subject))
    .bind(column(rows, |row| &*row.gateway))
    .bind(column(rows, |row| &*row.name))
    .bind(column(rows, |row| row.revision))
    .bind(column(rows, |row| row.heard_at))
    .bind(column(rows, |row| row.version))
    .bind(column(rows, |row| row.failures))
    .bind(column(rows, |row| row.locked_until))
    .bind(column(rows, |row| &*row.announced))
    .bind(column(rows, |row| row.will_change))
    .bind(column(rows, |row| row.changes_at))
    .bind(column(rows, |row| row.summary.as_deref()))
    .bind(column(rows, |row| row.state.as_deref()))
    .bind(column(rows, |row| row.sketch.as_deref()))
    .bind(column(rows, |row| row.tails.as_deref()))
    .fetch_all(db)
    .await
}

/// The subject, gateway and name of devices whose answer time has changed.
pub async fn due(db: &mut Db, now: Micros, limit: i64) -> Result<Vec<(String, String, String)>> {
    sqlx::query_as(
        "SELECT s.name, d.gateway, d.name FROM devices d JOIN subjects s ON s.id = d.subject
         WHERE d.will_change AND d.changes_at <= $1 LIMIT $2",
    )
    .bind(now)
    .bind(limit)
    .fetch_all(db)
    .await
}

/// Has a subject's answers looked at again, after something other than a batch changed them.
pub async fn review(db: &mut Db, subject: i64, unlock: bool) -> Result<()> {
    sqlx::query(
        "UPDATE devices SET revision = revision + 1, will_change = gateway <> '', changes_at = 0,
             failures = CASE WHEN $2 THEN 0 ELSE failures END,
             locked_until = CASE WHEN $2 THEN 0 ELSE locked_until END
         WHERE subject = $1",
    )
    .bind(subject)
    .bind(unlock)
    .execute(db)
    .await
    .map(drop)
}

/// Has every standing answer looked at again, after the default policy changed.
pub async fn review_all(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE devices SET revision = revision + 1, changes_at = 0 WHERE will_change")
        .execute(db)
        .await
        .map(drop)
}

/// Voids the evidence that a gateway sent, of some subjects or of all. Lockouts and sketches stay.
/// Of all, what was vouched for waits for an operator.
pub async fn void(db: &mut Db, gateway: &str, subjects: Option<&[String]>) -> Result<()> {
    sqlx::query(
        "WITH held AS (UPDATE enrollments SET pending = false WHERE gateway = $1 AND $2::text[] IS NULL)
         UPDATE devices SET revision = revision + 1, summary = NULL, state = NULL, tails = NULL,
             has_tails = false, will_change = true, changes_at = 0
         WHERE gateway = $1 AND ($2::text[] IS NULL OR subject IN (SELECT subject FROM names WHERE name = ANY ($2)))",
    )
    .bind(gateway)
    .bind(subjects)
    .execute(db)
    .await
    .map(drop)
}
