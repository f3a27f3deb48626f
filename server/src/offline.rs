//! Commands that work on the database directly. With the embedded one, the server must be stopped.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Seek},
    path::Path,
};

use anyhow::{Context, ensure};

use crate::{
    admin::keys,
    audit::{self, Entry, OFFLINE},
    auth::{new_admin_token, new_signing_key},
    clock::Clock,
    database::{Database, checked_key, read_key},
    files::Draft,
    settings::Storage,
    store::{
        self, Db,
        format::{self, Place},
        subject_keys::{KeyPages, KeyRow},
    },
    vault::MasterKey,
};

/// Replaces the token `admin`, and writes the new one to the data folder. It needs the master key.
pub async fn reset_admin_token(storage: &Storage) -> anyhow::Result<String> {
    let file = storage.data_dir.join("admin.token");
    with_database(storage, async |database| {
        database.upgrade().await?;
        database.master_key(&storage.master_key_file).await?;
        let mut tx = database.store.begin().await?;
        let draft = Draft::of(&file, &new_admin_token(&mut tx, Clock::default().now()).await?)?;
        store::settings::rules_changed(&mut tx).await?;
        audit(&mut tx, "token.reset", "admin").await?;
        tx.commit().await?;
        draft.replace()
    })
    .await?;
    Ok(format!("Wrote a new admin token to {}. The old one no longer works.", file.display()))
}

/// Replaces every key. The new master key is the one in `new_file`, which is made if it does not exist.
pub async fn rotate_master_key(storage: &Storage, new_file: &Path) -> anyhow::Result<String> {
    let next_step = format!("Start every server with --master-key-file {}.", new_file.display());
    with_database(storage, async |database| {
        database.upgrade().await?;
        let old = database.master_key(&storage.master_key_file).await?;
        Draft::of(new_file, &MasterKey::generate())?.create()?;
        let new = read_key(new_file)?;
        ensure!(new.check(&old.new_check()?).is_err(), "the new key is the old one; name a new file");

        let mut tx = database.store.begin().await?;
        rewrap_all(&mut tx, &old, &new).await?;
        // Whoever has the old master key and an old backup could sign with these.
        store::signing_keys::delete_all(&mut tx).await?;
        new_signing_key(&mut tx, &new, Clock::default().now()).await?;
        // A server that still runs on the old key cannot reload its rules, and so stops answering.
        store::settings::rules_changed(&mut tx).await?;
        audit(&mut tx, "master-key.rotate", "").await?;
        tx.commit().await?;

        // With the old master key and an old backup, the keys that were only rewrapped can be had.
        let replaced = keys::replace_due(&database.store, &new, OFFLINE, &Clock::default()).await;
        replaced.with_context(|| {
            format!("Some subjects still have their old keys. {next_step} It replaces those")
        })
    })
    .await?;
    Ok(format!("{next_step} Keep the old key only as long as backups made under it."))
}

/// Leaves each subject's key due to be replaced, so that a server goes on where a rotation was cut off.
async fn rewrap_all(db: &mut Db, old: &MasterKey, new: &MasterKey) -> anyhow::Result<()> {
    let rewrap = |place, wrapped: &[u8]| new.wrap(place, &old.unwrap(place, wrapped)?);
    store::settings::replace_key_check(db, &new.new_check()?).await?;
    let mut pages = KeyPages::default();
    while let Some(mut page) = pages.next(db).await? {
        for key in &mut page {
            key.wrapped = rewrap(Place::SubjectKey { subject: key.subject }, &key.wrapped)?;
        }
        store::subject_keys::rewrap(db, &page, keys::MOST_WRITES).await?;
    }
    Ok(())
}

/// It leaves the database as it is, so a newer release can back up an older one's before the upgrade.
pub async fn backup(storage: &Storage, file: &Path) -> anyhow::Result<String> {
    ensure!(!file.exists(), "{} exists; name a new file", file.display());
    ensure!(
        storage.database_url.is_some() || storage.data_dir.exists(),
        "there is no {}; check --data-dir",
        storage.data_dir.display()
    );
    let rows = with_database(storage, async |database| {
        ensure!(
            database.is_in_use().await?,
            "no server has started on this database; check --data-dir or --database-url"
        );
        let mut draft = Draft::new(file)?;
        let rows =
            store::backup::dump(&mut *database.store.begin().await?, &mut BufWriter::new(&mut draft.file))
                .await?;
        ensure!(draft.create()?, "{} exists; name a new file", file.display());
        Ok(rows)
    })
    .await?;
    Ok(format!(
        "Wrote {rows} rows to {}. It is useless without the master key, so back that up too.",
        file.display()
    ))
}

pub async fn restore(storage: &Storage, file: &Path) -> anyhow::Result<String> {
    let mut backup =
        BufReader::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?);
    let checked = format::backup::check(&mut backup).context("nothing was restored")?;
    backup.rewind().context("a backup is read twice, so it must be a file and not a pipe")?;
    let rows = with_database(storage, async |database| {
        let mut tx = database.store.begin().await?;
        let rows = store::backup::restore(&mut tx, checked, backup).await?;
        // A drill must fail now if the key is lost, and not on the day that it matters.
        let master = checked_key(&mut tx, &storage.master_key_file).await?;
        if !checked.has_checksum {
            open_all(&mut tx, &master).await.context("nothing was restored: the backup is damaged")?;
        }
        audit(&mut tx, "restore", "").await?;
        tx.commit().await?;
        Ok(rows)
    })
    .await?;
    Ok(format!(
        "Restored {rows} rows. Copy admin.token to the data folder or run reset-admin-token, and apply \
         again the erasures and revocations made since the backup."
    ))
}

/// Fails unless every sealed value is as it was written.
async fn open_all(db: &mut Db, master: &MasterKey) -> anyhow::Result<()> {
    for key in store::signing_keys::all(db).await? {
        master.unwrap(Place::SigningKey { id: &key.id }, &key.private_key)?;
    }
    let mut pages = KeyPages::default();
    while let Some(page) = pages.next(db).await? {
        for KeyRow { subject, wrapped, .. } in page {
            let key = master.subject_key(subject, &wrapped)?;
            for value in store::sealed::all(db, subject).await? {
                ensure!(
                    key.opens(value.place(), &value.bytes),
                    "{value} of subject {subject} does not open; to do without it, delete its line"
                );
            }
        }
    }
    Ok(())
}

/// Makes the secrets that a deployment with TLS and its own Postgres needs, and keeps those that exist.
pub fn secrets(folder: &Path, hosts: Vec<String>) -> anyhow::Result<String> {
    for name in ["master.key", "database.password"] {
        Draft::of(&folder.join(name), &MasterKey::generate())?.create()?;
    }
    if !folder.join("tls.crt").exists() {
        let made =
            rcgen::generate_simple_self_signed(hosts).context("cannot make a certificate for those hosts")?;
        Draft::of(&folder.join("tls.key"), &made.signing_key.serialize_pem())?.replace()?;
        Draft::of(&folder.join("tls.crt"), &made.cert.pem())?.replace()?;
    }
    Ok(format!("{} holds master.key, database.password, tls.key and tls.crt.", folder.display()))
}

async fn with_database<T>(
    storage: &Storage,
    work: impl AsyncFnOnce(&Database) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let database = Database::open(storage, false).await?;
    let outcome = work(&database).await;
    database.close().await.and(outcome)
}

async fn audit(db: &mut Db, action: &str, target: &str) -> anyhow::Result<()> {
    Ok(audit::record(db, Entry::on_name(Clock::default().now(), OFFLINE, action, target)).await?)
}
