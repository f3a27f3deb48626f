//! Who did what.

use stridegate_engine::Micros;

use super::{Db, Result, column};

#[derive(Clone, Debug, serde::Serialize, sqlx::FromRow)]
pub struct AuditRow {
    /// Given by the database.
    pub id: i64,
    pub at: Micros,
    pub actor: String,
    pub action: String,
    pub target: String,
    pub detail: String,
    /// The id of the subject that `target` named, if it named one.
    #[serde(skip)]
    pub subject: Option<i64>,
}

/// Empty texts match every entry.
#[derive(Default)]
pub struct Search<'a> {
    pub actor: &'a str,
    pub action: &'a str,
    pub target: &'a str,
    /// Leaves out the entries on any other subject.
    pub subject: Option<i64>,
    pub since: Micros,
}

pub async fn append(db: &mut Db, entries: &[AuditRow]) -> Result<()> {
    sqlx::query(
        "INSERT INTO audit (at, actor, action, target, detail, subject)
         SELECT * FROM unnest($1, $2, $3, $4, $5, $6)",
    )
    .bind(column(entries, |entry| entry.at))
    .bind(column(entries, |entry| &*entry.actor))
    .bind(column(entries, |entry| &*entry.action))
    .bind(column(entries, |entry| &*entry.target))
    .bind(column(entries, |entry| &*entry.detail))
    .bind(column(entries, |entry| entry.subject))
    .execute(db)
    .await
    .map(drop)
}

/// Newest first, from below the id `before`.
pub async fn search(db: &mut Db, search: &Search<'_>, before: i64, size: i64) -> Result<Vec<AuditRow>> {
    macro_rules! matching {
        ($indexed:literal) => {
            concat!(
                "SELECT * FROM audit WHERE ",
                $indexed,
                " AND $2 IN ('', actor) AND $3 IN ('', action) AND at >= $4 AND id < $5",
                " AND (subject = $7) IS NOT FALSE ORDER BY id DESC LIMIT $6"
            )
        };
    }
    // Nearly all entries are Verify calls, so each kind of search needs its own index.
    let query = match (search.target, search.action) {
        ("", "" | "verify") => matching!("$1 = ''"),
        ("", _) => matching!("$1 = '' AND action <> 'verify'"),
        _ => matching!("target = $1"),
    };
    let query = sqlx::query_as(query).bind(search.target).bind(search.actor).bind(search.action);
    query.bind(search.since).bind(before).bind(size).bind(search.subject).fetch_all(db).await
}
