//! What one subject's batches do to their devices. It runs off the async threads, and touches no database.

use std::{collections::HashMap, sync::Arc};

use stridegate_engine::{
    Micros,
    device::{Analysis, Batch, Scoring, Situation},
    matching::{Cohort, Matcher},
    population::Population,
    trust::{Answer, Policy, Reason},
};

use super::{
    App, Caller,
    commit::Update,
    device::{self, OpenDevice, OpenDevices, Others},
    enrollment::{self, MOST_SAMPLES},
    ingest::Job,
    models::Known,
};
use crate::{
    error::{Error, Result},
    store::{
        changes::ChangeRow,
        devices::{DeviceName, SubjectDevices},
        enrollments::{EnrollmentRow, NewPiece},
        subjects::SubjectRow,
    },
    vault::Key,
};

/// What a group of batches is scored with.
pub(super) struct Context {
    pub known: HashMap<i64, Result<Arc<Known>>>,
    pub cohort: Arc<Cohort>,
    pub enrollments: Vec<EnrollmentRow>,
    pub policy: Policy,
    /// The batches' senders as they are now, by the hashes of their tokens.
    pub senders: HashMap<[u8; 32], Result<Arc<Caller>>>,
}

/// The same for one subject, and what their batches have yielded besides changed devices.
struct Scorer<'a> {
    subject: &'a SubjectRow,
    key: &'a Key,
    model: Option<(Arc<Known>, Matcher)>,
    population: &'a Population,
    enrollment: Option<&'a EnrollmentRow>,
    context: &'a Context,
    now: Micros,
    parts: Vec<NewPiece>,
    changes: Vec<ChangeRow>,
}

impl App {
    /// Applies `jobs` in order. Returns what to write, and for each job whether its batch was usable.
    pub(super) fn score_subject(
        &self,
        read: &SubjectDevices,
        jobs: &[Arc<Job>],
        context: &Context,
    ) -> Result<(Update, Vec<Result<bool>>)> {
        let (subject, now) = (&read.subject, self.clock.now());
        let key = self.master.key_of(subject)?;
        let model = match context.known.get(&subject.id).cloned().transpose()? {
            Some(known) => Some((known.clone(), self.matcher(subject, &known, &context.cohort)?)),
            None => None,
        };
        let positions = model.as_ref().map_or(1, |(known, _)| known.model.coverage().count());
        let mut devices = OpenDevices::new(read, &key, positions, now)?;
        let mut scorer = Scorer {
            subject,
            key: &key,
            model,
            population: &self.population,
            enrollment: context.enrollments.iter().find(|open| open.subject == subject.id),
            context,
            now,
            parts: Vec::new(),
            changes: Vec::new(),
        };
        let outcomes = jobs
            .iter()
            .map(|job| devices.apply(&job.address.name, |open, others| scorer.run(job, open, others)))
            .collect();
        Ok((Update { parts: scorer.parts, changes: scorer.changes, ..devices.seal()? }, outcomes))
    }
}

impl Scorer<'_> {
    fn run(&mut self, job: &Job, open: &mut OpenDevice, others: &Others) -> Result<bool> {
        let name = &job.address.name;
        let situation = device::situation(self.subject, others.lockout, self.context.policy, self.now);
        let Some(sent) = &job.sent else {
            // A device that was never heard has gone since it fell due.
            open.is_changed |= open.device.heard_at > 0;
            self.review(name, open, &situation);
            return Ok(false);
        };
        self.check(name, &sent.sender)?;
        let usable = self.receive(name, &sent.batch, open, others, &situation);
        self.review(name, open, &situation);
        usable
    }

    fn check(&self, name: &DeviceName, sender: &Caller) -> Result<()> {
        if !self.context.senders[&sender.hash].clone()?.covers(&self.subject.name) {
            Err(Error::OutOfScope)
        } else if self.subject.suspended {
            Err(Error::Suspended)
        } else if self.model.is_none() && self.enrollment_of(name).is_none() {
            Err(Error::UnknownSubject(self.subject.name.clone()))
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
            Some((known, matcher)) => {
                remembered.extend(known.sketches());
                Analysis::Score(Scoring { matcher, remembered: &remembered, room: others.room })
            }
            None => Analysis::OnlyFindGait(self.population),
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
        let Some(samples) = open.share_of(&name.device, &batch.samples) else { return Ok(()) };
        let part = enrollment::part(open, format!("{}/{}", name.device, batch.stream), &samples, self.key)?;
        let held = open.samples + self.parts.iter().map(|part| part.samples).sum::<i64>();
        let fits = held + part.samples <= MOST_SAMPLES;
        self.parts.push(NewPiece { accepted, ..part });
        // With a model, the batch was still of use as evidence.
        if fits || self.model.is_some() { Ok(()) } else { Err(enrollment::full()) }
    }

    fn review(&mut self, name: &DeviceName, open: &mut OpenDevice, situation: &Situation) {
        if !open.is_changed {
            return;
        }
        let news = if open.is_orphaned {
            open.device.review_at = None;
            open.device.announced.take().map(|_| Answer::bare(Reason::NoEvidence))
        } else {
            open.device.review(situation)
        };
        self.changes.extend(
            news.map(|answer| ChangeRow::new(self.now, &self.subject.name, name.to_string(), &answer)),
        );
    }

    fn enrollment_of(&self, name: &DeviceName) -> Option<&EnrollmentRow> {
        self.enrollment.filter(|open| open.gateway == name.gateway)
    }
}
