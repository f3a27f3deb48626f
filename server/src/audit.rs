//! Records who did what. A change and its entry are one commit; Verify's entries follow in bulk.

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use crate::store::audit::Entry;
use crate::{
    error::{Error, Result},
    store::{self, Db, Store},
};

/// Actors that are no token. No token's name can have brackets.
pub const SERVER: &str = "(server)";
pub const OFFLINE: &str = "(offline)";

/// With more entries unwritten than this, Verify is refused rather than left unrecorded.
const MOST_WAITING: usize = 200_000;

/// Entries that are written a moment after their call was answered.
pub struct DeferredAudit {
    store: Store,
    waiting: Mutex<Vec<Entry>>,
}

/// Entries on their way to the store. They go back to waiting unless they arrive.
struct Taken<'a>(&'a DeferredAudit, Vec<Entry>);

pub async fn record(db: &mut Db, entry: Entry) -> Result<()> {
    Ok(store::audit::append(db, &[entry]).await?)
}

impl DeferredAudit {
    pub fn new(store: Store) -> Self {
        Self { store, waiting: Mutex::default() }
    }

    pub fn push(&self, entry: Entry) -> Result<()> {
        let mut waiting = self.waiting();
        if waiting.len() >= MOST_WAITING {
            return Err(Error::Overloaded);
        }
        waiting.push(entry);
        Ok(())
    }

    pub async fn flush(&self) -> Result<()> {
        let mut taken = Taken(self, std::mem::take(&mut *self.waiting()));
        if !taken.1.is_empty() {
            store::audit::append(&mut *self.store.connection().await?, &taken.1).await?;
            taken.1.clear();
        }
        Ok(())
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.0.waiting().splice(..0, self.1.drain(..));
    }
}
