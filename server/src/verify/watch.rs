//! Streams changes of decision from the log in the store, so any server can resume any watch.

use std::{sync::Arc, time::Duration};

use futures::{Stream, TryStreamExt, stream};
use stridegate_proto::{self as api, timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{App, Caller, Grant, may, text, verify};
use crate::{
    error::{Error, Result},
    store::{self, changes::ChangeRow},
};

pub(super) const MOST_WATCHERS: usize = 256;

const POLL: Duration = Duration::from_millis(200);
const PAGE: i64 = 500;

struct Watcher {
    app: Arc<App>,
    caller: Arc<Caller>,
    subject: Option<String>,
    cursor: i64,
    _place: [OwnedSemaphorePermit; 2],
}

impl App {
    pub async fn watch(
        self: &Arc<Self>,
        by: &Grant<may::Verify>,
        request: api::WatchRequest,
    ) -> Result<impl Stream<Item = Result<api::WatchResponse>> + use<>> {
        by.policy("default")?;
        let take = |room: &Arc<Semaphore>| room.clone().try_acquire_owned().map_err(|_| Error::Overloaded);
        let place = [take(&by.allowance.watches)?, take(&self.watchers)?];
        let mut db = self.store.connection().await?;
        let subject = match request.subject.as_str() {
            "" => None,
            name => Some(
                by.sees(name, store::subjects::find(&mut db, text::subject(name)?).await?, |row| &row.name)?
                    .name,
            ),
        };
        let cursor = match request.cursor.as_str() {
            "" => store::changes::bounds(&mut db).await?.1,
            given => given
                .parse()
                .map_err(|_| Error::Invalid("the cursor is not one that was given out".into()))?,
        };
        let first = api::WatchResponse { cursor: cursor.to_string(), change: None };
        let watcher = Watcher { app: self.clone(), caller: Arc::clone(by), subject, cursor, _place: place };
        let pages = stream::try_unfold(watcher, async |mut watcher| {
            let page = watcher.next_page().await?;
            Ok::<_, Error>(Some((stream::iter(page.into_iter().map(Ok)), watcher)))
        });
        Ok(futures::StreamExt::chain(stream::iter([Ok(first)]), pages.try_flatten()))
    }
}

impl Watcher {
    /// Waits a little if there is nothing new.
    async fn next_page(&mut self) -> Result<Vec<api::WatchResponse>> {
        let caller = self.app.reauthenticate(&self.caller).await?;
        let mut db = self.app.store.connection().await?;
        let (floor, newest) = store::changes::bounds(&mut db).await?;
        if !(floor..=newest).contains(&self.cursor) {
            return Err(Error::CursorExpired);
        }
        if self.cursor == newest {
            drop(db);
            let waited = self.app.closing.run_until_cancelled(tokio::time::sleep(POLL)).await;
            return waited.map(|()| Vec::new()).ok_or(Error::Unavailable);
        }
        let rows = store::changes::after(&mut db, self.cursor, self.subject.as_deref(), PAGE).await?;
        let last = rows.last().map_or(0, |row| row.id);
        self.cursor = if rows.len() < PAGE as usize { last.max(newest) } else { last };
        let may_see = |row: &ChangeRow| caller.covers(&row.subject) || row.also_told.contains(&caller.name);
        Ok(rows.into_iter().filter(may_see).map(describe).collect())
    }
}

fn describe(row: ChangeRow) -> api::WatchResponse {
    let (decision, reason) = verify::verdict(&row.decision, &row.reason);
    let change = api::Change {
        time: Some(timestamp(row.at)),
        subject: row.subject,
        device: row.device,
        decision: decision.into(),
        reason: reason.into(),
        confidence: verify::probability(row.confidence),
    };
    api::WatchResponse { cursor: row.id.to_string(), change: Some(change) }
}
