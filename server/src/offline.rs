//! Commands that work on the database directly. With the embedded one, the server must be stopped.

use std::{
    fs::File,
    io::{BufReader, BufWriter, Write},
    path::Path,
};

use anyhow::{Context, ensure};

use crate::{
    Clock,
    database::{Database, checked_key, read_key},
    files::Draft,
    services::{OFFLINE, entry, new_admin_token},
    settings::Storage,
    store::{self, Db},
    vault::{MasterKey, Place},
};

/// Replaces the token `admin`, and writes the new one to the data folder. It needs the master key.
pub async fn reset_admin_token(storage: &Storage) -> anyhow::Result<String> {
    let file = storage.data_dir.join("admin.token");
    with_database(storage, async |database| {
        database.master_key(&storage.master_key_file).await?;
        let mut tx = database.store.begin().await?;
        let draft = Draft::of(&file, &new_admin_token(&mut tx, Clock::default().now()).await?)?;
        store::settings::access_changed(&mut tx).await?;
        audit(&mut tx, "token.reset", "admin").await?;
        tx.commit().await?;
        draft.replace()
    })
    .await?;
    Ok(format!("Wrote a new admin token to {}. The old one no longer works.", file.display()))
}

/// Wraps every key anew under the key in `new_file`, which is made if it does not exist.
pub async fn rotate_master_key(storage: &Storage, new_file: &Path) -> anyhow::Result<String> {
    with_database(storage, async |database| {
        let old = database.master_key(&storage.master_key_file).await?;
        Draft::of(new_file, &MasterKey::generate())?.create()?;
        let new = read_key(new_file)?;
        ensure!(new.check(&old.new_check()?).is_err(), "the new key is the old one; name a new file");
        let rewrap = |place, wrapped: &[u8]| new.wrap(place, &old.unwrap(place, wrapped)?);

        let mut tx = database.store.begin().await?;
        store::settings::replace_key_check(&mut tx, &new.new_check()?).await?;
        let mut last = 0;
        while let mut keys = store::subjects::wrapped_keys(&mut tx, last).await?
            && !keys.is_empty()
        {
            for (subject, key) in &mut keys {
                (last, *key) = (*subject, rewrap(Place::SubjectKey { subject: *subject }, key)?);
            }
            store::subjects::rewrap(&mut tx, &keys).await?;
        }
        let signing_keys = store::signing_keys::all(&mut tx).await?;
        for key in &signing_keys {
            store::signing_keys::rewrap(
                &mut tx,
                &key.id,
                &rewrap(Place::SigningKey { id: &key.id }, &key.private_key)?,
            )
            .await?;
        }
        // A server that still runs on the old key cannot reload its rules, and so stops answering.
        store::settings::access_changed(&mut tx).await?;
        audit(&mut tx, "master-key.rotate", "").await?;
        Ok(tx.commit().await?)
    })
    .await?;
    Ok(format!(
        "Start every server with --master-key-file {}. Keep the old key only as long as backups made under it.",
        new_file.display()
    ))
}

pub async fn backup(storage: &Storage, file: &Path) -> anyhow::Result<String> {
    ensure!(!file.exists(), "{} exists; name a new file", file.display());
    ensure!(
        storage.database_url.is_some() || storage.data_dir.exists(),
        "there is no {}; check --data-dir",
        storage.data_dir.display()
    );
    let rows = with_database(storage, async |database| {
        let in_use = store::settings::key_check(&mut *database.store.connection().await?).await?.is_some();
        ensure!(in_use, "no server has started on this database; check --data-dir or --database-url");
        let mut draft = Draft::new(file)?;
        let mut out = BufWriter::new(&mut draft.file);
        let rows = store::backup::dump(&mut *database.store.begin().await?, &mut out).await?;
        out.flush()?;
        drop(out);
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
    let backup = BufReader::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?);
    let rows = with_database(storage, async |database| {
        let mut tx = database.store.begin().await?;
        let rows = store::backup::restore(&mut tx, backup).await?;
        // A drill must fail now if the key is lost, and not on the day that it matters.
        checked_key(&mut tx, &storage.master_key_file).await?;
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

async fn audit(db: &mut Db, action: &str, target: &str) -> sqlx::Result<()> {
    store::audit::append(db, &[entry(Clock::default().now(), OFFLINE, action, target, String::new())]).await
}
