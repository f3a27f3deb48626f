//! Searches the audit log.

use std::sync::Arc;

use stridegate_engine::Micros;

use crate::{
    audit::DeferredAudit,
    auth::{Grant, may},
    error::{Error, Result},
    paging::{Page, PageRequest},
    store::{
        self, Store,
        audit::{EntryRow, Search},
    },
    text,
};

pub struct AuditLog {
    pub store: Store,
    pub deferred: Arc<DeferredAudit>,
}

/// Empty texts match every entry.
pub struct AuditQuery {
    pub actor: String,
    pub action: String,
    pub target: String,
    pub since: Micros,
}

impl AuditLog {
    /// Newest first. Under a name that a subject has now, nothing of an earlier holder is found.
    pub async fn search(
        &self,
        by: &Grant<may::Operate>,
        query: AuditQuery,
        page: PageRequest,
    ) -> Result<Page<EntryRow>> {
        let target = text::note("target", &query.target, text::LONGEST_NAME)?;
        let before = match &*page.token {
            "" => i64::MAX,
            token => token
                .parse()
                .map_err(|_| Error::Invalid("page_token is not one that was given out".into()))?,
        };
        self.deferred.flush().await?;
        let mut db = self.store.connection().await?;
        let holder = by.scope.check_if_found(store::subjects::find(&mut db, target).await?)?;
        let search = Search {
            actor: text::note("actor", &query.actor, text::LONGEST_NAME)?,
            action: text::note("action", &query.action, text::LONGEST_NAME)?,
            target,
            subject: holder.filter(|holder| holder.name == target).map(|holder| holder.id),
            since: query.since,
        };
        let rows = store::audit::search(&mut db, &search, before, page.rows_to_fetch()).await?;
        Ok(page.page(rows, |row| row.id.to_string()))
    }
}
