//! Copies every row out of one database and into another, as lines of JSON. It works alike on the
//! embedded database, which `pg_dump` cannot reach, and on an external one.

use std::io::{BufRead, Write};

use anyhow::{Context, bail, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use sqlx::AssertSqlSafe;

use super::{Db, schema};

/// The schema's version follows.
const FIRST_LINE: &str = "stridegate backup ";
const LAST_LINE: &str = "end";

/// Each after those that it refers to.
const TABLES: [&str; 15] = [
    "settings",
    "tokens",
    "policies",
    "signing_keys",
    "subjects",
    "names",
    "models",
    "cohort",
    "enrollments",
    "enrollment_parts",
    "devices",
    "sketches",
    "enrolled_sketches",
    "changes",
    "audit",
];

/// An erased subject's id is never given out again, as their audit entries carry it.
const SEQUENCES: &str = "SELECT
    setval('subjects_id_seq', greatest(1, (SELECT max(id) FROM subjects), (SELECT max(subject) FROM audit))),
    setval('enrollment_parts_number_seq', (SELECT max(number) FROM enrollment_parts)),
    setval('changes_id_seq', (SELECT greatest(1, changes_floor, (SELECT max(id) FROM changes)) FROM settings)),
    setval('audit_id_seq', (SELECT max(id) FROM audit))";

/// Rows in one round trip.
const ROWS: usize = 100;

/// Writes one snapshot, and returns the number of rows. `db` must be at the start of a transaction.
pub async fn dump(db: &mut Db, out: &mut impl Write) -> anyhow::Result<u64> {
    sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *db).await?;
    writeln!(out, "{FIRST_LINE}{}", schema::newest())?;
    let mut count = 0;
    for table in TABLES {
        let declare = format!("DECLARE rows NO SCROLL CURSOR FOR SELECT row_to_json(t)::text FROM {table} t");
        sqlx::raw_sql(AssertSqlSafe(declare)).execute(&mut *db).await?;
        let mut before = None;
        while before.replace(count) != Some(count) {
            let mut rows = sqlx::raw_sql(AssertSqlSafe(format!("FETCH {ROWS} FROM rows"))).fetch(&mut *db);
            while let Some(row) = rows.try_next().await? {
                writeln!(out, "{table} {}", sqlx::Row::try_get::<&str, _>(&row, 0)?)?;
                count += 1;
            }
        }
        sqlx::raw_sql("CLOSE rows").execute(&mut *db).await?;
    }
    writeln!(out, "{LAST_LINE}")?;
    Ok(count)
}

/// Fills a database that no server has started on, and returns the number of rows.
pub async fn restore(db: &mut Db, backup: impl BufRead) -> anyhow::Result<u64> {
    ensure!(
        super::settings::key_check(db).await?.is_none(),
        "the database is in use already; restore into a new data folder or an empty database"
    );
    let mut lines = backup.lines();
    let first_line = lines.next().and_then(Result::ok).unwrap_or_default();
    let version = first_line.strip_prefix(FIRST_LINE).and_then(|version| version.parse().ok());
    let version: i64 = version.context("this is not a Stridegate backup")?;
    ensure!(version <= schema::newest(), "a newer Stridegate wrote this backup; restore it with that one");

    // The rows go into the schema that they came from, and are then migrated as any database is.
    let drop_all = format!("DROP TABLE _sqlx_migrations, {}", TABLES.join(", "));
    sqlx::raw_sql(AssertSqlSafe(drop_all)).execute(&mut *db).await?;
    schema::migrate(db, version).await?;
    sqlx::raw_sql("DELETE FROM policies").execute(&mut *db).await?;
    let mut count = 0;
    loop {
        let chunk: Vec<String> = lines.by_ref().take(ROWS).try_collect()?;
        let rows: Vec<_> = chunk.iter().filter_map(|line| line.split_once(' ')).collect();
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let table = TABLES.iter().find(|table| **table == rows[0].0).context("the backup is damaged")?;
            let insert =
                format!("INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::json)");
            let json = format!("[{}]", rows.iter().map(|row| row.1).join(","));
            let inserted = sqlx::query(AssertSqlSafe(insert)).bind(json).execute(&mut *db).await;
            count += inserted.context("the backup is damaged")?.rows_affected();
        }
        match chunk.last() {
            Some(last) if last == LAST_LINE => break,
            Some(_) => {}
            None => bail!("the backup is cut short, so nothing was restored"),
        }
    }
    schema::migrate(db, schema::newest()).await?;
    sqlx::raw_sql(SEQUENCES).execute(db).await?;
    Ok(count)
}
