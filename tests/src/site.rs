//! A deployment's folder, key and database.

use std::{fs, path::PathBuf};

use clap::Parser;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use stridegate::{Client, new_stream_id};
use stridegate_server::{offline, settings::Settings};
use tempfile::TempDir;

pub struct Site {
    folder: TempDir,
    pub database_url: Option<String>,
    /// Further flags of `serve`.
    pub flags: Vec<String>,
}

impl Site {
    /// On the kind of database that the tests run on.
    pub async fn new() -> Self {
        let Ok(url) = std::env::var("STRIDEGATE_TEST_DATABASE_URL") else { return Self::embedded() };
        let name = format!("stridegate_test_{}", new_stream_id());
        let mut db = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}"))).execute(&mut db).await.unwrap();
        Self { database_url: Some(format!("{}/{name}", url.rsplit_once('/').unwrap().0)), ..Self::embedded() }
    }

    pub fn embedded() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), database_url: None, flags: Vec::new() }
    }

    /// Another server's site, on the same database and key.
    pub fn replica(&self) -> Self {
        let replica = Self { database_url: self.database_url.clone(), ..Self::embedded() };
        fs::copy(self.path("master.key"), replica.path("master.key")).unwrap();
        replica
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name).display().to_string()
    }

    /// The flags of `serve`, with gRPC at `listen`.
    pub fn arguments(&self, listen: &str) -> Vec<String> {
        let [data, key] = ["data", "master.key"].map(|name| self.path(name).display().to_string());
        let fixed = ["--data-dir", &data, "--master-key-file", &key, "--listen", listen].map(String::from);
        let database = self.database_url.iter().flat_map(|url| ["--database-url".into(), url.clone()]);
        fixed.into_iter().chain(database).chain(self.flags.clone()).collect()
    }

    pub fn settings(&self) -> Settings {
        let http = ["serve", "--http-listen", "127.0.0.1:0"].map(String::from);
        Settings::parse_from(http.into_iter().chain(self.arguments("127.0.0.1:0")))
    }

    pub fn admin_token(&self) -> String {
        fs::read_to_string(self.path("data/admin.token")).unwrap().trim().to_owned()
    }

    pub fn admin(&self, url: &str) -> Client {
        Client::builder(url).token(&self.admin_token()).build().unwrap()
    }

    /// Every row of the database, as text. The server must be stopped.
    pub async fn dump(&self) -> String {
        let file = self.path(&new_stream_id());
        offline::backup(&self.settings().storage, &file).await.unwrap();
        fs::read_to_string(file).unwrap()
    }

    /// Fills this site from a dump, and gives it `key` and a new admin token.
    pub async fn restore(self, dump: &str, key: &str) -> Self {
        self.write("master.key", key);
        offline::restore(&self.settings().storage, self.write("backup", dump).as_ref()).await.unwrap();
        offline::reset_admin_token(&self.settings().storage).await.unwrap();
        self
    }

    pub fn key(&self) -> String {
        fs::read_to_string(self.path("master.key")).unwrap()
    }
}
