//! Reads, scores and commits groups of jobs.

use std::{collections::HashMap, sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::time::{Instant, sleep_until, timeout};

use super::{job::Job, scoring::Context};
use crate::{
    auth::Access,
    clock::Clock,
    devices::{self, TRIES, Update},
    error::{Error, Result},
    metrics::Metrics,
    models::Models,
    queue::{self, Queue},
    store::{
        self, Store,
        devices::{ReadDevices, SubjectDevices},
    },
    vault::MasterKey,
    workers::Processors,
};

const LARGEST_GROUP: usize = 128;

/// While batches arrive together, a worker commits no more often than this, to gather more.
const GATHER: Duration = Duration::from_millis(50);

/// A group that takes longer has met a stalled database.
const STALLED: Duration = Duration::from_secs(20);

pub struct Worker {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub access: Arc<Access>,
    pub models: Arc<Models>,
    pub processors: Processors,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
}

/// Whether a job's batch was usable.
type Outcome = Result<bool>;

/// Jobs and outcomes go by their place in the group.
type Numbered<T> = Vec<(usize, T)>;

impl Worker {
    pub(super) async fn serve(self: Arc<Self>, queue: Arc<Queue<Job, bool>>) {
        loop {
            let (jobs, replies) = queue.next_group(LARGEST_GROUP).await;
            let began = Instant::now();
            let could_gather_more =
                jobs.len() < LARGEST_GROUP && !jobs.iter().map(|job| &job.address).all_equal();
            let outcomes = timeout(STALLED, self.finish_group(jobs)).await;
            queue::answer(replies, outcomes.map_err(|_| Error::Unavailable));
            if could_gather_more {
                sleep_until(began + GATHER).await;
            }
        }
    }

    /// Tries again the jobs whose subject was changed meanwhile.
    async fn finish_group(&self, jobs: Vec<Job>) -> Vec<Outcome> {
        let mut outcomes = vec![Err(Error::Conflict); jobs.len()];
        let mut left: Numbered<_> = jobs.into_iter().map(Arc::new).enumerate().collect();
        for _ in 0..TRIES {
            let tried = match self.try_group(&left).await {
                Ok(tried) => tried,
                Err(error) => fail_all(&left, &error),
            };
            for (place, outcome) in tried {
                outcomes[place] = outcome;
            }
            for (place, job) in &left {
                self.count(job, &outcomes[*place]);
            }
            left.retain(|(place, _)| matches!(outcomes[*place], Err(Error::Conflict)));
            if left.is_empty() {
                break;
            }
        }
        outcomes
    }

    /// Leaves out the jobs that must be tried again.
    async fn try_group(&self, jobs: &Numbered<Arc<Job>>) -> Result<Numbered<Outcome>> {
        let addresses = jobs.iter().map(|(_, job)| &job.address).unique().collect_vec();
        let read = store::devices::read(&mut *self.store.connection().await?, &addresses).await?;
        let context = self.context(jobs, &read).await?;

        // A name and its alias lead to one subject, so jobs are grouped by whom they found.
        let owners: HashMap<_, _> = addresses.into_iter().zip(read.owners).collect();
        let mut outcomes = Vec::new();
        let mut by_subject = HashMap::<_, Vec<_>>::new();
        for (place, job) in jobs {
            match owners[&job.address] {
                Some(subject) => by_subject.entry(subject).or_default().push((*place, job.clone())),
                None => outcomes.push((*place, Err(Error::UnknownSubject(job.address.subject.clone())))),
            }
        }

        let (updates, mut scored) =
            self.processors.run(move || score_all(&context, &read.subjects, by_subject)).await?;
        for outdated in devices::commit(&self.store, updates).await? {
            scored.remove(&outdated);
        }
        self.metrics.commits.inc();
        outcomes.extend(scored.into_values().flatten());
        Ok(outcomes)
    }

    async fn context(&self, jobs: &Numbered<Arc<Job>>, read: &ReadDevices) -> Result<Context> {
        let enrolling =
            read.subjects.values().filter(|own| own.is_enrolling).map(|own| own.subject.id).collect_vec();
        let mut enrollments = Vec::new();
        if !enrolling.is_empty() {
            enrollments =
                store::enrollments::of_subjects(&mut *self.store.connection().await?, &enrolling).await?;
        }

        // A token that was revoked while its batches waited must not put back what that voided.
        self.access.catch_up_with(read.rules_epoch).await?;
        let hashes =
            jobs.iter().filter_map(|(_, job)| Some(job.sent.as_ref()?.sender.hash)).unique().collect_vec();
        let mut senders = HashMap::new();
        for hash in hashes {
            senders.insert(hash, self.access.caller(hash).await);
        }

        let subjects = read.subjects.values().map(|own| &own.subject).collect_vec();
        Ok(Context {
            models: self.models.of_subjects(&subjects).await?,
            cohort: self.models.cohort(read.cohort_epoch).await?,
            population: self.models.population().clone(),
            master: self.master.clone(),
            policy: self.access.rules().default_policy(),
            clock: self.clock.clone(),
            enrollments,
            senders,
        })
    }

    fn count(&self, job: &Job, outcome: &Outcome) {
        if let (Some(sent), Ok(usable)) = (&job.sent, outcome) {
            let samples = sent.batch.samples.sample_count() as u64;
            self.metrics.samples.inc_by(samples);
            self.metrics.usable_samples.inc_by(samples * u64::from(*usable));
        }
    }
}

/// Returns what to write, and each subject's outcomes. One subject's fault is theirs alone.
fn score_all(
    context: &Context,
    subjects: &HashMap<i64, SubjectDevices>,
    jobs: HashMap<i64, Numbered<Arc<Job>>>,
) -> (Vec<Update>, HashMap<i64, Numbered<Outcome>>) {
    let (mut updates, mut outcomes) = (Vec::new(), HashMap::new());
    for (subject, jobs) in jobs {
        let own = match context.score(&subjects[&subject], jobs.iter().map(|(_, job)| &**job)) {
            Ok((update, own)) => {
                updates.push(update);
                jobs.iter().map(|(place, _)| *place).zip(own).collect()
            }
            Err(error) => fail_all(&jobs, &error),
        };
        outcomes.insert(subject, own);
    }
    (updates, outcomes)
}

fn fail_all(jobs: &Numbered<Arc<Job>>, error: &Error) -> Numbered<Outcome> {
    jobs.iter().map(|(place, _)| (*place, Err(error.clone()))).collect()
}
