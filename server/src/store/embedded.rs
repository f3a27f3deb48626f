//! Postgres inside the server's own process.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::Context;
use oliphaunt_pgwire_server::{AsyncOliphauntServer, DatabaseStorage, ServerListen};
use sqlx::postgres::PgConnectOptions;

/// A socket's path must fit in about 100 bytes, with its own name.
const LONGEST_SOCKET_FOLDER: usize = 80;

pub struct Embedded {
    server: AsyncOliphauntServer,
    _socket_folder: tempfile::TempDir,
}

impl Embedded {
    /// The caller must hold the lock on `data_dir`.
    pub async fn start(data_dir: &Path) -> anyhow::Result<(Self, PgConnectOptions)> {
        // The database trusts whoever connects, so its socket is in a folder that only we can enter.
        let sockets = std::path::absolute(data_dir.join("run"))?;
        if sockets.exists() {
            fs::remove_dir_all(&sockets).context("cannot remove the last run's socket")?;
        }
        fs::create_dir(&sockets)?;
        let fits = sockets.as_os_str().len() + 10 < LONGEST_SOCKET_FOLDER;
        let socket_folder = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(if fits { &sockets } else { Path::new("/tmp") })?;

        let server = AsyncOliphauntServer::builder()
            .storage(DatabaseStorage::Directory(data_dir.join("database")))
            .listen(ServerListen::unix(socket_folder.path()))
            .startup_guc("max_wal_size", "256MB")
            .start()
            .await
            .context("the embedded database did not start")?;
        let options = server.connection_string().parse()?;
        Ok((Self { server, _socket_folder: socket_folder }, options))
    }

    pub async fn stop(self) -> anyhow::Result<()> {
        Ok(self.server.close().await?)
    }
}
