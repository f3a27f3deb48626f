//! Checks batches, and queues them for the workers.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures::future::join_all;
use stridegate_engine::{
    DAY, Micros, SECOND,
    device::{Batch, Wear},
    seconds,
    trust::CLOCK_TOLERANCE,
};

use super::{
    job::{Job, Sent},
    worker::Worker,
};
use crate::{
    auth::{Grant, may, quotas::SampleRoom},
    clock::Clock,
    error::{Error, Result},
    queue::Queue,
    store::{
        self, Store,
        devices::{DeviceAddress, DeviceName},
    },
    text,
    workers::Workers,
};

const LONGEST_BATCH: Micros = 61 * SECOND;
const REVIEWS_AT_ONCE: usize = 500;

pub struct Intake {
    /// Each answers whether the batch was usable.
    queues: Vec<Arc<Queue<Job, bool>>>,
    spread: RandomState,
    room: SampleRoom,
    store: Store,
    clock: Clock,
}

/// A batch as a gateway names it.
pub struct Upload {
    pub subject: String,
    pub device: String,
    pub batch: Batch,
}

impl Intake {
    /// Starts a `worker` for each processor.
    pub fn start(worker: Worker, room: SampleRoom, workers: &Workers) -> Self {
        let queues: Vec<_> = (0..worker.processors.count()).map(|_| Arc::new(Queue::new())).collect();
        let (store, clock, worker) = (worker.store.clone(), worker.clock.clone(), Arc::new(worker));
        for queue in &queues {
            workers.spawn(worker.clone().serve(queue.clone()));
        }
        Self { queues, spread: RandomState::new(), room, store, clock }
    }

    /// Queues a batch at once. When it is committed, the future yields whether it was usable.
    pub fn submit(
        &self,
        by: &Grant<may::Ingest>,
        upload: Upload,
    ) -> Result<impl Future<Output = Result<bool>> + use<>> {
        let Upload { subject, device, batch } = upload;
        // The worker checks the subject whom it finds. This keeps the rest out of its queue.
        if !by.scope.covers(text::subject(&subject)?) {
            return Err(Error::OutOfScope);
        }
        text::device(&device)?;
        check(&batch, self.clock.now())?;
        let _room = self.room.take(&by.allowance, batch.samples.sample_count())?;
        let address = DeviceAddress { subject, name: DeviceName { gateway: by.name.clone(), device } };
        Ok(self.ask(Job { address, sent: Some(Sent { batch, sender: Arc::clone(by), _room }) }))
    }

    /// Tells watchers of the answers that time or an operator has changed.
    pub async fn review_answers(&self) -> Result<()> {
        loop {
            let due = store::devices::due(
                &mut *self.store.connection().await?,
                self.clock.now(),
                REVIEWS_AT_ONCE as i64,
            )
            .await?;
            let is_last = due.len() < REVIEWS_AT_ONCE;
            for outcome in
                join_all(due.into_iter().map(|address| self.ask(Job { address, sent: None }))).await
            {
                match outcome {
                    // A subject who was erased meanwhile needs no review.
                    Ok(_) | Err(Error::UnknownSubject(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            if is_last {
                return Ok(());
            }
        }
    }

    fn ask(&self, job: Job) -> impl Future<Output = Result<bool>> + use<> {
        self.queues[self.spread.hash_one(&job.address.subject) as usize % self.queues.len()].ask(job)
    }
}

fn check(batch: &Batch, now: Micros) -> Result<()> {
    text::name("stream_id", &batch.stream, 128)?;
    let (start, span) = (batch.start(), batch.samples.end() - batch.samples.start());
    let (start, end) = match batch.wear {
        Wear::Since(since) => (start.min(since), batch.end().max(since)),
        Wear::Unknown | Wear::Off => (start, batch.end()),
    };
    if batch.sequence > i64::MAX as u64 {
        Err(Error::Invalid("sequence must be below 2^63".into()))
    } else if span > LONGEST_BATCH {
        Err(Error::TooLarge(format!(
            "the batch spans {:.0} s; send at most a minute at a time",
            seconds(span)
        )))
    } else if end - now > CLOCK_TOLERANCE {
        Err(Error::FromTheFuture(seconds(end - now)))
    } else if start < 365 * DAY {
        Err(Error::BadSamples(
            "a time of the samples or of wear is before 1971; it is not set, or in the wrong unit".into(),
        ))
    } else {
        Ok(())
    }
}
