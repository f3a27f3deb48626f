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
use stridegate_engine::{Micros, SECOND, device::Batch, seconds, signal::Recording, trust::CLOCK_TOLERANCE};
use stridegate_proto::{self as api, timestamp};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    App, Caller, Grant,
    commit::{self, TRIES},
    may,
    queue::{self, Queue},
    scoring::Context,
    text,
};
use crate::{
    clock::DAY,
    error::{Error, Result},
    store::{
        self,
        devices::{DeviceAddress, DeviceName, ReadDevices},
    },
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

pub(super) struct Job {
    pub address: DeviceAddress,
    /// None only has the device's answer looked at again.
    pub sent: Option<Sent>,
}

pub(super) struct Sent {
    pub batch: Batch,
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
        self.queues[self.spread.hash_one(&job.address.subject) as usize % self.queues.len()].ask(job)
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
        let _admitted = self.ingest.admit(by, samples.sample_count())?;
        let sent = Sent { batch: Batch { stream, sequence, samples }, sender: Arc::clone(by), _admitted };
        let address = DeviceAddress { subject, name: DeviceName { gateway: by.name.clone(), device } };
        let usable = self.ingest.ask(Job { address, sent: Some(sent) });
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
                        jobs.len() < LARGEST_GROUP && !jobs.iter().map(|job| &job.address).all_equal();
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
        let jobs: Vec<_> = jobs.into_iter().map(Arc::new).collect();
        let mut answers = vec![Err(Error::Conflict); jobs.len()];
        for _ in 0..TRIES {
            let unanswered = jobs
                .iter()
                .cloned()
                .zip(&mut answers)
                .filter(|(_, answer)| matches!(answer, Err(Error::Conflict)));
            let (jobs, answers): (Vec<_>, Vec<_>) = unanswered.unzip();
            if jobs.is_empty() {
                break;
            }
            let outcomes = self.try_group(&jobs).await.unwrap_or_else(|error| vec![Err(error); jobs.len()]);
            answers.into_iter().zip(outcomes).for_each(|(answer, outcome)| *answer = outcome);
        }
        for (job, usable) in jobs.iter().zip(&answers) {
            if let (Some(sent), Ok(usable)) = (&job.sent, usable) {
                let samples = sent.batch.samples.sample_count() as u64;
                self.metrics.samples.inc_by(samples);
                self.metrics.usable_samples.inc_by(samples * u64::from(*usable));
            }
        }
        answers
    }

    /// Reads, scores and writes `jobs`, and returns the outcome of each.
    async fn try_group(self: &Arc<Self>, jobs: &[Arc<Job>]) -> Result<Vec<Result<bool>>> {
        let addresses = jobs.iter().map(|job| &job.address).unique().collect_vec();
        let read = store::devices::read(&mut *self.store.connection().await?, &addresses).await?;
        let context = self.context(jobs, &read).await?;

        // A name and its alias lead to one subject, so jobs are grouped by whom they found.
        let owners: HashMap<_, _> = addresses.into_iter().zip(read.owners).collect();
        let by_subject =
            jobs.iter().filter_map(|job| Some((owners[&job.address]?, job.clone()))).into_group_map();
        let app = self.clone();
        let (updates, mut outcomes) = self
            .compute(move || {
                let (mut updates, mut outcomes) = (Vec::new(), HashMap::new());
                for (subject, jobs) in by_subject {
                    let (update, own) = match app.score_subject(&read.subjects[&subject], &jobs, &context) {
                        Ok((update, own)) => (Some(update), own),
                        Err(error) => (None, vec![Err(error); jobs.len()]),
                    };
                    updates.extend(update);
                    outcomes.insert(subject, own.into_iter());
                }
                (updates, outcomes)
            })
            .await?;

        let outdated = commit::commit(&self.store, updates).await?;
        self.metrics.commits.inc();
        let outcome = |job: &Arc<Job>| match owners[&job.address] {
            None => Err(Error::UnknownSubject(job.address.subject.clone())),
            Some(subject) if outdated.contains(&subject) => Err(Error::Conflict),
            Some(subject) => {
                outcomes.get_mut(&subject).and_then(Iterator::next).unwrap_or(Err(Error::Conflict))
            }
        };
        Ok(jobs.iter().map(outcome).collect())
    }

    async fn context(self: &Arc<Self>, jobs: &[Arc<Job>], read: &ReadDevices) -> Result<Context> {
        let enrolling =
            read.subjects.values().filter(|own| own.is_enrolling).map(|own| own.subject.id).collect_vec();
        let mut enrollments = Vec::new();
        if !enrolling.is_empty() {
            enrollments =
                store::enrollments::of_subjects(&mut *self.store.connection().await?, &enrolling).await?;
        }

        // A token that was revoked while its batches waited must not put back what that voided.
        self.rules_at(read.access_epoch).await?;
        let mut senders = HashMap::new();
        for sender in jobs
            .iter()
            .filter_map(|job| Some(&job.sent.as_ref()?.sender))
            .unique_by(|sender| sender.hash)
            .collect_vec()
        {
            senders.insert(sender.hash, self.reauthenticate(sender).await);
        }
        let subjects = read.subjects.values().map(|own| &own.subject).collect_vec();
        Ok(Context {
            known: self.known(&subjects).await?,
            cohort: self.cohort(read.cohort_epoch).await?,
            enrollments,
            senders,
            policy: self.rules().default_policy(),
        })
    }
}
