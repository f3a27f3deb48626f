//! Deletes what has been kept long enough. Each statement takes a bounded bite, so that none holds
//! up other work.

use stridegate_engine::Micros;

use super::{Db, Result};

const BITE: i64 = 5000;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Streams,
    Patterns,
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
        Kind::Patterns => {
            "UPDATE devices SET revision = revision + 1, has_patterns = coalesce(greatest(last_walk_until, today_until) >= $1, false),
                 last_walk = CASE WHEN last_walk_until >= $1 THEN last_walk END,
                 last_walk_until = CASE WHEN last_walk_until >= $1 THEN last_walk_until END,
                 today = CASE WHEN today_until >= $1 THEN today END,
                 today_until = CASE WHEN today_until >= $1 THEN today_until END
             WHERE ctid = ANY (ARRAY (SELECT ctid FROM devices WHERE has_patterns AND least(last_walk_until, today_until) < $1 LIMIT $2))"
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
        // An unanswered reject outlives the evidence, as does a lock for good, which is the largest time.
        Kind::Devices => {
            "WITH idle AS (
                 SELECT devices.ctid AS place, locked FROM devices,
                     LATERAL (SELECT rejected_at IS NOT NULL OR greatest(locked_until, gateway_locked_until) = 9223372036854775807 AS locked) l
                 WHERE heard_at < $1 AND (sketch IS NOT NULL OR NOT locked) LIMIT $2),
             emptied AS (
                 UPDATE devices SET revision = revision + 1, summary = NULL, state = NULL, sketch = NULL, presence = NULL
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
