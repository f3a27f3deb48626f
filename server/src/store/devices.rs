//! Each subject's devices. Reads and writes take many at once, so that many batches share one commit.

use std::collections::{BTreeMap, HashMap};

use sqlx::{FromRow, Row, postgres::PgRow};
use stridegate_engine::{Micros, device::Lockout};

use super::{Db, Result, column, subjects::SubjectRow};
use crate::scope::{Named, Unchecked};

/// The columns of a [`StatusRow`], from `devices d`.
macro_rules! status_columns {
    () => {
        "d.gateway, d.name AS device, d.revision, d.version AS scored_by, d.failures, d.has_matched,
         d.locked_until, d.gateway_locked_until, d.orphaned, d.summary, d.presence, d.confirmed_at, d.rejected_at"
    };
}

/// Which of a subject's devices.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, FromRow)]
pub struct DeviceName {
    pub gateway: String,
    pub device: String,
}

/// A device, by a name or an alias of its subject.
#[derive(Clone, Debug, PartialEq, Eq, Hash, FromRow)]
pub struct DeviceAddress {
    pub subject: String,
    #[sqlx(flatten)]
    pub name: DeviceName,
}

/// What Verify needs of a device.
#[derive(Clone, Debug)]
pub struct StatusRow {
    pub name: DeviceName,
    /// Zero for a device that has no row yet.
    pub revision: i64,
    pub scored_by: i32,
    pub lockout: Lockout,
    /// Its gateway can no longer send for the subject.
    pub orphaned: bool,
    pub summary: Option<Vec<u8>>,
    pub presence: Option<Vec<u8>>,
    pub confirmed_at: Option<Micros>,
    pub rejected_at: Option<Micros>,
}

#[derive(Clone, Debug, FromRow)]
pub struct DeviceRow {
    #[sqlx(flatten)]
    pub status: StatusRow,
    pub heard_at: Micros,
    pub announced: String,
    pub review_at: Option<Micros>,
    pub state: Option<Vec<u8>>,
    pub sketch: Option<Vec<u8>>,
    pub streams: Option<Vec<u8>>,
    pub vouched_by: String,
    pub last_walk: Option<Vec<u8>>,
    pub last_walk_until: Option<Micros>,
    pub today: Option<Vec<u8>>,
    pub today_until: Option<Micros>,
}

/// What scoring needs of the subject's devices that have no batch.
#[derive(Debug, FromRow)]
pub struct BystanderRow {
    #[sqlx(flatten)]
    pub status: StatusRow,
    pub sketch: Option<Vec<u8>>,
}

/// A subject, and the status of each of their devices.
#[derive(Clone, Debug)]
pub struct SubjectStatus {
    pub subject: SubjectRow,
    pub devices: Vec<StatusRow>,
}

/// A subject's devices, read in order to change some of them.
#[derive(Debug)]
pub struct SubjectDevices {
    pub subject: SubjectRow,
    pub is_enrolling: bool,
    pub asked: BTreeMap<DeviceName, DeviceRow>,
    pub bystanders: BTreeMap<DeviceName, BystanderRow>,
}

#[derive(Debug, Default)]
pub struct ReadDevices {
    /// For each address, its subject's id, if there is such a subject.
    pub owners: Vec<Option<i64>>,
    pub subjects: HashMap<i64, SubjectDevices>,
    pub cohort_epoch: i64,
    pub rules_epoch: i64,
}

impl DeviceName {
    /// That of the row in which inline Verify keeps its lockout and its sketch.
    pub const INLINE: Self = Self { gateway: String::new(), device: String::new() };

    pub fn is_inline(&self) -> bool {
        self.gateway.is_empty()
    }
}

impl std::fmt::Display for DeviceName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_inline() { f.write_str("inline") } else { write!(f, "{}/{}", self.gateway, self.device) }
    }
}

impl FromRow<'_, PgRow> for StatusRow {
    fn from_row(row: &PgRow) -> Result<Self> {
        Ok(Self {
            name: DeviceName::from_row(row)?,
            revision: row.try_get("revision")?,
            scored_by: row.try_get("scored_by")?,
            lockout: Lockout {
                failures: row.try_get::<i32, _>("failures")? as u32,
                has_matched: row.try_get("has_matched")?,
                own_until: row.try_get("locked_until")?,
                gateway_until: row.try_get("gateway_locked_until")?,
            },
            orphaned: row.try_get("orphaned")?,
            summary: row.try_get("summary")?,
            presence: row.try_get("presence")?,
            confirmed_at: row.try_get("confirmed_at")?,
            rejected_at: row.try_get("rejected_at")?,
        })
    }
}

impl Named for SubjectStatus {
    fn subject_name(&self) -> &str {
        &self.subject.name
    }
}

impl SubjectDevices {
    pub fn statuses(&self) -> impl Iterator<Item = &StatusRow> {
        self.asked.values().map(|row| &row.status).chain(self.bystanders.values().map(|row| &row.status))
    }
}

/// One entry for each of `names`. Only an enrolled subject is found.
pub async fn read_statuses(db: &mut Db, names: &[String]) -> Result<Vec<Unchecked<SubjectStatus>>> {
    let query = sqlx::query(concat!(
        "SELECT k.place, s.*, ",
        status_columns!(),
        " FROM unnest($1::text[]) WITH ORDINALITY k (name, place)
         JOIN names n ON n.name = k.name COLLATE \"C\" JOIN subjects s ON s.id = n.subject AND s.version > 0
         LEFT JOIN devices d ON d.subject = s.id AND d.gateway <> ''"
    ));
    let mut found = vec![None; names.len()];
    for row in query.bind(names).fetch_all(db).await? {
        let subject = SubjectRow::from_row(&row)?;
        let entry = found[place(&row)?].get_or_insert(SubjectStatus { subject, devices: Vec::new() });
        if has_device(&row)? {
            entry.devices.push(StatusRow::from_row(&row)?);
        }
    }
    Ok(names.iter().zip(found).map(|(name, found)| Unchecked::new(name, found)).collect())
}

pub async fn read(db: &mut Db, addresses: &[&DeviceAddress]) -> Result<ReadDevices> {
    let query = sqlx::query(concat!(
        "SELECT k.place, s.*, e.subject IS NOT NULL AS enrolling, asked, ",
        status_columns!(),
        ", d.heard_at, d.announced, CASE WHEN d.will_change THEN d.changes_at END AS review_at, d.sketch,
           CASE WHEN asked THEN d.state END AS state, CASE WHEN asked THEN d.streams END AS streams,
           CASE WHEN asked THEN d.last_walk END AS last_walk, CASE WHEN asked THEN d.today END AS today,
           d.vouched_by, d.last_walk_until, d.today_until,
           (SELECT cohort_epoch FROM settings), (SELECT rules_epoch FROM settings)
         FROM unnest($1::text[], $2::text[], $3::text[]) WITH ORDINALITY k (name, gateway, device, place)
         JOIN names n ON n.name = k.name COLLATE \"C\" JOIN subjects s ON s.id = n.subject
         LEFT JOIN enrollments e ON e.subject = s.id
         LEFT JOIN devices d ON d.subject = s.id,
         LATERAL (SELECT (d.gateway, d.name) = (k.gateway, k.device) AS asked) a"
    ))
    .bind(column(addresses, |address| &*address.subject))
    .bind(column(addresses, |address| &*address.name.gateway))
    .bind(column(addresses, |address| &*address.name.device));

    let mut read = ReadDevices { owners: vec![None; addresses.len()], ..ReadDevices::default() };
    for row in query.fetch_all(db).await? {
        let (subject, is_enrolling) = (SubjectRow::from_row(&row)?, row.try_get("enrolling")?);
        read.cohort_epoch = row.try_get("cohort_epoch")?;
        read.rules_epoch = row.try_get("rules_epoch")?;
        read.owners[place(&row)?] = Some(subject.id);
        let devices = read.subjects.entry(subject.id).or_insert(SubjectDevices {
            subject,
            is_enrolling,
            asked: BTreeMap::new(),
            bystanders: BTreeMap::new(),
        });
        if !has_device(&row)? {
            continue;
        }
        let name = DeviceName::from_row(&row)?;
        if row.try_get("asked")? {
            devices.bystanders.remove(&name);
            devices.asked.insert(name, DeviceRow::from_row(&row)?);
        } else if !devices.asked.contains_key(&name) {
            devices.bystanders.insert(name, BystanderRow::from_row(&row)?);
        }
    }
    Ok(read)
}

fn place(row: &PgRow) -> Result<usize> {
    Ok(row.try_get::<i64, _>("place")? as usize - 1)
}

fn has_device(row: &PgRow) -> Result<bool> {
    Ok(row.try_get::<Option<i64>, _>("revision")?.is_some())
}

pub async fn of_subject(db: &mut Db, subject: i64) -> Result<Vec<DeviceRow>> {
    let query = sqlx::query_as(concat!(
        "SELECT ",
        status_columns!(),
        ", heard_at, announced, CASE WHEN will_change THEN changes_at END AS review_at, state, sketch, streams,
           vouched_by, last_walk, last_walk_until, today, today_until
         FROM devices d WHERE subject = $1 ORDER BY d.gateway, d.name"
    ));
    query.bind(subject).fetch_all(db).await
}

/// Holds off other commits that add a device to one of these subjects.
pub async fn lock_for_adding(db: &mut Db, subjects: &[i64]) -> Result<()> {
    let lock = "SELECT pg_advisory_xact_lock($1, (id % 2147483647)::integer) FROM (SELECT unnest($2) AS id ORDER BY 1) s";
    sqlx::query(lock).bind(super::Lock::NewDevice as i32).bind(subjects).execute(db).await.map(drop)
}

/// Locks every device of these subjects, and returns for each who has any the sum of their revisions.
pub async fn lock_all(db: &mut Db, subjects: &[i64]) -> Result<HashMap<i64, i64>> {
    let query = sqlx::query_as(
        "SELECT subject, sum(revision)::bigint FROM (
             SELECT subject, revision FROM devices WHERE subject = ANY ($1)
             ORDER BY subject, gateway, name FOR NO KEY UPDATE) locked
         GROUP BY subject",
    );
    Ok(query.bind(subjects).fetch_all(db).await?.into_iter().collect())
}

/// The columns that a write sets, in the order in which they are bound.
macro_rules! written_columns {
    () => {
        "revision, heard_at, version, failures, has_matched, locked_until, gateway_locked_until,
         orphaned, confirmed_at, rejected_at, vouched_by, announced, will_change, changes_at,
         summary, presence, state, sketch, has_streams, streams, has_patterns, last_walk,
         last_walk_until, today, today_until"
    };
}

/// Writes each row whose revision is still the one that was read, and returns the subject of each.
/// Each comes with its subject, and the key that it is sealed under.
///
/// A new device needs its gateway's token, and a new login its voucher's, so that neither outlives a
/// revocation that was committed meanwhile.
pub async fn write(db: &mut Db, rows: &[(i64, &[u8], &DeviceRow)]) -> Result<Vec<i64>> {
    sqlx::query_scalar(concat!(
        "WITH given AS (
             SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
                 $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29)
                 AS g (subject, key, gateway, name, ", written_columns!(), ")),
         updated AS (
             UPDATE devices d SET (", written_columns!(), ") = (SELECT ", written_columns!(), " FROM (SELECT g.*) own)
             FROM given g
             WHERE (d.subject, d.gateway, d.name, d.revision) = (g.subject, g.gateway, g.name, g.revision - 1)
                 AND (d.vouched_by = g.vouched_by OR EXISTS (SELECT FROM tokens t WHERE t.name = g.vouched_by FOR KEY SHARE))
             RETURNING d.subject),
         inserted AS (
             INSERT INTO devices (subject, gateway, name, ", written_columns!(), ")
             SELECT subject, gateway, name, ", written_columns!(), " FROM given
             WHERE revision = 1
                 AND EXISTS (SELECT FROM subjects WHERE id = subject AND wrapped_key = key FOR KEY SHARE)
                 AND (gateway = '' OR EXISTS (SELECT FROM tokens t WHERE t.name = gateway FOR KEY SHARE))
             ON CONFLICT DO NOTHING
             RETURNING subject)
         SELECT * FROM updated UNION ALL SELECT * FROM inserted"
    ))
    .bind(column(rows, |(subject, ..)| *subject))
    .bind(column(rows, |(_, key, _)| *key))
    .bind(column(rows, |(.., row)| &*row.status.name.gateway))
    .bind(column(rows, |(.., row)| &*row.status.name.device))
    .bind(column(rows, |(.., row)| row.status.revision + 1))
    .bind(column(rows, |(.., row)| row.heard_at))
    .bind(column(rows, |(.., row)| row.status.scored_by))
    .bind(column(rows, |(.., row)| row.status.lockout.failures as i32))
    .bind(column(rows, |(.., row)| row.status.lockout.has_matched))
    .bind(column(rows, |(.., row)| row.status.lockout.own_until))
    .bind(column(rows, |(.., row)| row.status.lockout.gateway_until))
    .bind(column(rows, |(.., row)| row.status.orphaned))
    .bind(column(rows, |(.., row)| row.status.confirmed_at))
    .bind(column(rows, |(.., row)| row.status.rejected_at))
    .bind(column(rows, |(.., row)| &*row.vouched_by))
    .bind(column(rows, |(.., row)| &*row.announced))
    .bind(column(rows, |(.., row)| row.review_at.is_some()))
    .bind(column(rows, |(.., row)| row.review_at.unwrap_or(0)))
    .bind(column(rows, |(.., row)| row.status.summary.as_deref()))
    .bind(column(rows, |(.., row)| row.status.presence.as_deref()))
    .bind(column(rows, |(.., row)| row.state.as_deref()))
    .bind(column(rows, |(.., row)| row.sketch.as_deref()))
    .bind(column(rows, |(.., row)| row.streams.is_some()))
    .bind(column(rows, |(.., row)| row.streams.as_deref()))
    .bind(column(rows, |(.., row)| row.last_walk.is_some() || row.today.is_some()))
    .bind(column(rows, |(.., row)| row.last_walk.as_deref()))
    .bind(column(rows, |(.., row)| row.last_walk_until))
    .bind(column(rows, |(.., row)| row.today.as_deref()))
    .bind(column(rows, |(.., row)| row.today_until))
    .fetch_all(db)
    .await
}

/// Devices whose answer time may have changed.
pub async fn due(db: &mut Db, now: Micros, limit: i64) -> Result<Vec<DeviceAddress>> {
    sqlx::query_as(
        "SELECT s.name AS subject, d.gateway, d.name AS device FROM devices d JOIN subjects s ON s.id = d.subject
         WHERE d.will_change AND d.changes_at <= $1 LIMIT $2",
    )
    .bind(now)
    .bind(limit)
    .fetch_all(db)
    .await
}

/// Has these subjects' answers looked at again, after something other than a batch changed them. A
/// commit that read their devices before this fails.
pub async fn review(db: &mut Db, subjects: &[i64]) -> Result<()> {
    let update = "UPDATE devices SET revision = revision + 1, will_change = gateway <> '', changes_at = 0 WHERE subject = ANY ($1)";
    sqlx::query(update).bind(subjects).execute(db).await.map(drop)
}

/// Has every standing answer looked at again, after the default policy changed.
pub async fn review_all(db: &mut Db) -> Result<()> {
    sqlx::query("UPDATE devices SET revision = revision + 1, changes_at = 0 WHERE will_change")
        .execute(db)
        .await
        .map(drop)
}

/// Voids the evidence that a gateway sent, of some subjects or of all, and takes its devices out of
/// the answers until it sends again. Lockouts and sketches stay.
pub async fn orphan(db: &mut Db, gateway: &str, subjects: Option<&[String]>) -> Result<()> {
    sqlx::query(
        "UPDATE devices SET revision = revision + 1, orphaned = true, summary = NULL, state = NULL, streams = NULL,
             has_streams = false, presence = NULL, last_walk = NULL, today = NULL, has_patterns = false,
             will_change = true, changes_at = 0
         WHERE gateway = $1 AND ($2::text[] IS NULL OR subject IN (SELECT subject FROM names WHERE name = ANY ($2)))",
    )
    .bind(gateway)
    .bind(subjects)
    .execute(db)
    .await
    .map(drop)
}

/// Ends the holds and templates of the devices that `voucher` last vouched for, of some subjects or of all.
pub async fn forget_logins(db: &mut Db, voucher: &str, subjects: Option<&[String]>) -> Result<()> {
    sqlx::query(
        "UPDATE devices SET revision = revision + 1, vouched_by = '', presence = NULL, today = NULL, will_change = true, changes_at = 0
         WHERE vouched_by = $1 AND ($2::text[] IS NULL OR subject IN (SELECT subject FROM names WHERE name = ANY ($2)))",
    )
    .bind(voucher)
    .bind(subjects)
    .execute(db)
    .await
    .map(drop)
}

/// Ends a subject's holds and templates, and drops the walks that could become one.
pub async fn forget_presence(db: &mut Db, subject: i64) -> Result<()> {
    let update = "UPDATE devices SET presence = NULL, last_walk = NULL, today = NULL, has_patterns = false WHERE subject = $1";
    sqlx::query(update).bind(subject).execute(db).await.map(drop)
}

/// The gateways that expired before `time` and still have devices in the answers.
pub async fn of_expired_gateways(db: &mut Db, time: Micros) -> Result<Vec<String>> {
    sqlx::query_scalar(
        "SELECT DISTINCT gateway FROM devices WHERE NOT orphaned
             AND gateway = ANY (ARRAY (SELECT name FROM tokens WHERE greatest(expires_at, previous_expires_at) < $1) COLLATE \"default\")",
    )
    .bind(time)
    .fetch_all(db)
    .await
}
