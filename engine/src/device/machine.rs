//! A device's state, and what a batch and the passing of time do to it.

use serde::{Deserialize, Serialize};

use super::{
    lockout::Lockout,
    sequence::{Arrival, MOST_STREAMS, SequenceLog, SequenceReused},
    status::{Situation, Status},
};
use crate::{
    Micros, Position, SECOND,
    matching::Matcher,
    population::Population,
    signal::Recording,
    trust::{Answer, Decision, Evidence, Memory, Reason, Sketch, StreamScorer, Summary},
};

/// A stream's unscored seconds are dropped once it has been silent this long.
pub const STREAM_LIFETIME: Micros = 120 * SECOND;

#[derive(Clone, Debug, Default)]
pub struct Device {
    pub status: Status,
    pub heard_at: Micros,
    pub evidence: Evidence,
    pub sequences: SequenceLog,
    pub streams: Vec<OpenStream>,
    pub sensors: Vec<SensorReport>,
    /// The newest of what is remembered against replays.
    pub sketch: Sketch,
    pub inline_calls: Vec<AnsweredCall>,
    /// The accept or reject that watchers last heard of; none if it was inconclusive.
    pub announced: Option<Reason>,
    /// When time alone will change that.
    pub review_at: Option<Micros>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenStream {
    pub id: String,
    pub heard_at: Micros,
    pub scorer: StreamScorer,
}

/// What a position's last batch was like.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SensorReport {
    pub position: Position,
    pub rate: f32,
    pub clipped_share: f32,
    pub last_sample: Micros,
}

/// An inline call that had an idempotency key.
#[derive(Clone, Debug)]
pub struct AnsweredCall {
    pub key: [u8; 32],
    pub request: [u8; 32],
    pub answer: Answer,
}

#[derive(Clone, Debug)]
pub struct Batch {
    pub stream: String,
    pub sequence: u64,
    pub samples: Recording,
}

/// What movement is compared with.
pub struct Scoring<'a> {
    pub matcher: &'a Matcher,
    /// What is remembered of the subject, apart from this device's own sketch.
    pub remembered: &'a [&'a Sketch],
    /// The bytes that the device's sketch may grow to.
    pub room: usize,
}

/// How a batch is looked at.
pub enum Analysis<'a> {
    Score(Scoring<'a>),
    /// For a subject who has no model yet.
    OnlyFindGait(&'a Population),
}

/// What became of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt {
    /// It had been received before, and changed nothing.
    pub was_resent: bool,
    /// It held gait, whoever's. This alone may be told to the gateway.
    pub usable: bool,
    /// It held no replay, and left the device accepted.
    pub accepted: bool,
}

impl<'a> Scoring<'a> {
    /// With nothing remembered but the enrollment.
    pub fn alone(matcher: &'a Matcher) -> Self {
        Self { matcher, remembered: &[], room: usize::MAX }
    }

    pub(super) fn memory(&self, open: &'a mut Sketch) -> Memory<'a> {
        Memory { past: self.remembered, open, room: self.room }
    }
}

impl Device {
    pub fn receive(
        &mut self,
        batch: &Batch,
        analysis: &Analysis,
        situation: &Situation,
    ) -> Result<Receipt, SequenceReused> {
        let arrival = self.sequences.arrival(&batch.stream, batch.sequence, &batch.samples)?;
        let mut scorer = match arrival {
            Arrival::Resent { usable } => return Ok(Receipt { was_resent: true, usable, accepted: false }),
            Arrival::InOrder => self.take_stream(&batch.stream),
            // It cannot join the stream where it belonged, so it is scored on its own.
            Arrival::Late => StreamScorer::default(),
        };
        let samples = scorer.dated(&batch.samples, situation.now);
        let receipt = match analysis {
            Analysis::Score(scoring) => self.score(&mut scorer, &samples, &arrival, scoring, situation),
            Analysis::OnlyFindGait(population) => {
                Receipt { usable: scorer.listen(&samples, population), ..Receipt::default() }
            }
        };

        self.heard_at = situation.now;
        self.sequences.record(&batch.stream, batch.sequence, batch.samples.end(), receipt.usable);
        if arrival == Arrival::InOrder {
            self.streams.push(OpenStream { id: batch.stream.clone(), heard_at: situation.now, scorer });
        }
        self.streams.retain(|stream| situation.now - stream.heard_at < STREAM_LIFETIME);
        self.streams.drain(..self.streams.len().saturating_sub(MOST_STREAMS));
        self.note_sensors(&batch.samples);
        Ok(receipt)
    }

    /// The answer, if it is not the one that watchers last heard.
    pub fn review(&mut self, situation: &Situation) -> Option<Answer> {
        let answer = self.status.answer(situation);
        self.review_at = match answer.reason {
            Reason::Locked => self.status.locked_until(situation).filter(|until| *until != Lockout::FOR_GOOD),
            Reason::Match | Reason::Mismatch => {
                answer.newest.map(|newest| newest + situation.policy.max_age + 1)
            }
            _ => None,
        };
        let news = (answer.decision() != Decision::Inconclusive).then_some(answer.reason);
        let is_news = news != self.announced;
        self.announced = news;
        is_news.then_some(answer)
    }

    fn score(
        &mut self,
        scorer: &mut StreamScorer,
        samples: &Recording,
        arrival: &Arrival,
        scoring: &Scoring,
        situation: &Situation,
    ) -> Receipt {
        let before = self.status.clone();
        if self.status.model_version != situation.model_version {
            self.status.model_version = situation.model_version;
            self.evidence.withdraw_trust();
        }
        let seen = scorer.observe(samples, scoring.matcher, scoring.memory(&mut self.sketch));
        let (usable, has_replay) = (seen.usable, seen.has_replay());
        self.evidence.forget_future(situation.now);
        if *arrival == Arrival::InOrder {
            self.evidence.give_way_to(&seen);
        }
        self.evidence.absorb(seen);
        self.status.summary = Some(self.evidence.summary(scoring.matcher.model()));

        // A try counts as of its own time, as some policy may still take it. It counts while locked too,
        // or a lock would only postpone any number of tries.
        let newest = self.status.summary.as_ref().and_then(Summary::newest);
        let then = Situation { now: newest.unwrap_or(situation.now), ..*situation };
        let is_new = newest != before.summary.as_ref().and_then(Summary::newest);
        let was_mismatch = || before.answer_on_evidence(&then).reason == Reason::Mismatch;
        match self.status.answer_on_evidence(&then).reason {
            Reason::Match if is_new => {
                self.status.lockout.count_success(situation.other_devices, situation.now)
            }
            Reason::Mismatch if !was_mismatch() => {
                self.status.lockout.count_failure(situation.other_devices, situation.now)
            }
            _ => {}
        }
        let accepted = !has_replay && self.status.answer(situation).reason == Reason::Match;
        Receipt { was_resent: false, usable, accepted }
    }

    fn take_stream(&mut self, id: &str) -> StreamScorer {
        let index = self.streams.iter().position(|stream| stream.id == id);
        index.map(|index| self.streams.remove(index).scorer).unwrap_or_default()
    }

    fn note_sensors(&mut self, samples: &Recording) {
        for track in samples.tracks() {
            self.sensors.retain(|sensor| sensor.position != track.position());
            self.sensors.push(SensorReport {
                position: track.position(),
                rate: track.rate(),
                clipped_share: track.clipped_share(),
                last_sample: track.end(),
            });
        }
    }
}
