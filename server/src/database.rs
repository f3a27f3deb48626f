//! Opens the data folder, the database and the master key, and sets them up on first start.

use std::{fs::File, path::Path};

use anyhow::{Context, anyhow, ensure};
use stridegate_engine::Micros;

use crate::{
    audit::{self, Entry, SERVER},
    auth::{new_admin_token, new_signing_key},
    files::{self, Draft},
    settings::Storage,
    store::{self, Store},
    vault::MasterKey,
};

pub struct Database {
    pub store: Store,
    #[cfg(feature = "embedded")]
    embedded: Option<store::embedded::Embedded>,
    _lock: Option<File>,
}

impl Database {
    /// A server always locks its data folder. An offline command does only for the embedded database.
    pub async fn open(storage: &Storage, serving: bool) -> anyhow::Result<Self> {
        let lock =
            (serving || storage.database_url.is_none()).then(|| lock(&storage.data_dir)).transpose()?;
        let Some(url) = &storage.database_url else { return Self::embedded(&storage.data_dir, lock).await };
        let mut options: store::Options =
            url.parse().map_err(|_| anyhow!("--database-url is not like postgres://USER@HOST/DATABASE"))?;
        if let Some(file) = &storage.database_password_file {
            options = options.password(files::read_secret(file)?.trim_end());
        }
        let store =
            Store::open(options.application_name("stridegate"), Some(storage.database_connections)).await;
        Ok(Self {
            store: store.context(
                "cannot use the database at --database-url; check that it is up, and the user and password",
            )?,
            #[cfg(feature = "embedded")]
            embedded: None,
            _lock: lock,
        })
    }

    #[cfg(feature = "embedded")]
    async fn embedded(data_dir: &Path, lock: Option<File>) -> anyhow::Result<Self> {
        let (embedded, options) = store::embedded::Embedded::start(data_dir).await?;
        Ok(Self { store: Store::open(options, None).await?, embedded: Some(embedded), _lock: lock })
    }

    #[cfg(not(feature = "embedded"))]
    async fn embedded(_: &Path, _: Option<File>) -> anyhow::Result<Self> {
        anyhow::bail!("this build has no embedded database; give --database-url")
    }

    pub async fn close(self) -> anyhow::Result<()> {
        self.store.close().await;
        #[cfg(feature = "embedded")]
        if let Some(embedded) = self.embedded {
            embedded.stop().await?;
        }
        Ok(())
    }

    pub async fn upgrade(&self) -> anyhow::Result<()> {
        store::schema::upgrade(&mut *self.store.connection().await?).await
    }

    /// Whether a server has ever started on it.
    pub async fn is_in_use(&self) -> anyhow::Result<bool> {
        let mut db = self.store.connection().await?;
        Ok(store::schema::present(&mut db).await? > 0 && store::settings::key_check(&mut db).await?.is_some())
    }

    /// In a new database, makes the master key if there is none, the admin token and a signing key.
    pub async fn initialise(&self, storage: &Storage, now: Micros) -> anyhow::Result<()> {
        let mut tx = self.store.begin().await?;
        if store::settings::key_check(&mut tx).await?.is_some() {
            return Ok(());
        }
        let key_file = &storage.master_key_file;
        if !key_file.exists() && Draft::of(key_file, &MasterKey::generate())?.create()? {
            tracing::info!(file = %key_file.display(), "wrote a new master key; back it up, apart from the data");
        }
        let master = read_key(key_file)?;
        if store::settings::initialise(&mut tx, &master.new_check()?).await? {
            new_signing_key(&mut tx, &master, now).await?;
            let (token, token_file) =
                (new_admin_token(&mut tx, now).await?, storage.data_dir.join("admin.token"));
            audit::record(&mut tx, Entry::on_name(now, SERVER, "token.create", "admin").with("admin"))
                .await?;
            // The file comes first: a crash in between leaves a new database, not one without its token.
            Draft::of(&token_file, &token)?.replace()?;
            tx.commit().await?;
            tracing::info!(file = %token_file.display(), "wrote the admin token");
        }
        Ok(())
    }

    pub async fn master_key(&self, file: &Path) -> anyhow::Result<MasterKey> {
        checked_key(&mut *self.store.connection().await?, file).await
    }
}

/// The master key in `file`, if it is this database's.
pub async fn checked_key(db: &mut store::Db, file: &Path) -> anyhow::Result<MasterKey> {
    let check = store::settings::key_check(db).await?;
    let check =
        check.context("no server has started on this database; check --data-dir or --database-url")?;
    ensure!(
        file.exists(),
        "the database holds encrypted data, but its master key is not at {}; restore that file or give --master-key-file",
        file.display()
    );
    let master = read_key(file)?;
    let wrong = |_| {
        anyhow!(
            "{} is not this database's master key; give the right one with --master-key-file",
            file.display()
        )
    };
    master.check(&check).map_err(wrong)?;
    Ok(master)
}

pub fn read_key(file: &Path) -> anyhow::Result<MasterKey> {
    MasterKey::parse(&files::read_secret(file)?)
        .with_context(|| format!("{} is not a master key, which is 64 hexadecimal digits", file.display()))
}

fn lock(data_dir: &Path) -> anyhow::Result<File> {
    files::create_private_dir(data_dir)?;
    let file = File::create(data_dir.join("lock"))
        .with_context(|| format!("cannot write in {}", data_dir.display()))?;
    file.try_lock().map_err(|_| anyhow!("another server is using {}; stop it first", data_dir.display()))?;
    Ok(file)
}
