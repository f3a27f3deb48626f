//! What one subject's jobs do to their devices. It runs off the async threads, and touches no database.

use std::{collections::HashMap, sync::Arc};

use stridegate_engine::{
    Micros,
    device::{Analysis, Batch, Scoring, Situation},
    matching::{Cohort, MOST_SAMPLES, Matcher},
    population::Population,
    trust::{Answer, Policy, Reason},
};

use super::job::{Job, Sent};
use crate::{
    auth::Caller,
    clock::Clock,
    devices::{self, OpenDevice, OpenDevices, Others, Update},
    enroll::pieces,
    error::{Error, Result},
    models::LoadedModel,
    scope::Unchecked,
    store::{
        changes::Change,
        devices::{DeviceName, SubjectDevices},
        enrollments::{EnrollmentRow, NewPiece},
        subjects::SubjectRow,
    },
    vault::{MasterKey, SubjectKey},
};

/// What a group of jobs is scored with.
pub(super) struct Context {
    pub models: HashMap<i64, Result<Arc<LoadedModel>>>,
    pub cohort: Arc<Cohort>,
    pub population: Arc<Population>,
    pub master: Arc<MasterKey>,
    pub policy: Policy,
    pub clock: Clock,
    pub enrollments: Vec<EnrollmentRow>,
    /// The batches' senders as they are now, by the hashes of their tokens.
    pub senders: HashMap<[u8; 32], Result<Arc<Caller>>>,
}

/// The same for one subject, and what their jobs have yielded besides changed devices.
struct Scorer<'a> {
    context: &'a Context,
    subject: &'a SubjectRow,
    key: &'a SubjectKey,
    model: Option<(&'a LoadedModel, Matcher)>,
    now: Micros,
    pieces: Vec<NewPiece>,
    changes: Vec<Change>,
}

impl Context {
    /// Applies `jobs` in order. Returns what to write, and for each job whether its batch was usable.
    pub fn score<'a>(
        &self,
        read: &SubjectDevices,
        jobs: impl Iterator<Item = &'a Job>,
    ) -> Result<(Update, Vec<Result<bool>>)> {
        let (subject, now) = (&read.subject, self.clock.now());
        let key = subject.key(&self.master)?;
        let model = match self.models.get(&subject.id) {
            Some(Ok(loaded)) => Some((&**loaded, loaded.matcher(&self.cohort, &self.population)?)),
            Some(Err(error)) => return Err(error.clone()),
            None => None,
        };
        let positions = model.as_ref().map_or(1, |(loaded, _)| loaded.model.coverage().count());
        let mut devices = OpenDevices::new(read, &key, positions, now)?;
        let mut scorer =
            Scorer { context: self, subject, key: &key, model, now, pieces: Vec::new(), changes: Vec::new() };
        let mut outcomes = Vec::new();
        for job in jobs {
            outcomes.push(devices.apply(&job.address.name, |open, others| scorer.run(job, open, others)));
        }
        Ok((Update { pieces: scorer.pieces, changes: scorer.changes, ..devices.seal()? }, outcomes))
    }
}

impl<'a> Scorer<'a> {
    fn run(&mut self, job: &Job, open: &mut OpenDevice, others: &Others) -> Result<bool> {
        let name = &job.address.name;
        let situation = devices::situation(self.subject, others.lockout, self.context.policy, self.now);
        let outcome = match &job.sent {
            Some(sent) => {
                self.admit(&job.address.subject, name, sent)?;
                self.receive(name, &sent.batch, open, others, &situation)
            }
            None => {
                // A device that was never heard has gone since it fell due.
                open.is_changed |= open.device.heard_at > 0;
                Ok(false)
            }
        };
        if open.is_changed {
            self.review(name, open, &situation);
        }
        outcome
    }

    fn admit(&self, asked: &str, name: &DeviceName, sent: &Sent) -> Result<()> {
        let sender = self.context.senders[&sent.sender.hash].clone()?;
        let subject = sender.scope.check(Unchecked::new(asked, Some(self.subject)))?;
        if subject.suspended {
            Err(Error::Suspended)
        } else if self.model.is_none() && self.enrollment_of(name).is_none() {
            Err(Error::UnknownSubject(subject.name.clone()))
        } else {
            Ok(())
        }
    }

    fn receive(
        &mut self,
        name: &DeviceName,
        batch: &Batch,
        open: &mut OpenDevice,
        others: &Others,
        situation: &Situation,
    ) -> Result<bool> {
        let mut remembered = others.sketches.clone();
        let analysis = match &self.model {
            Some((loaded, matcher)) => {
                remembered.extend(loaded.sketches());
                Analysis::Score(Scoring { matcher, remembered: &remembered, room: others.room })
            }
            None => Analysis::OnlyFindGait(&self.context.population),
        };
        let receipt = open.device.receive(batch, &analysis, situation)?;
        if !receipt.was_resent {
            open.is_changed = true;
            open.is_orphaned = false;
            self.gather(name, batch, receipt.accepted)?;
        }
        Ok(receipt.usable)
    }

    /// Adds the batch to the subject's open enrollment, if that takes it.
    fn gather(&mut self, name: &DeviceName, batch: &Batch, accepted: bool) -> Result<()> {
        let Some(open) = self.enrollment_of(name) else { return Ok(()) };
        let Some(piece) = pieces::of_batch(open, &name.device, batch, self.key)? else { return Ok(()) };
        self.pieces.push(NewPiece { accepted, ..piece });
        let held = open.samples + self.pieces.iter().map(|piece| piece.samples).sum::<i64>();
        // With a model, the batch was still of use as evidence.
        if held <= MOST_SAMPLES as i64 || self.model.is_some() { Ok(()) } else { Err(pieces::full()) }
    }

    fn review(&mut self, name: &DeviceName, open: &mut OpenDevice, situation: &Situation) {
        let news = if open.is_orphaned {
            open.device.review_at = None;
            open.device.announced.take().map(|_| Answer::bare(Reason::NoEvidence))
        } else {
            open.device.review(situation)
        };
        self.changes
            .extend(news.map(|answer| Change::new(self.now, &self.subject.name, name.to_string(), &answer)));
    }

    fn enrollment_of(&self, name: &DeviceName) -> Option<&'a EnrollmentRow> {
        self.context
            .enrollments
            .iter()
            .find(|open| open.subject == self.subject.id && open.gateway == name.gateway)
    }
}
