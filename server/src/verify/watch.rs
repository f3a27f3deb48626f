//! Streams changes of decision from the log in the store, so any server can resume any watch.

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, TryStreamExt, stream};

use crate::{
    auth::{
        Access, Caller, DEFAULT_POLICY, Grant, may,
        quotas::{Place, Room},
    },
    error::{Error, Result},
    scope::InScope,
    store::{
        self, Store,
        changes::{Change, ChangeRow},
        subjects::SubjectRow,
    },
};

const MOST_WATCHERS: usize = 256;
const POLL: Duration = Duration::from_millis(200);
const PAGE: i64 = 500;

pub struct Watches {
    store: Store,
    access: Arc<Access>,
    room: Room,
}

/// The first has only a cursor.
pub struct Watched {
    pub cursor: i64,
    pub change: Option<Change>,
}

struct Watcher {
    store: Store,
    access: Arc<Access>,
    caller: Arc<Caller>,
    /// None for all in the caller's scope.
    subject: Option<InScope<SubjectRow>>,
    cursor: i64,
    _places: [Place; 2],
}

impl Watches {
    pub fn new(store: Store, access: Arc<Access>) -> Self {
        Self { store, access, room: Room::new(MOST_WATCHERS) }
    }

    /// `subject` and `cursor` may be empty.
    pub async fn watch(
        &self,
        by: &Grant<may::Verify>,
        subject: &str,
        cursor: &str,
    ) -> Result<impl Stream<Item = Result<Watched>> + use<>> {
        by.policy(DEFAULT_POLICY)?;
        let _places = [by.allowance.watches.take(1)?, self.room.take(1)?];
        let mut db = self.store.connection().await?;
        let subject = match subject {
            "" => None,
            name => Some(by.find_subject(&mut db, name).await?),
        };
        let cursor = match cursor {
            "" => *store::changes::cursors(&mut db).await?.end(),
            given => given
                .parse()
                .map_err(|_| Error::Invalid("the cursor is not one that was given out".into()))?,
        };
        let (store, access) = (self.store.clone(), self.access.clone());
        let watcher = Watcher { store, access, caller: Arc::clone(by), subject, cursor, _places };
        let pages = stream::try_unfold(watcher, async |mut watcher| {
            let page = watcher.next_page().await?;
            Ok::<_, Error>(Some((stream::iter(page.into_iter().map(Ok)), watcher)))
        });
        Ok(stream::iter([Ok(Watched { cursor, change: None })]).chain(pages.try_flatten()))
    }
}

impl Watcher {
    /// Waits a little if there is nothing new.
    async fn next_page(&mut self) -> Result<Vec<Watched>> {
        let caller = self.access.caller(self.caller.hash).await?;
        let mut db = self.store.connection().await?;
        let cursors = store::changes::cursors(&mut db).await?;
        if !cursors.contains(&self.cursor) {
            return Err(Error::CursorExpired);
        }
        if self.cursor == *cursors.end() {
            drop(db);
            let waited = self.access.closing.run_until_cancelled(tokio::time::sleep(POLL)).await;
            return waited.map(|()| Vec::new()).ok_or(Error::Unavailable);
        }
        let subject = self.subject.as_ref().map(|subject| &*subject.name);
        let rows = store::changes::after(&mut db, self.cursor, subject, PAGE).await?;
        let last = rows.last().map_or(0, |row| row.id);
        self.cursor = if rows.len() < PAGE as usize { last.max(*cursors.end()) } else { last };

        let may_see = |row: &ChangeRow| {
            caller.scope.covers(&row.change.subject) || row.change.also_told.contains(&caller.name)
        };
        Ok(rows
            .into_iter()
            .filter(may_see)
            .map(|row| Watched { cursor: row.id, change: Some(row.change) })
            .collect())
    }
}
