//! Replaces a subject's key.

use crate::{
    audit::{self, Entry},
    clock::Clock,
    error::{Error, Result},
    store::{self, Lock, Store, subject_keys::KeyPages},
    vault::MasterKey,
};

/// A key is replaced after this many writes of a device: half a year of one a second. Each write seals a
/// handful of values, so this is far below the 2³² that random nonces allow.
pub const MOST_WRITES: i64 = 1 << 24;

/// Seals all of a subject's values under a new key, in one transaction.
pub async fn replace(
    store: &Store,
    master: &MasterKey,
    subject: i64,
    actor: &str,
    clock: &Clock,
) -> Result<()> {
    let mut tx = store.begin().await?;
    // A rotation of the master key that is under way would put the old key back.
    master.check(&store::settings::pin_key(&mut tx).await?)?;
    store::lock(&mut tx, Lock::Cohort).await?;
    let Some(subject) = store::subject_keys::lock(&mut tx, subject).await? else { return Ok(()) };
    let wrapped = master.new_subject_key(subject.id)?;
    let (old, new) = (subject.key(master)?, master.subject_key(subject.id, &wrapped)?);
    let (values, mut damaged) = (store::sealed::all(&mut tx, subject.id).await?, 0);
    let count = values.len();
    for mut value in values {
        // A damaged value opens under neither key, and must not keep the rest under the old one.
        let Ok(bytes) = old.reseal(value.place(), &value.bytes, &new) else {
            tracing::error!(subject = subject.id, %value, "a stored value does not open");
            damaged += 1;
            continue;
        };
        value.bytes = bytes;
        store::sealed::replace(&mut tx, subject.id, &value).await?;
    }
    if damaged > 0 && damaged == count {
        return Err(Error::Unreadable);
    }
    store::subject_keys::replace(&mut tx, subject.id, &wrapped).await?;
    audit::record(
        &mut tx,
        Entry::on_subject(clock.now(), actor, "rekey", &subject)
            .with(format!("{count} values, {damaged} damaged")),
    )
    .await?;
    Ok(tx.commit().await?)
}

/// Replaces every key that has had its writes. One that fails does not hold up the others.
pub async fn replace_due(store: &Store, master: &MasterKey, actor: &str, clock: &Clock) -> Result<()> {
    let (mut pages, mut outcome) = (KeyPages::default(), Ok(()));
    loop {
        // The connection must be free again before a key is replaced.
        let Some(page) = pages.next(&mut *store.connection().await?).await? else { return outcome };
        for key in page.iter().filter(|key| key.writes >= MOST_WRITES) {
            outcome = outcome.and(replace(store, master, key.subject, actor, clock).await);
        }
    }
}
