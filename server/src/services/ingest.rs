//! Takes batches from gateways.
//!
//! A subject's batches always go to the same worker, which keeps their order. A worker takes all
//! that is waiting, reads those devices in one query, scores them, and writes them in one commit.
//! Only then is any of them acknowledged.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use stridegate_engine::{Micros, SECOND, seconds, signal::Recording, trust::CLOCK_TOLERANCE};
use stridegate_proto::{self as api, timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    App, Caller, Grant,
    device::TRIES,
    may,
    queue::{self, Queue},
    scoring::{Context, Scored},
    text,
};
use crate::{
    clock::DAY,
    error::{Error, Result},
    store,
};

/// Samples that may wait to be scored: of one token, and of all. Every batch counts as at least
/// [`SMALLEST_CHARGE`], so a full queue is about half a second of work for two processors.
pub(super) const SAMPLES_A_TOKEN: usize = 2_000_000;
const SAMPLES_IN_ALL: usize = 2 * SAMPLES_A_TOKEN;
const SMALLEST_CHARGE: usize = 2000;

const LONGEST_BATCH: Micros = 61 * SECOND;
const LARGEST_GROUP: usize = 128;

/// While batches arrive together, a worker commits no more often than this, to gather more.
const GATHER: Duration = Duration::from_millis(50);

/// A group that takes longer has met a stalled database.
const STALLED: Duration = Duration::from_secs(20);

/// A batch as a gateway names it, with its samples checked.
pub struct Upload {
    pub subject: String,
    pub device: String,
    pub stream: String,
    pub sequence: u64,
    pub samples: Recording,
}

/// A device's subject, gateway and name.
pub(super) type DeviceKey = (String, String, String);

pub(super) struct Job {
    pub device: DeviceKey,
    /// None only has the device's answer looked at again.
    pub batch: Option<Batch>,
}

pub(super) struct Batch {
    pub stream: String,
    pub sequence: u64,
    pub samples: Recording,
    pub sender: Arc<Caller>,
    _admitted: [OwnedSemaphorePermit; 2],
}

pub(super) struct Intake {
    /// Each answers whether the batch was usable.
    queues: Vec<Queue<Job, bool>>,
    spread: RandomState,
    room: Arc<Semaphore>,
}

impl Intake {
    pub fn new(workers: usize) -> Self {
        Self {
            queues: (0..workers).map(|_| Queue::new()).collect(),
            spread: RandomState::new(),
            room: Arc::new(Semaphore::new(SAMPLES_IN_ALL)),
        }
    }

    pub fn ask(&self, job: Job) -> impl Future<Output = Result<bool>> + use<> {
        self.queues[self.spread.hash_one(&job.device.0) as usize % self.queues.len()].ask(job)
    }

    /// Reserves room for `samples`, or refuses at once.
    pub fn admit(&self, caller: &Caller, samples: usize) -> Result<[OwnedSemaphorePermit; 2]> {
        let charge = samples.clamp(SMALLEST_CHARGE, SAMPLES_A_TOKEN) as u32;
        let take = |room: &Arc<Semaphore>| {
            room.clone().try_acquire_many_owned(charge).map_err(|_| Error::Overloaded)
        };
        Ok([take(&caller.allowance.samples)?, take(&self.room)?])
    }
}

impl TryFrom<api::Batch> for Upload {
    type Error = Error;

    fn try_from(batch: api::Batch) -> Result<Self> {
        let samples = Recording::try_from(&api::Recording { samples: batch.samples })?;
        Ok(Self {
            subject: batch.subject,
            device: batch.device,
            stream: batch.stream_id,
            sequence: batch.sequence,
            samples,
        })
    }
}

impl App {
    pub async fn send(
        self: &Arc<Self>,
        by: &Grant<may::Ingest>,
        request: api::SendRequest,
    ) -> Result<api::SendResponse> {
        let ack = self.submit(by, request.batch.unwrap_or_default().try_into()?)?.await?;
        Ok(api::SendResponse { ack: Some(ack) })
    }

    pub async fn get_clock(
        &self,
        _: &Grant<may::Ingest>,
        _: api::GetClockRequest,
    ) -> Result<api::GetClockResponse> {
        Ok(api::GetClockResponse { server_time: Some(timestamp(self.clock.now())) })
    }

    /// Queues a batch at once. The future yields its acknowledgement when it is committed.
    pub fn submit(
        &self,
        by: &Grant<may::Ingest>,
        upload: Upload,
    ) -> Result<impl Future<Output = Result<api::Ack>> + use<>> {
        let Upload { subject, device, stream, sequence, samples } = upload;
        if !by.covers(text::subject(&subject)?) {
            return Err(Error::OutOfScope);
        }
        text::device(&device)?;
        text::name("stream_id", &stream, 128)?;
        if sequence > i64::MAX as u64 {
            return Err(Error::Invalid("sequence must be below 2^63".into()));
        }
        let (length, lead) = (samples.end() - samples.start(), samples.end() - self.clock.now());
        if length > LONGEST_BATCH {
            return Err(Error::TooLarge(format!(
                "the batch spans {:.0} s; send at most a minute at a time",
                seconds(length)
            )));
        }
        if lead > CLOCK_TOLERANCE {
            return Err(Error::FromTheFuture(seconds(lead)));
        }
        if samples.start() < 365 * DAY {
            return Err(Error::BadSamples(
                "the samples' time is not set, or not in microseconds since 1970".into(),
            ));
        }

        let (stream_id, clock) = (stream.clone(), self.clock.clone());
        let batch = Batch {
            sender: Arc::clone(by),
            _admitted: self.ingest.admit(by, samples.sample_count())?,
            stream,
            sequence,
            samples,
        };
        let usable = self.ingest.ask(Job { device: (subject, by.name.clone(), device), batch: Some(batch) });
        Ok(async move {
            let usable = usable.await?;
            let server_time = Some(timestamp(clock.now()));
            Ok(api::Ack { stream_id, sequence, stored: true, usable, server_time, refusal: None })
        })
    }

    pub(super) fn start_ingest(self: &Arc<Self>) {
        for index in 0..self.ingest.queues.len() {
            let app = self.clone();
            self.spawn(async move {
                loop {
                    let (jobs, replies) = app.ingest.queues[index].next_group(LARGEST_GROUP).await;
                    let began = tokio::time::Instant::now();
                    let shared =
                        jobs.len() < LARGEST_GROUP && !jobs.iter().map(|job| &job.device).all_equal();
                    let answers = tokio::time::timeout(STALLED, app.store_group(jobs)).await;
                    queue::answer(replies, answers.map_err(|_| Error::Unavailable));
                    if shared {
                        tokio::time::sleep_until(began + GATHER).await;
                    }
                }
            });
        }
    }

    async fn store_group(self: &Arc<Self>, jobs: Vec<Job>) -> Vec<Result<bool>> {
        let jobs = Arc::new(jobs);
        let mut answers = vec![Err(Error::Conflict); jobs.len()];
        for _ in 0..TRIES {
            let open: Vec<_> =
                answers.iter().positions(|answer| matches!(answer, Err(Error::Conflict))).collect();
            if open.is_empty() {
                break;
            }
            match self.try_group(&jobs, &open).await {
                Ok(outcomes) => outcomes.into_iter().for_each(|(index, outcome)| answers[index] = outcome),
                Err(error) => open.into_iter().for_each(|index| answers[index] = Err(error.clone())),
            }
        }
        for (job, usable) in jobs.iter().zip(&answers) {
            if let (Some(batch), Ok(usable)) = (&job.batch, usable) {
                let samples = batch.samples.sample_count() as u64;
                self.metrics.samples.inc_by(samples);
                self.metrics.usable_samples.inc_by(samples * u64::from(*usable));
            }
        }
        answers
    }

    /// Reads, scores and writes the `open` ones of `jobs`.
    async fn try_group(
        self: &Arc<Self>,
        jobs: &Arc<Vec<Job>>,
        open: &[usize],
    ) -> Result<Vec<(usize, Result<bool>)>> {
        let keys: Vec<_> = open.iter().map(|index| &jobs[*index].device).unique().collect();
        let mut db = self.store.connection().await?;
        let borrowed: Vec<_> =
            keys.iter().map(|(subject, gateway, name)| (&**subject, &**gateway, &**name)).collect();
        let found = store::devices::read_states(&mut db, &borrowed).await?;
        let enrolling: Vec<_> =
            found.iter().flatten().filter(|worn| worn.enrolling).map(|worn| worn.subject.id).collect();
        let enrollments = if enrolling.is_empty() {
            Vec::new()
        } else {
            store::enrollments::of_subjects(&mut db, &enrolling).await?
        };
        drop(db);

        // A token that was revoked while its batches waited must not put back what that voided.
        self.rules_at(found.iter().flatten().map(|worn| worn.access_epoch).max().unwrap_or(0)).await?;
        let mut senders = HashMap::new();
        for batch in
            open.iter().filter_map(|index| jobs[*index].batch.as_ref()).unique_by(|batch| batch.sender.hash)
        {
            senders.insert(batch.sender.hash, self.reauthenticate(&batch.sender).await);
        }
        let subjects: Vec<_> = found.iter().flatten().map(|worn| &worn.subject).collect();
        let context = Context {
            known: self.known(&subjects).await?,
            cohort: self
                .cohort(found.iter().flatten().map(|worn| worn.cohort_epoch).max().unwrap_or(0))
                .await?,
            enrollments,
            senders,
            policy: self.rules().default_policy(),
        };

        // A name and its alias lead to one row, so jobs are grouped by what was found.
        let mut outcomes = Vec::new();
        let mut devices = HashMap::new();
        let mut by_key = open.iter().copied().into_group_map_by(|index| &jobs[*index].device);
        for (key, worn) in keys.into_iter().zip(found) {
            let own = by_key.remove(key).unwrap_or_default();
            match worn {
                Some(worn) => devices
                    .entry((worn.subject.id, &key.1, &key.2))
                    .or_insert((worn, Vec::new()))
                    .1
                    .extend(own),
                None => outcomes
                    .extend(own.into_iter().map(|index| (index, Err(Error::UnknownSubject(key.0.clone()))))),
            }
        }
        let (app, shared, devices) = (self.clone(), jobs.clone(), devices.into_values().collect_vec());
        let score = move |(worn, own): (_, Vec<usize>)| {
            let scored =
                app.score_device(&worn, &own.iter().map(|index| &shared[*index]).collect_vec(), &context);
            let failed = |error: Error| Scored { update: None, outcomes: vec![Err(error); own.len()] };
            (scored.unwrap_or_else(failed), own)
        };
        let scored = self.compute(move || devices.into_iter().map(score).collect_vec()).await?;

        let updates: Vec<_> = scored.iter().filter_map(|(scored, _)| scored.update.as_ref()).collect();
        let mut saved = Vec::new().into_iter();
        if !updates.is_empty() {
            saved = self.commit_devices(&updates).await?.into_iter();
            self.metrics.commits.inc();
        }
        for (scored, own) in scored {
            let lost = scored.update.is_some() && saved.next() != Some(true);
            let answers =
                scored.outcomes.into_iter().map(|outcome| if lost { Err(Error::Conflict) } else { outcome });
            outcomes.extend(own.into_iter().zip(answers));
        }
        Ok(outcomes)
    }
}
