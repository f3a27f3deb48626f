//! A device's state, and what a batch and the passing of time do to it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    batch::{Analysis, Batch, Receipt, Scoring},
    lockout::Lockout,
    presence::{Movement, TodaysSummary, Wear},
    sequence::{Arrival, MOST_STREAMS, SequenceLog, SequenceReused},
    status::{Situation, Status, TODAY_LASTS},
};
use crate::{
    MINUTE, Micros, Position, SECOND,
    matching::Model,
    signal::Recording,
    trust::{
        Answer, Decision, Evidence, LastWalk, Memory, Observation, Observations, Policy, Reason, Sketch,
        StreamScorer, Summary, TodaysTemplate, Wearer,
    },
};

/// A walk can become today's template for this long, or for the longer time on a device that stays worn.
const WALK_KEPT: Micros = 5 * MINUTE;
const WORN_WALK_KEPT: Micros = 30 * MINUTE;

/// The evidence that a match needs to begin a hold. No policy changes that.
const FIRM_SECONDS: f32 = 10.0;

/// A worn device's answer is looked at after each such step of a batch.
const HOLD_STEP: Micros = 2 * SECOND;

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
    pub last_walk: LastWalk,
    pub today: Option<Today>,
    /// Who last said that a login was made with it. Empty if nobody has.
    pub vouched_by: String,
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
    pub gyro_rate: Option<f32>,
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

/// Today's template, and the evidence as it stands with that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Today {
    template: TodaysTemplate,
    evidence: Evidence,
}

impl Device {
    pub fn receive(
        &mut self,
        batch: &Batch,
        analysis: &Analysis,
        situation: &Situation,
    ) -> Result<Receipt, SequenceReused> {
        let arrival = self.sequences.arrival(&batch.stream, batch.sequence, batch.start())?;
        if let Arrival::Resent { usable } = arrival {
            return Ok(Receipt { was_resent: true, usable, accepted: false });
        }
        let (is_in_order, now) = (arrival == Arrival::InOrder, situation.now);
        self.catch_up(situation);
        if self.status.presence.report(batch.wear, batch.end(), is_in_order, now) {
            self.forget_wearer();
        }
        if let Analysis::Score(scoring) = analysis
            && (batch.is_heartbeat() || self.status.summary.is_none())
        {
            self.summarise(scoring.matcher.model());
        }
        let receipt = if batch.is_heartbeat() {
            Receipt::default()
        } else {
            self.take_samples(batch, is_in_order, analysis, situation)
        };

        if let Some(hold) = self.status.presence.hold {
            self.status.confirmed_at = self
                .status
                .confirmed_at
                .max(Some(self.status.presence.reported_at.min(hold.renewed_at + TODAY_LASTS)));
        }
        self.heard_at = now;
        self.sequences.record(&batch.stream, batch.sequence, batch.end(), receipt.usable);
        self.streams.retain(|stream| now - stream.heard_at < STREAM_LIFETIME);
        self.streams.drain(..self.streams.len().saturating_sub(MOST_STREAMS));
        self.note_sensors(&batch.samples);
        Ok(receipt)
    }

    /// `voucher` says that the subject has just made a strong login with this very device. It looks back
    /// only, so whoever takes the device afterwards teaches it nothing.
    pub fn sign_in(&mut self, voucher: &str, situation: &Situation) {
        let now = situation.now;
        if situation.is_suspended || self.status.locked_until(situation) == Some(Lockout::FOR_GOOD) {
            return;
        }
        self.catch_up(situation);
        // All that a device has of logins is one voucher's, and goes when they are revoked.
        if self.vouched_by != voucher {
            self.forget_today();
            self.vouched_by = voucher.to_owned();
        }
        let walk = std::mem::take(&mut self.last_walk);
        if let Some(template) = walk.into_template(self.today.as_ref().map(|today| &today.template)) {
            self.today = Some(Today { template, evidence: Evidence::default() });
            self.status.presence.today =
                Some(TodaysSummary { signed_in_at: now, summary: Summary::default() });
        }

        if self.status.answer_on_movement(&situation.policy, now).decision() != Decision::Accept {
            self.forget_evidence();
        }
        self.status.lockout.count_login();
        self.status.rejected_at = None;
        self.status.confirmed_at = Some(now);
        self.status.presence.sign_in(now);
    }

    /// Until when its last walk can become today's template, if it has one.
    pub fn walk_kept_until(&self) -> Option<Micros> {
        let end = self.last_walk.ended_at()?;
        let while_worn = self.status.presence.worn_until().map(|until| until.min(end + WORN_WALK_KEPT));
        while_worn.max(Some(end + WALK_KEPT))
    }

    /// The answer, if it is not the one that watchers last heard.
    pub fn review(&mut self, situation: &Situation) -> Option<Answer> {
        let (answer, Situation { policy, .. }) = (self.status.answer(situation), situation);
        let too_old_at = answer.newest.map(|newest| newest + policy.max_age + 1);
        self.review_at = match answer.reason {
            Reason::Locked => self.status.locked_until(situation).filter(|until| *until != Lockout::FOR_GOOD),
            Reason::Match | Reason::Mismatch => too_old_at,
            Reason::MatchesToday => too_old_at.min(answer.since.map(|login| login + TODAY_LASTS)),
            Reason::StillWorn => self.status.presence.held_until(policy.hold).map(|until| until + 1),
            _ => None,
        };
        let news = (answer.decision() != Decision::Inconclusive).then_some(answer.reason);
        let is_news = news != self.announced;
        self.announced = news;
        is_news.then_some(answer)
    }

    /// Drops what a new version of the model, or the time, has made void.
    fn catch_up(&mut self, situation: &Situation) {
        if self.status.model_version != situation.model_version {
            self.status.model_version = situation.model_version;
            self.forget_wearer();
        }
        if self.walk_kept_until().is_none_or(|until| situation.now > until) {
            self.last_walk = LastWalk::default();
        }
        let signed_in_at = self.status.presence.today.as_ref().map(|today| today.signed_in_at);
        if self.today.is_none() || signed_in_at.is_none_or(|at| situation.now - at >= TODAY_LASTS) {
            self.forget_today();
        }
    }

    /// Ends every ground for an accept. Doubt stays.
    fn forget_wearer(&mut self) {
        let last =
            self.status.newest().map(|newest| self.status.answer_on_movement(&Policy::default(), newest));
        if self.status.presence.today.is_some() && last.is_some_and(|last| last.reason != Reason::Mismatch) {
            // To the model alone that walk may look like a stranger's.
            self.evidence.windows.clear();
        }
        self.evidence.withdraw_trust();
        self.status.summary = None;
        self.status.presence.end_hold();
        self.status.presence.matching = None;
        self.forget_today();
        self.last_walk = LastWalk::default();
    }

    fn forget_today(&mut self) {
        self.today = None;
        self.status.presence.today = None;
    }

    fn forget_evidence(&mut self) {
        self.evidence.windows.clear();
        self.status.summary = Some(Summary::default());
        if let (Some(today), Some(summed)) = (&mut self.today, &mut self.status.presence.today) {
            today.evidence.windows.clear();
            summed.summary = Summary::default();
        }
    }

    fn take_samples(
        &mut self,
        batch: &Batch,
        is_in_order: bool,
        analysis: &Analysis,
        situation: &Situation,
    ) -> Receipt {
        // A late batch cannot join the stream where it belonged, so it is scored on its own.
        let mut scorer = if is_in_order { self.take_stream(&batch.stream) } else { StreamScorer::default() };
        let samples = scorer.dated(&batch.samples, situation.now);
        let mut receipt = Receipt::default();
        match analysis {
            Analysis::OnlyFindGait(population) => receipt.usable = scorer.listen(&samples, population),
            Analysis::Score(scoring) => {
                // A hold depends on how the answer went within the batch.
                let is_worn = matches!(self.status.presence.wear, Wear::Since(_));
                let steps =
                    if is_worn { samples.pieces(HOLD_STEP).map(Cow::Owned).collect() } else { vec![samples] };
                let mut has_replay = false;
                for step in &steps {
                    let seen = self.observe(&mut scorer, step, is_in_order, scoring);
                    receipt.usable |= seen.by_model.usable;
                    has_replay |= seen.by_model.has_replay();
                    self.weigh(seen, is_in_order, scoring.matcher.model(), situation);
                }
                receipt.accepted = !has_replay && self.status.answer(situation).reason == Reason::Match;
            }
        }
        if is_in_order {
            self.streams.push(OpenStream { id: batch.stream.clone(), heard_at: situation.now, scorer });
        }
        receipt
    }

    fn observe(
        &mut self,
        scorer: &mut StreamScorer,
        samples: &Recording,
        is_in_order: bool,
        scoring: &Scoring,
    ) -> Observations {
        let today = self.today.as_ref().map(|today| &today.template);
        let remembered: Vec<_> =
            scoring.remembered.iter().copied().chain(today.map(TodaysTemplate::sketch)).collect();
        let memory = Memory { past: &remembered, open: &mut self.sketch, room: scoring.room };
        let wearer = Wearer {
            trusted_from: self.status.presence.trusted_from(),
            today,
            last_walk: is_in_order.then_some(&mut self.last_walk),
        };
        scorer.observe_wearer(samples, scoring.matcher, memory, wearer)
    }

    fn weigh(&mut self, seen: Observations, is_in_order: bool, model: &Model, situation: &Situation) {
        let before =
            self.status.newest().map(|newest| self.status.answer_on_movement(&situation.policy, newest));
        let comparable_seconds = seen.by_model.comparable_seconds();
        let has_windows = seen.by_model.has_windows() || seen.with_today.has_windows();
        let mut is_misplaced = absorb(&mut self.evidence, seen.by_model, is_in_order, situation.now);
        if let Some(today) = &mut self.today {
            is_misplaced |= absorb(&mut today.evidence, seen.with_today, is_in_order, situation.now);
        }
        if is_misplaced {
            self.status.presence.end_hold();
        }
        self.summarise(model);

        // A try counts as of its own time, as some policy may still take it.
        let Some(newest) = self.status.newest().filter(|_| has_windows) else { return };
        self.status.count_try(before.as_ref(), newest, situation);
        let answer = self.status.answer_on_movement(&Policy::default(), newest);
        let firm = Policy { least_seconds: FIRM_SECONDS, ..Policy::default() };
        let may_begin_hold =
            is_in_order && self.status.presence.is_worn(situation.now) && self.status.rejected_at.is_none();
        let is_firm =
            may_begin_hold && self.status.answer_on_movement(&firm, newest).decision() == Decision::Accept;
        self.status.presence.follow(&Movement { answer, is_firm, comparable_seconds }, situation.now);
    }

    fn summarise(&mut self, model: &Model) {
        self.status.summary = Some(self.evidence.summary(model));
        if let (Some(today), Some(summed)) = (&self.today, &mut self.status.presence.today) {
            summed.summary = today.evidence.summary(model);
        }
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
                gyro_rate: track.gyro_rate(),
                clipped_share: track.clipped_share(),
                last_sample: track.end(),
            });
        }
    }
}

/// True if what was seen came later than its date says, and took the place of what spoke for the subject.
fn absorb(evidence: &mut Evidence, seen: Observation, is_in_order: bool, now: Micros) -> bool {
    evidence.forget_future(now);
    let gave_way = is_in_order && evidence.give_way_to(&seen);
    evidence.absorb(seen);
    gave_way
}
