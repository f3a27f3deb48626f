//! Records who did what. A change and its entry are one commit; Verify's entries follow in bulk.

use std::sync::{Mutex, MutexGuard, PoisonError};

use stridegate_engine::Micros;
use stridegate_proto::{self as api, timestamp};

use super::{App, Grant, may, text};
use crate::{
    error::{Error, Result},
    store::{
        self, Db,
        audit::{AuditRow, Search},
        subjects::SubjectRow,
    },
};

/// Actors that are no token. No token's name can have brackets.
pub const SERVER: &str = "(server)";
pub const OFFLINE: &str = "(offline)";

/// With more entries unwritten than this, Verify is refused rather than left unrecorded.
const MOST_WAITING: usize = 200_000;

#[derive(Default)]
pub(super) struct VerifyLog(Mutex<Vec<AuditRow>>);

/// What an entry is about.
pub enum Target<'a> {
    Subject(&'a SubjectRow),
    /// A token, a policy or a key.
    Named(&'a str),
}

impl<'a> From<&'a SubjectRow> for Target<'a> {
    fn from(subject: &'a SubjectRow) -> Self {
        Self::Subject(subject)
    }
}

impl<'a> From<&'a str> for Target<'a> {
    fn from(name: &'a str) -> Self {
        Self::Named(name)
    }
}

pub fn entry<'a>(
    at: Micros,
    actor: &str,
    action: &str,
    target: impl Into<Target<'a>>,
    detail: String,
) -> AuditRow {
    let (target, subject) = match target.into() {
        Target::Subject(subject) => (subject.name.clone(), Some(subject.id)),
        Target::Named(name) => (name.to_owned(), None),
    };
    AuditRow { id: 0, at, actor: actor.to_owned(), action: action.to_owned(), target, detail, subject }
}

impl VerifyLog {
    pub fn push(&self, entry: AuditRow) -> Result<()> {
        let mut waiting = self.waiting();
        if waiting.len() >= MOST_WAITING {
            return Err(Error::Overloaded);
        }
        waiting.push(entry);
        Ok(())
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<AuditRow>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Entries on their way to the store. They go back into the log unless they arrive.
struct Taken<'a>(&'a VerifyLog, Vec<AuditRow>);

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.waiting().splice(..0, self.1.drain(..));
    }
}

impl App {
    pub async fn search_audit(
        &self,
        _: &Grant<may::Operate>,
        request: api::SearchAuditRequest,
    ) -> Result<api::SearchAuditResponse> {
        let target = text::note("target", &request.target, 200)?;
        let holder = store::subjects::find(&mut *self.store.connection().await?, target).await?;
        let search = Search {
            actor: text::note("actor", &request.actor, 200)?,
            action: text::note("action", &request.action, 200)?,
            target,
            subject: holder.filter(|holder| holder.name == target).map(|holder| holder.id),
            since: request.since.map_or(0, api::micros),
        };
        let before = match request.page_token.as_str() {
            "" => i64::MAX,
            token => token
                .parse()
                .map_err(|_| Error::Invalid("page_token is not one that was given out".into()))?,
        };
        self.flush_verify_log().await?;
        let page = text::Page::of(request.page_size);
        let mut rows =
            store::audit::search(&mut *self.store.connection().await?, &search, before, page.fetch()).await?;
        let next_page_token = page.close(&mut rows, |row| row.id.to_string());
        let describe = |AuditRow { at, actor, action, target, detail, .. }| api::AuditEntry {
            time: Some(timestamp(at)),
            actor,
            action,
            target,
            detail,
        };
        Ok(api::SearchAuditResponse { entries: rows.into_iter().map(describe).collect(), next_page_token })
    }

    pub(super) async fn audit<'a>(
        &self,
        db: &mut Db,
        actor: &str,
        action: &str,
        target: impl Into<Target<'a>>,
        detail: String,
    ) -> Result<()> {
        Ok(store::audit::append(db, &[entry(self.clock.now(), actor, action, target, detail)]).await?)
    }

    pub(super) async fn flush_verify_log(&self) -> Result<()> {
        let mut taken = Taken(&self.verify_log, std::mem::take(&mut *self.verify_log.waiting()));
        if !taken.1.is_empty() {
            store::audit::append(&mut *self.store.connection().await?, &taken.1).await?;
            taken.1.clear();
        }
        Ok(())
    }
}
