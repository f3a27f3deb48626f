//! Deletes what has been kept long enough. Each statement takes a bounded bite, so that none holds
//! up other work.

use stridegate_engine::Micros;

use super::{Db, Result};

const BITE: i64 = 5000;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Streams,
    Enrollments,
    SigningKeys,
    Devices,
    Sketches,
    Changes,
    Audit,
}

/// Deletes some of `kind` from before `time`. True if more may be left.
pub async fn expire(db: &mut Db, kind: Kind, time: Micros) -> Result<bool> {
    let statement = match kind {
        Kind::Streams => {
            "UPDATE devices SET streams = NULL, has_streams = false, revision = revision + 1
             WHERE ctid = ANY (ARRAY (SELECT ctid FROM devices WHERE has_streams AND heard_at < $1 LIMIT $2))"
        }
        Kind::Enrollments => {
            "WITH expired AS (
                 DELETE FROM enrollments
                 WHERE subject = ANY (ARRAY (SELECT subject FROM enrollments WHERE expires_at < $1 LIMIT $2))
                 RETURNING subject)
             DELETE FROM subjects WHERE version = 0 AND id IN (SELECT subject FROM expired)"
        }
        Kind::SigningKeys => {
            "WITH expired AS (DELETE FROM signing_keys WHERE expires_at < $1 AND $2 > 0 RETURNING id)
             UPDATE settings SET rules_epoch = rules_epoch + 1 WHERE EXISTS (SELECT FROM expired)"
        }
        // A lock that only an operator may clear, which is the largest time, outlives the evidence.
        Kind::Devices => {
            "WITH idle AS (
                 SELECT ctid AS place, greatest(locked_until, gateway_locked_until) = 9223372036854775807 AS locked
                 FROM devices
                 WHERE heard_at < $1 AND (sketch IS NOT NULL OR greatest(locked_until, gateway_locked_until) < 9223372036854775807)
                 LIMIT $2),
             emptied AS (
                 UPDATE devices SET revision = revision + 1, summary = NULL, state = NULL, sketch = NULL
                 WHERE ctid = ANY (ARRAY (SELECT place FROM idle WHERE locked))),
             deleted AS (
                 DELETE FROM devices WHERE ctid = ANY (ARRAY (SELECT place FROM idle WHERE NOT locked))
                 RETURNING subject, revision)
             UPDATE subjects SET key_writes_offset = key_writes_offset + writes
             FROM (SELECT subject, sum(revision) AS writes FROM deleted GROUP BY subject) d WHERE id = d.subject"
        }
        Kind::Sketches => {
            "DELETE FROM sketches WHERE ctid = ANY (ARRAY (SELECT ctid FROM sketches WHERE created_at < $1 LIMIT $2))"
        }
        Kind::Changes => {
            "WITH oldest AS (SELECT max(id) AS last FROM (SELECT id, at FROM changes ORDER BY id LIMIT $2) c WHERE at < $1),
             floor AS (UPDATE settings SET changes_floor = last FROM oldest WHERE last > changes_floor)
             DELETE FROM changes WHERE id <= (SELECT last FROM oldest)"
        }
        Kind::Audit => "DELETE FROM audit WHERE ctid = ANY (ARRAY (SELECT ctid FROM audit WHERE at < $1 LIMIT $2))",
    };
    Ok(sqlx::query(statement).bind(time).bind(BITE).execute(db).await?.rows_affected() > 0)
}
