//! What batches do to their device. It runs off the async threads, and touches no database.

use std::{collections::HashMap, sync::Arc};

use stridegate_engine::{
    Micros, SECOND,
    matching::{Cohort, Matcher},
    signal::Recording,
    trust::{Decision, Lockout, Memory, Policy, Reason, Sketch, Tail},
};

use super::{
    App, Caller,
    device::{Device, OpenStream, Sensor, Update},
    enrollment,
    ingest::{Batch, Job},
    ledger::{Arrival, MOST_STREAMS},
    models::Known,
};
use crate::{
    error::{Error, Result},
    store::{changes::ChangeRow, devices::Worn, enrollments::EnrollmentRow, subjects::SubjectRow},
};

/// A stream's unscored seconds are dropped once it has been silent this long.
pub(super) const TAIL_LIFETIME: Micros = 120 * SECOND;

/// What a group of batches is scored with.
pub(super) struct Context {
    pub known: HashMap<i64, Result<Arc<Known>>>,
    pub cohort: Arc<Cohort>,
    pub enrollments: Vec<EnrollmentRow>,
    pub policy: Policy,
    /// The batches' senders as they are now, by the hashes of their tokens.
    pub senders: HashMap<[u8; 32], Result<Arc<Caller>>>,
}

pub(super) struct Scored {
    /// None if nothing changed.
    pub update: Option<Update>,
    /// For each job, whether its batch was usable.
    pub outcomes: Vec<Result<bool>>,
}

impl App {
    /// Applies `jobs`, all of one device, in order.
    pub(super) fn score_device(&self, worn: &Worn, jobs: &[&Job], context: &Context) -> Result<Scored> {
        let (subject, (_, gateway, name), now) = (&worn.subject, &jobs[0].device, self.clock.now());
        let key = self.master.key_of(subject)?;
        let mut device = Device::find(worn, gateway, name, &key)?;
        let known = context.known.get(&subject.id).cloned().transpose()?;
        let matcher =
            known.as_ref().map(|known| self.matcher(subject, known, &context.cohort)).transpose()?;
        let others = device.others_sketches(worn, &key)?;
        let past: Vec<_> = known.iter().flat_map(|known| known.pages()).chain(&others).collect();
        let enrollment =
            context.enrollments.iter().find(|open| open.subject == subject.id && open.gateway == *gateway);

        let (mut changed, mut parts, mut changes) = (false, Vec::new(), Vec::new());
        let mut apply = |job: &&Job| {
            let Some(batch) = &job.batch else {
                changed |= device.row.revision > 0;
                changes.extend(device.announce(subject, &context.policy, now));
                return Ok(false);
            };
            if !context.senders[&batch.sender.hash].clone()?.covers(&subject.name) {
                return Err(Error::OutOfScope);
            }
            if subject.suspended {
                return Err(Error::Suspended);
            }
            if matcher.is_none() && enrollment.is_none() {
                return Err(Error::UnknownSubject(subject.name.clone()));
            }
            let arrival = device.state.ledger.arrival(&batch.stream, batch.sequence, &batch.samples)?;
            if let Arrival::Resent { usable } = arrival {
                return Ok(usable);
            }
            if let Some((open, samples)) =
                enrollment.and_then(|open| Some((open, open.share_of(name, &batch.samples)?)))
            {
                parts.push(enrollment::part(open, format!("{name}/{}", batch.stream), &samples, &key)?);
            }
            // A late batch cannot join the stream where it belonged, so it is scored on its own.
            let mut tail =
                if arrival == Arrival::Late { Tail::default() } else { device.take_tail(&batch.stream) };
            let usable = match &matcher {
                Some(matcher) => {
                    device.absorb(subject, (&mut tail, &batch.samples), matcher, &past, &context.policy, now)
                }
                None => tail.listen(&batch.samples, &self.population),
            };
            device.record(batch, (arrival == Arrival::InOrder).then_some(tail), usable, now);
            changes.extend(device.announce(subject, &context.policy, now));
            changed = true;
            Ok(usable)
        };
        let outcomes = jobs.iter().map(&mut apply).collect();
        let mut update = changed.then(|| device.seal(&key)).transpose()?;
        if let Some(update) = &mut update {
            (update.parts, update.changes) = (parts, changes);
        }
        Ok(Scored { update, outcomes })
    }
}

impl Device {
    fn take_tail(&mut self, stream: &str) -> Tail {
        let index = self.tails.iter().position(|open| open.id == stream);
        index.map(|index| self.tails.remove(index).tail).unwrap_or_default()
    }

    /// Scores the samples, and returns whether they held gait.
    fn absorb(
        &mut self,
        subject: &SubjectRow,
        (tail, samples): (&mut Tail, &Recording),
        matcher: &Matcher,
        past: &[&Sketch],
        policy: &Policy,
        now: Micros,
    ) -> bool {
        let before = self.row.answer(subject, &self.summary, policy, now).decision();
        if std::mem::replace(&mut self.row.version, subject.version) != subject.version {
            self.state.evidence.withdraw_trust();
        }
        let seen = tail.observe(samples, matcher, Memory { past, open: &mut self.sketch });
        let usable = seen.usable;
        self.state.evidence.forget_future(now);
        self.state.evidence.absorb(seen);
        self.summary = self.state.evidence.summary(matcher.model());
        self.row.summary.get_or_insert_default();

        match self.row.answer(subject, &self.summary, policy, now).reason {
            Reason::Match => self.count(Decision::Accept, now),
            Reason::Mismatch if before != Decision::Reject => self.count(Decision::Reject, now),
            _ => {}
        }
        usable
    }

    fn record(&mut self, batch: &Batch, tail: Option<Tail>, usable: bool, now: Micros) {
        self.row.heard_at = now;
        self.state.ledger.record(&batch.stream, batch.sequence, batch.samples.end(), usable);
        self.tails.extend(tail.map(|tail| OpenStream { id: batch.stream.clone(), heard_at: now, tail }));
        self.tails.retain(|open| now - open.heard_at < TAIL_LIFETIME);
        self.tails.drain(..self.tails.len().saturating_sub(MOST_STREAMS));
        for track in batch.samples.tracks() {
            self.state.sensors.retain(|sensor| sensor.position != track.position());
            self.state.sensors.push(Sensor {
                position: track.position(),
                rate: track.rate(),
                clipped_share: track.clipped_share(),
                last_sample: track.end(),
            });
        }
    }

    /// Notes when time alone will next change the decision, and returns a change for watchers if it
    /// is not the one that they last heard.
    fn announce(&mut self, subject: &SubjectRow, policy: &Policy, now: Micros) -> Option<ChangeRow> {
        let answer = self.row.answer(subject, &self.summary, policy, now);
        let changes_at = match answer.reason {
            Reason::Locked => Some(self.row.locked_until).filter(|until| *until != Lockout::FOR_GOOD),
            Reason::Match | Reason::Mismatch => answer.newest.map(|newest| newest + policy.max_age + 1),
            _ => None,
        };
        (self.row.will_change, self.row.changes_at) = (changes_at.is_some(), changes_at.unwrap_or(0));

        let heard = if answer.decision() == Decision::Inconclusive { "" } else { answer.reason.name() };
        (std::mem::replace(&mut self.row.announced, heard.to_owned()) != heard)
            .then(|| ChangeRow::new(now, &subject.name, self.row.full_name(), &answer))
    }
}
