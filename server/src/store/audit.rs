//! Who did what.

use stridegate_engine::Micros;

use super::{Db, Result, column, subjects::SubjectRow};

#[derive(Clone, Debug, serde::Serialize, sqlx::FromRow)]
pub struct Entry {
    pub at: Micros,
    pub actor: String,
    pub action: String,
    pub target: String,
    pub detail: String,
    /// The id of the subject that `target` named, if it named one.
    #[serde(skip)]
    pub subject: Option<i64>,
}

#[derive(Debug, serde::Serialize, sqlx::FromRow)]
pub struct EntryRow {
    pub id: i64,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub entry: Entry,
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

impl Entry {
    /// On a token, a policy or a key.
    pub fn on_name(at: Micros, actor: &str, action: &str, name: &str) -> Self {
        Self {
            at,
            actor: actor.into(),
            action: action.into(),
            target: name.into(),
            detail: String::new(),
            subject: None,
        }
    }

    pub fn on_subject(at: Micros, actor: &str, action: &str, subject: &SubjectRow) -> Self {
        Self { subject: Some(subject.id), ..Self::on_name(at, actor, action, &subject.name) }
    }

    pub fn with(self, detail: impl Into<String>) -> Self {
        Self { detail: detail.into(), ..self }
    }
}

pub async fn append(db: &mut Db, entries: &[Entry]) -> Result<()> {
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
pub async fn search(db: &mut Db, search: &Search<'_>, before: i64, size: i64) -> Result<Vec<EntryRow>> {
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
