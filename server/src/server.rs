//! Starts and stops a server.

use std::sync::Arc;

use anyhow::Context;

use crate::{
    api,
    clock::Clock,
    components::Components,
    database::Database,
    housekeeping,
    listener::{Bound, Connections, Listener},
    settings::Settings,
    workers::Workers,
};

/// A running server.
pub struct Server {
    components: Arc<Components>,
    workers: Workers,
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
        let workers = Workers::default();
        let serve = async {
            database.upgrade().await?;
            database.initialise(&storage, clock.now()).await?;
            let master = database.master_key(&storage.master_key_file).await?;
            let components = Arc::new(
                Components::start(database.store.clone(), master, population, tuning, clock, &workers)
                    .await?,
            );
            // Listening comes last, so that an open port means a ready server.
            let http = network.http_listen.map(|address| Bound::new(address, &network)).transpose()?;
            let grpc = Bound::new(network.listen, &network)?;
            housekeeping::start(&components, &workers);
            let is_local =
                !network.behind_tls_proxy && network.http_listen.is_some_and(|at| at.ip().is_loopback());
            let capacity = Arc::new(api::Capacity::new());
            let http = http
                .map(|bound| bound.serve(api::http(&components, &capacity, is_local), &connections))
                .transpose()?;
            anyhow::Ok((grpc.serve(api::grpc(&components, &capacity)?, &connections)?, http, components))
        };
        match serve.await {
            Ok((grpc, http, components)) => Ok(Self { components, workers, database, grpc, http }),
            Err(error) => {
                workers.stop().await;
                database.close().await.and(Err(error))
            }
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
        Ok(housekeeping::catch_up(&self.components).await?)
    }

    /// Lets calls in flight end, writes what is pending, and closes the database.
    pub async fn stop(self) -> anyhow::Result<()> {
        self.components.access.closing.cancel();
        futures::future::join_all([self.grpc].into_iter().chain(self.http).map(Listener::stop)).await;
        self.workers.stop().await;
        if let Err(error) = self.components.deferred_audit.flush().await {
            tracing::error!(%error, "the last Verify calls are missing from the audit log");
        }
        self.database.close().await
    }
}
