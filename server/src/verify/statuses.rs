//! Reads the status of subjects' devices.
//!
//! Calls that arrive together share one query. A query that begins after a call has arrived sees every
//! batch that was acknowledged before it.

use std::{sync::Arc, time::Duration};

use crate::{
    auth::Caller,
    error::{Error, Result},
    queue::{self, Queue},
    scope::{InScope, Unchecked},
    store::{self, Store, devices::SubjectStatus},
    text,
    workers::Workers,
};

const READERS: usize = 2;
const LARGEST_READ: usize = 256;
const STALLED: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct StatusReader(Arc<Queue<String, Unchecked<SubjectStatus>>>);

impl StatusReader {
    pub fn start(store: &Store, workers: &Workers) -> Self {
        let reader = Self(Arc::new(Queue::new()));
        for _ in 0..READERS {
            workers.spawn(reader.clone().serve(store.clone()));
        }
        reader
    }

    /// Of an enrolled subject, by their name or an alias.
    pub async fn read(&self, caller: &Caller, name: &str) -> Result<InScope<SubjectStatus>> {
        caller.scope.check(self.0.ask(text::subject(name)?.to_owned()).await?)
    }

    async fn serve(self, store: Store) {
        loop {
            let (names, replies) = self.0.next_group(LARGEST_READ).await;
            let read = async {
                let found = store::devices::read_statuses(&mut *store.connection().await?, &names).await?;
                Ok(found.into_iter().map(Ok).collect())
            };
            queue::answer(
                replies,
                tokio::time::timeout(STALLED, read).await.unwrap_or(Err(Error::Unavailable)),
            );
        }
    }
}
