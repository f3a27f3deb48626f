//! Copies every row out of one database and into another, as lines of JSON. It works alike on the
//! embedded database, which `pg_dump` cannot reach, and on an external one.

use std::io::{BufRead, Write};

use anyhow::{Context, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use sqlx::AssertSqlSafe;

use super::{
    Db,
    format::backup::{Checked, Writer, rows},
    schema,
};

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

/// Writes one snapshot in the schema that it has, and returns the number of rows. `db` must be at the start of a transaction.
pub async fn dump(db: &mut Db, out: &mut impl Write) -> anyhow::Result<u64> {
    sqlx::raw_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *db).await?;
    let schema = schema::present(db).await?;
    schema::check(schema)?;
    let mut out = Writer::new(out, schema)?;
    let present = sqlx::query_scalar("SELECT name FROM unnest($1) name WHERE to_regclass(name) IS NOT NULL");
    let tables: Vec<String> = present.bind(TABLES).fetch_all(&mut *db).await?;
    let mut count = 0;
    for table in tables {
        let declare = format!("DECLARE rows NO SCROLL CURSOR FOR SELECT row_to_json(t)::text FROM {table} t");
        sqlx::raw_sql(AssertSqlSafe(declare)).execute(&mut *db).await?;
        let mut before = None;
        while before.replace(count) != Some(count) {
            let mut rows = sqlx::raw_sql(AssertSqlSafe(format!("FETCH {ROWS} FROM rows"))).fetch(&mut *db);
            while let Some(row) = rows.try_next().await? {
                out.row(&table, sqlx::Row::try_get(&row, 0)?)?;
                count += 1;
            }
        }
        sqlx::raw_sql("CLOSE rows").execute(&mut *db).await?;
    }
    out.finish()?;
    Ok(count)
}

/// Fills a database that no server has started on from a checked backup, and returns the number of rows.
pub async fn restore(db: &mut Db, checked: Checked, backup: impl BufRead) -> anyhow::Result<u64> {
    ensure!(
        checked.schema <= schema::newest(),
        "a newer Stridegate wrote this backup; restore it with that one"
    );

    if schema::present(db).await? > 0 {
        ensure!(
            super::settings::key_check(db).await?.is_none(),
            "the database is in use already; restore into a new data folder or an empty database"
        );
        let drop_all = format!("DROP TABLE IF EXISTS _sqlx_migrations, engine, {}", TABLES.join(", "));
        sqlx::raw_sql(AssertSqlSafe(drop_all)).execute(&mut *db).await?;
    }
    // The rows go into the schema that they came from, and are then migrated as any database is.
    schema::migrate(db, checked.schema).await?;
    sqlx::raw_sql("DELETE FROM policies").execute(&mut *db).await?;
    let (mut rows, mut count) = (rows(backup), 0);
    loop {
        let chunk: Vec<_> = rows.by_ref().take(ROWS).try_collect()?;
        if chunk.is_empty() {
            break;
        }
        for rows in chunk.chunk_by(|a, b| a.table == b.table) {
            let table =
                TABLES.iter().find(|table| **table == rows[0].table).context("the backup is damaged")?;
            let insert =
                format!("INSERT INTO {table} SELECT * FROM json_populate_recordset(NULL::{table}, $1::json)");
            let json = format!("[{}]", rows.iter().map(|row| &row.json).join(","));
            let inserted = sqlx::query(AssertSqlSafe(insert)).bind(json).execute(&mut *db).await;
            count += inserted.context("the backup is damaged")?.rows_affected();
        }
    }
    schema::migrate(db, schema::newest()).await?;
    sqlx::raw_sql(SEQUENCES).execute(db).await?;
    Ok(count)
}
