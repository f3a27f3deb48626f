//! Where work runs that is no part of a call's own task.

use std::sync::Arc;

use tokio::sync::oneshot;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::error::{Error, Result};

/// Tasks that last as long as the server.
#[derive(Default)]
pub struct Workers {
    stopped: CancellationToken,
    tasks: TaskTracker,
}

/// The threads that the engine runs on.
#[derive(Clone)]
pub struct Processors(Arc<rayon::ThreadPool>);

impl Workers {
    pub fn spawn(&self, worker: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stopped.clone().run_until_cancelled_owned(worker));
    }

    pub async fn stop(&self) {
        self.stopped.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Processors {
    pub fn start() -> anyhow::Result<Self> {
        let pool = rayon::ThreadPoolBuilder::new()
            .thread_name(|index| format!("engine-{index}"))
            // Scoring yields to Verify, which someone is waiting for.
            .start_handler(|_| _ = rustix::process::nice(5))
            .panic_handler(|_| {})
            .build()?;
        Ok(Self(Arc::new(pool)))
    }

    pub fn count(&self) -> usize {
        self.0.current_num_threads()
    }

    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let (done, result) = oneshot::channel();
        self.0.spawn_fifo(move || {
            if !done.is_closed() {
                drop(done.send(work()));
            }
        });
        result.await.map_err(|_| Error::internal("the engine panicked"))
    }
}
