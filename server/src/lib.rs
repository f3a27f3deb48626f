//! The Stridegate server: `api` (thin handlers) → `services` → `store` (all SQL).

mod api;
mod clock;
mod database;
pub mod demo;
mod error;
mod files;
mod guests;
mod listener;
mod metrics;
pub mod offline;
mod services;
pub mod settings;
mod store;
mod vault;

use std::sync::Arc;

use anyhow::Context;
pub use clock::Clock;

use crate::{
    database::Database,
    listener::{Bound, Connections, Listener},
    services::App,
    settings::Settings,
};

/// A running server.
pub struct Server {
    app: Arc<App>,
    database: Database,
    grpc: Listener,
    http: Option<Listener>,
}

impl Server {
    pub async fn start(settings: Settings, clock: Clock) -> anyhow::Result<Self> {
        let Settings { storage, network, tuning } = settings;
        let population = stridegate_recordings::read_population(tuning.population.as_deref())?;
        Bound::check(&network)?;
        let connections = Arc::new(Connections::new().context("cannot raise the limit of open files")?);
        let database = Database::open(&storage, true).await?;
        let serve = async {
            database.initialise(&storage, clock.now()).await?;
            let master = database.master_key(&storage.master_key_file).await?;
            // Listening comes last, so that an open port means a ready server.
            let http = network.http_listen.map(|address| Bound::new(address, &network)).transpose()?;
            let grpc = Bound::new(network.listen, &network)?;
            let app = App::start(database.store.clone(), master, population, tuning, clock).await?;
            let is_local =
                !network.behind_tls_proxy && network.http_listen.is_some_and(|at| at.ip().is_loopback());
            let capacity = Arc::new(api::Capacity::new());
            let http = http
                .map(|bound| bound.serve(api::http(&app, &capacity, is_local), &connections))
                .transpose()?;
            anyhow::Ok((grpc.serve(api::grpc(&app, &capacity)?, &connections)?, http, app))
        };
        match serve.await {
            Ok((grpc, http, app)) => Ok(Self { app, database, grpc, http }),
            Err(error) => database.close().await.and(Err(error)),
        }
    }

    /// Where gRPC is served, such as `http://127.0.0.1:50051`.
    pub fn url(&self) -> &str {
        &self.grpc.url
    }

    pub fn http_url(&self) -> Option<&str> {
        self.http.as_ref().map(|http| http.url.as_str())
    }

    /// Does at once the housekeeping that has fallen due, as after a step of the [`Clock`].
    pub async fn catch_up(&self) -> anyhow::Result<()> {
        Ok(self.app.catch_up().await?)
    }

    /// Lets calls in flight end, writes what is pending, and closes the database.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.app.closing.cancel();
        futures::future::join_all([self.grpc].into_iter().chain(self.http).map(Listener::stop)).await;
        self.app.stop().await;
        self.database.close().await
    }
}
