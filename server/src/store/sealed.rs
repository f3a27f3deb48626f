//! Sealed values: one with the key that opens it, or all that a subject has.

use std::fmt;

use sqlx::AssertSqlSafe;

use super::{
    Db, Result,
    format::{Column, Place, Stored},
};
use crate::vault::MasterKey;

/// A value and its subject's key, read in one statement, as the key may be replaced at any time.
#[derive(sqlx::FromRow)]
pub struct Sealed {
    pub subject: i64,
    wrapped_key: Vec<u8>,
    pub bytes: Vec<u8>,
}

/// One of a subject's values, and the key of its row: a number, two names, or both.
pub struct Value {
    kind: &'static Kind,
    number: i64,
    names: [String; 2],
    pub bytes: Vec<u8>,
}

/// A column that is sealed under subjects' keys.
struct Kind {
    table: &'static str,
    column: &'static str,
    /// The expressions for a [`Value`]'s number and names.
    key: &'static str,
    place: fn(&Value) -> Place<'_>,
}

const BY_VERSION: &str = "version::bigint, '', ''";
const BY_DEVICE: &str = "0::bigint, gateway, name";
const BY_PIECE: &str = "number, (SELECT id FROM enrollments WHERE subject = $1), take";

static KINDS: [Kind; 12] = [
    Kind {
        table: "models",
        column: "signal",
        key: BY_VERSION,
        place: |value| Place::Signal { version: value.number as i32 },
    },
    Kind {
        table: "models",
        column: "model",
        key: BY_VERSION,
        place: |value| Place::Model { version: value.number as i32 },
    },
    Kind {
        table: "enrollment_parts",
        column: "recording",
        key: BY_PIECE,
        place: |value| Place::EnrollmentPiece { enrollment: &value.names[0], take: &value.names[1] },
    },
    Kind { table: "sketches", column: "sketch", key: "page, '', ''", place: |_| Place::SketchPage },
    Kind {
        table: "enrolled_sketches",
        column: "sketch",
        key: "0::bigint, '', ''",
        place: |_| Place::EnrolledSketch,
    },
    Kind {
        table: "devices",
        column: "summary",
        key: BY_DEVICE,
        place: |value| value.of_device(Column::Summary),
    },
    Kind { table: "devices", column: "state", key: BY_DEVICE, place: |value| value.of_device(Column::State) },
    Kind {
        table: "devices",
        column: "sketch",
        key: BY_DEVICE,
        place: |value| value.of_device(Column::Sketch),
    },
    Kind {
        table: "devices",
        column: "streams",
        key: BY_DEVICE,
        place: |value| value.of_device(Column::Streams),
    },
    Kind {
        table: "devices",
        column: "presence",
        key: BY_DEVICE,
        place: |value| value.of_device(Column::Presence),
    },
    Kind {
        table: "devices",
        column: "last_walk",
        key: BY_DEVICE,
        place: |value| value.of_device(Column::LastWalk),
    },
    Kind { table: "devices", column: "today", key: BY_DEVICE, place: |value| value.of_device(Column::Today) },
];

impl Sealed {
    pub fn open<T: Stored>(&self, master: &MasterKey, place: Place) -> crate::error::Result<T> {
        master.subject_key(self.subject, &self.wrapped_key)?.open(place, &self.bytes)
    }
}

impl Value {
    pub fn place(&self) -> Place<'_> {
        (self.kind.place)(self)
    }

    fn of_device(&self, column: Column) -> Place<'_> {
        Place::Device { gateway: &self.names[0], name: &self.names[1], column }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind.table, self.kind.column)
    }
}

pub async fn all(db: &mut Db, subject: i64) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    for kind @ Kind { table, column, key, .. } in &KINDS {
        let query =
            format!("SELECT {key}, {column} FROM {table} WHERE subject = $1 AND {column} IS NOT NULL");
        let rows = sqlx::query_as(AssertSqlSafe(query)).bind(subject).fetch_all(&mut *db).await?;
        for (number, first, second, bytes) in rows {
            values.push(Value { kind, number, names: [first, second], bytes });
        }
    }
    Ok(values)
}

/// Stores `value` where it was read. One that has expired meanwhile stays away.
pub async fn replace(db: &mut Db, subject: i64, value: &Value) -> Result<()> {
    let Kind { table, column, key, .. } = value.kind;
    let update = format!(
        "UPDATE {table} SET {column} = $5 WHERE subject = $1 AND ({key}) = ($2, $3, $4) AND {column} IS NOT NULL"
    );
    let update = sqlx::query(AssertSqlSafe(update))
        .bind(subject)
        .bind(value.number)
        .bind(&value.names[0])
        .bind(&value.names[1]);
    update.bind(&value.bytes).execute(db).await.map(drop)
}
