//! Commits what events did to many subjects' devices.
//!
//! A subject's update is written only if none of their devices has changed since they were read.
//! Otherwise one recording could count on two devices, each unaware of the other.

use std::collections::HashSet;

use itertools::Itertools;
use stridegate_engine::matching::MOST_SAMPLES;

use crate::{
    error::{Error, Result},
    store::{
        self, Db, Store, audit::Entry, changes::Change, devices::DeviceRow, enrollments::NewPiece,
        sketches::NewPages,
    },
};

/// Tries to commit for a subject whose devices another call or server keeps changing.
pub const TRIES: usize = 8;

/// All that is written for one subject.
pub struct Update {
    pub subject: i64,
    /// The key that its values are sealed under.
    pub wrapped_key: Vec<u8>,
    /// The sum of the revisions of all their devices, as they were read.
    pub revisions: i64,
    pub has_several_devices: bool,
    /// It adds a device or moves a gateway's lock, which the other devices must learn of.
    pub affects_others: bool,
    pub rows: Vec<DeviceRow>,
    pub pages: NewPages,
    pub pieces: Vec<NewPiece>,
    pub changes: Vec<Change>,
    pub audit: Vec<Entry>,
}

impl Update {
    fn adds_a_device(&self) -> bool {
        self.rows.iter().any(|row| row.status.revision == 0)
    }
}

/// Reads, changes and commits with `attempt` until nothing else has changed the subject meanwhile.
pub async fn retrying<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    for _ in 0..TRIES {
        match attempt().await {
            Err(Error::Conflict) => {}
            outcome => return outcome,
        }
    }
    Err(Error::Conflict)
}

/// Fails with a conflict if `update` is outdated.
pub async fn commit_one(store: &Store, update: Update) -> Result<()> {
    if commit(store, vec![update]).await?.is_empty() { Ok(()) } else { Err(Error::Conflict) }
}

/// Commits `updates` together, and returns the subjects whose update was left out as outdated.
pub async fn commit(store: &Store, mut updates: Vec<Update>) -> Result<HashSet<i64>> {
    updates.retain(|update| !update.rows.is_empty());
    if updates.is_empty() {
        return Ok(HashSet::new());
    }
    // One order on every server, so that two commits do not wait for each other.
    updates.sort_unstable_by_key(|update| update.subject);
    let mut tx = store.begin().await?;
    let mut outdated = lock_shared(&mut tx, &updates).await?;
    updates.retain(|update| !outdated.contains(&update.subject));
    outdated.extend(write_rows(&mut tx, &updates).await?);
    updates.retain(|update| !outdated.contains(&update.subject));
    write_the_rest(&mut tx, updates).await?;
    tx.commit().await?;
    Ok(outdated)
}

/// A subject's only device is guarded by its own revision. The others' devices are locked and compared.
async fn lock_shared(db: &mut Db, updates: &[Update]) -> Result<HashSet<i64>> {
    let adding = subjects(updates, Update::adds_a_device);
    if !adding.is_empty() {
        store::devices::lock_for_adding(db, &adding).await?;
    }
    let shared = subjects(updates, |update| update.has_several_devices || update.adds_a_device());
    if shared.is_empty() {
        return Ok(HashSet::new());
    }
    let revisions = store::devices::lock_all(db, &shared).await?;
    let is_outdated = |update: &Update| {
        shared.contains(&update.subject)
            && revisions.get(&update.subject).copied().unwrap_or(0) != update.revisions
    };
    Ok(subjects(updates, is_outdated).into_iter().collect())
}

/// Returns the subjects of whom nothing was written.
async fn write_rows(db: &mut Db, updates: &[Update]) -> Result<Vec<i64>> {
    let rows = updates
        .iter()
        .flat_map(|update| update.rows.iter().map(|row| (update.subject, &update.wrapped_key[..], row)))
        .collect_vec();
    let written = store::devices::write(db, &rows).await?.into_iter().counts();
    let is_torn =
        |update: &Update| written.get(&update.subject).is_some_and(|count| *count < update.rows.len());
    if updates.iter().any(is_torn) {
        return Err(Error::Conflict);
    }
    Ok(subjects(updates, |update| !written.contains_key(&update.subject)))
}

async fn write_the_rest(db: &mut Db, updates: Vec<Update>) -> Result<()> {
    let to_review = subjects(&updates, |update| update.has_several_devices && update.affects_others);
    if !to_review.is_empty() {
        store::devices::review(db, &to_review).await?;
    }
    let pages = updates.iter().map(|update| &update.pages).filter(|new| !new.pages.is_empty()).collect_vec();
    if !pages.is_empty() {
        store::sketches::append(db, &pages).await?;
    }
    let (mut audit, mut changes) = (Vec::new(), Vec::new());
    for update in updates {
        for piece in &update.pieces {
            // An enrollment that has closed takes no more, and a full one counts what it drops.
            store::enrollments::add_piece(db, piece, MOST_SAMPLES as i64).await?;
        }
        audit.extend(update.audit);
        changes.extend(update.changes);
    }
    if !audit.is_empty() {
        store::audit::append(db, &audit).await?;
    }
    if !changes.is_empty() {
        store::changes::append(db, &changes).await?;
    }
    Ok(())
}

fn subjects(updates: &[Update], wanted: impl Fn(&Update) -> bool) -> Vec<i64> {
    updates.iter().filter(|update| wanted(update)).map(|update| update.subject).collect()
}
