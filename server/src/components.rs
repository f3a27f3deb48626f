//! What the server does, between the API and the store.
//!
//! Each operation takes a [`Grant`], which only an authorised caller can obtain, and the store is
//! private to them, so a handler that skips the check does not compile.

mod access;
mod assertions;
mod audit;
mod commit;
mod device;
mod enrollment;
mod export;
mod housekeeping;
mod ingest;
mod inline;
mod models;
mod permissions;
mod policies;
mod queue;
mod scoring;
mod subjects;
mod text;
mod tokens;
mod training;
mod verify;
mod vouch;
mod watch;

use std::sync::Arc;

pub use access::{Caller, token_hash};
pub use assertions::new_signing_key;
pub use audit::{OFFLINE, SERVER, entry};
pub use ingest::Upload;
pub use permissions::{Grant, Permission, may};
use stridegate_engine::population::Population;
pub use tokens::new_admin_token;
use tokio::sync::{Semaphore, oneshot};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    Clock,
    error::{Error, Result},
    metrics::Metrics,
    settings::Tuning,
    store::{Db, Store, subjects::SubjectRow},
    vault::MasterKey,
};

pub struct App {
    pub clock: Clock,
    pub metrics: Arc<Metrics>,
    /// Cancelled when the server begins to stop. It ends the calls that never end by themselves.
    pub closing: CancellationToken,
    store: Store,
    master: MasterKey,
    population: Arc<Population>,
    tuning: Tuning,
    access: access::Access,
    models: models::Cache,
    ingest: ingest::Intake,
    reads: verify::Reads,
    verify_log: audit::VerifyLog,
    watchers: Arc<Semaphore>,
    processors: rayon::ThreadPool,
    /// Cancelled when the last call is done. It ends the workers.
    closed: CancellationToken,
    workers: TaskTracker,
}

impl App {
    pub async fn start(
        store: Store,
        master: MasterKey,
        population: Arc<Population>,
        tuning: Tuning,
        clock: Clock,
    ) -> anyhow::Result<Arc<Self>> {
        let processors = rayon::ThreadPoolBuilder::new()
            .thread_name(|index| format!("engine-{index}"))
            // Scoring yields to Verify, which someone is waiting for.
            .start_handler(|_| _ = rustix::process::nice(5))
            .panic_handler(|_| {})
            .build()?;
        let app = Arc::new(Self {
            access: access::Access::load(&store, &master).await?,
            models: models::Cache::new(tuning.cache_mb),
            ingest: ingest::Intake::new(processors.current_num_threads()),
            reads: verify::Reads::new(),
            verify_log: audit::VerifyLog::default(),
            watchers: Arc::new(Semaphore::new(watch::MOST_WATCHERS)),
            metrics: Arc::new(Metrics::new()),
            closing: CancellationToken::new(),
            closed: CancellationToken::new(),
            workers: TaskTracker::new(),
            processors,
            store,
            master,
            population,
            tuning,
            clock,
        });
        app.start_ingest();
        app.start_reads();
        app.start_housekeeping();
        Ok(app)
    }

    /// Call this once no request is in flight.
    pub async fn stop(&self) {
        self.closed.cancel();
        self.workers.close();
        self.workers.wait().await;
        if let Err(error) = self.flush_verify_log().await {
            tracing::error!(%error, "the last Verify calls are missing from the audit log");
        }
        self.store.close().await;
    }

    pub fn render_metrics(&self) -> Result<String> {
        let (open, idle) = self.store.connections();
        for (state, count) in [("busy", i64::from(open) - idle as i64), ("idle", idle as i64)] {
            self.metrics.connections.get_or_create(&[("state", state)]).set(count);
        }
        self.metrics.cache_bytes.set(self.models.bytes() as i64);
        self.metrics.render().map_err(Error::internal)
    }

    fn spawn(&self, worker: impl Future<Output = ()> + Send + 'static) {
        self.workers.spawn(self.closed.clone().run_until_cancelled_owned(worker));
    }

    /// Runs `work` off the async threads.
    async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (done, result) = oneshot::channel();
        self.processors.spawn_fifo(move || {
            if !done.is_closed() {
                drop(done.send(work()));
            }
        });
        result.await.map_err(|_| Error::internal("the engine panicked"))
    }
}

/// The subject of this name or alias.
async fn subject(db: &mut Db, name: &str) -> Result<SubjectRow> {
    let found = crate::store::subjects::find(db, text::subject(name)?).await?;
    found.ok_or_else(|| Error::UnknownSubject(name.to_owned()))
}
