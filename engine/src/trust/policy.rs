//! Turns a summary of evidence into one of three answers.

use super::{
    Answer, CLOCK_TOLERANCE, InStep, PositionAnswer, Reason, Summary,
    summary::{Fused, PositionEvidence},
};
use crate::{HOUR, Micros, SECOND, seconds};

/// A reject needs a log-likelihood ratio this far below even odds, and below the bar for accept. It needs
/// more while the evidence is short: the owner has odd moments too, but they pass.
const REJECT_MARGIN: f32 = 2.05;
const SHORT_EVIDENCE_MARGIN: f32 = 0.9;
const SHORT_SECONDS: f32 = 10.0;
const LONG_SECONDS: f32 = 16.0;

/// A pace or a way of carrying that was never enrolled needs this much more for an accept. Another activity gets none.
const NOVELTY_MARGIN: f32 = 0.3;

/// The share of the subject's own walks that look like a stranger's, as after a change of clothes, and that
/// share on a device that has matched today. No confidence can be lower.
const UNLIKE_ANOTHER_DAY: f32 = 0.1;
const UNLIKE_TODAY: f32 = 0.01;

/// A position that fell silent this long before the others no longer agrees with them.
const SILENT: Micros = 6 * SECOND;

/// The mean time in which a device that lies unwatched is assumed to change hands.
const HANDOVER_SECONDS: f32 = 1800.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// The share of strangers' tries that may be accepted.
    pub false_accept_rate: f32,
    /// Older evidence is no answer.
    pub max_age: Micros,
    pub least_seconds: f32,
    /// Positions that must each agree. With none given: two where two were enrolled together.
    pub positions: Option<usize>,
    /// How long a device that stays on the body is accepted after a lasting match or a login.
    pub hold: Micros,
    /// Whether a match with today's template is enough.
    pub takes_today: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            false_accept_rate: 0.01,
            max_age: 120 * SECOND,
            least_seconds: 4.0,
            positions: None,
            hold: 12 * HOUR,
            takes_today: true,
        }
    }
}

impl Policy {
    /// Whether this policy asks at least as much as `other`, in every respect.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        let enough_positions = match (self.positions, other.positions) {
            (Some(own), Some(others)) => own >= others,
            (Some(own), None) => own >= 2,
            (None, others) => others.is_none_or(|others| others <= 1),
        };
        enough_positions
            && self.false_accept_rate <= other.false_accept_rate
            && self.max_age <= other.max_age
            && self.least_seconds >= other.least_seconds
            && self.hold <= other.hold
            && (other.takes_today || !self.takes_today)
    }

    /// With nothing known of the device's day.
    pub fn judge(&self, summary: &Summary, now: Micros) -> Answer {
        self.judge_device(summary, false, now)
    }

    pub(crate) fn judge_device(&self, summary: &Summary, has_matched_today: bool, now: Micros) -> Answer {
        let idle = summary.obstacle.unwrap_or(Reason::NoMovement);
        let Some(newest) = summary.newest() else { return Answer::bare(idle) };
        if !(-CLOCK_TOLERANCE..=self.max_age).contains(&(now - newest)) {
            let still_heard =
                now - summary.heard <= self.max_age.min(30 * SECOND) && summary.heard - newest > SILENT;
            let reason = if still_heard { idle } else { Reason::TooOld };
            return Answer { newest: Some(newest), ..Answer::bare(reason) };
        }

        let (all, familiar) = (summary.fused(|s| s.all), summary.fused(|s| s.familiar));
        let reason = self.reason(summary, newest, all, familiar);
        let unlike = if has_matched_today { UNLIKE_TODAY } else { UNLIKE_ANOTHER_DAY };
        let probability = |log_ratio: f32| 1.0 - 1.0 / (1.0 + (1.0 - unlike) * log_ratio.exp() + unlike);
        let log_ratio = self.log_ratio(reason, summary, all, familiar);
        let same_hands = (-seconds((now - newest).max(0)) / HANDOVER_SECONDS).exp();
        let part = |evidence: &PositionEvidence| PositionAnswer {
            position: evidence.position,
            confidence: probability(Fused::of([evidence.all]).log_ratio()),
            seconds: evidence.all.seconds,
            holds: self.holds(evidence, newest),
        };
        Answer {
            confidence: 0.5 + same_hands * (probability(log_ratio) - 0.5),
            seconds: all.seconds,
            newest: Some(newest),
            positions: summary.positions.iter().map(part).collect(),
            ..Answer::bare(reason)
        }
    }

    /// What the confidence is made from. That of an inconclusive answer lies between a reject's and an accept's.
    fn log_ratio(&self, reason: Reason, summary: &Summary, all: Fused, familiar: Fused) -> f32 {
        let latest = summary.fused(|s| s.latest).log_ratio();
        let undecided = match reason {
            Reason::Match => return all.log_ratio(),
            Reason::Mismatch => return familiar.log_ratio(),
            // The movement may match, but a guard has found that this says nothing of the wearer.
            Reason::Replay | Reason::TooFewPositions | Reason::OutOfStep => all.log_ratio().min(0.0),
            Reason::Uncertain if latest < 0.0 => all.log_ratio().min(latest),
            Reason::Uncertain | Reason::TooLittle => all.log_ratio(),
            _ => familiar.log_ratio(),
        };
        undecided.clamp(self.bar().min(0.0) - REJECT_MARGIN, self.bar())
    }

    fn reason(&self, summary: &Summary, newest: Micros, all: Fused, familiar: Fused) -> Reason {
        let bar = self.bar();
        let enough = |fused: Fused| fused.seconds >= self.least_seconds;
        let replayed = |verdict| summary.positions.iter().any(|s| s.replayed == Some(verdict));
        let is_familiar = 2.0 * familiar.weight >= all.weight;
        let is_other_activity =
            familiar.seconds < 0.3 * all.seconds && summary.novelty() == Reason::UnenrolledActivity;
        let shortness = ((LONG_SECONDS - familiar.seconds) / (LONG_SECONDS - SHORT_SECONDS)).clamp(0.0, 1.0);
        let reject_below = bar.min(0.0) - REJECT_MARGIN - shortness * SHORT_EVIDENCE_MARGIN;
        if is_familiar && enough(familiar) && familiar.log_ratio() < reject_below {
            Reason::Mismatch
        } else if replayed(true) {
            Reason::Replay
        } else if !enough(all) || !replayed(false) {
            Reason::TooLittle
        } else if is_other_activity || (!is_familiar && all.log_ratio() < bar.max(0.0) + NOVELTY_MARGIN) {
            summary.novelty()
        } else if all.log_ratio() < bar || summary.fused(|s| s.latest).log_ratio() < bar.min(0.0) {
            Reason::Uncertain
        } else {
            self.agreement(summary, newest)
        }
    }

    /// Whether enough positions speak for the subject, each on its own and in step.
    fn agreement(&self, summary: &Summary, newest: Micros) -> Reason {
        let holding: Vec<_> = summary.positions.iter().filter(|s| self.holds(s, newest)).collect();
        // Some offset fits any two walks of one pace, so with one, each position must reach the bar by itself.
        let holds = |position, pair: &InStep| {
            let suffices = |evidence: &PositionEvidence| {
                pair.clock_offset == 0 || Fused::of([evidence.all]).log_ratio() >= self.bar()
            };
            holding.iter().any(|evidence| evidence.position == position && suffices(evidence))
        };
        let pairs = || {
            summary
                .in_step
                .iter()
                .filter(|pair| pair.positions.into_iter().all(|position| holds(position, pair)))
        };
        let in_step = holding.iter().filter(|s| pairs().any(|pair| pair.has(s.position))).count();
        let alone = holding.iter().any(|evidence| !evidence.needs_companion);
        let needed = self.positions.unwrap_or(if alone { 1 } else { 2 });
        if holding.len() < needed {
            Reason::TooFewPositions
        } else if needed > 1 && in_step < needed {
            Reason::OutOfStep
        } else {
            Reason::Match
        }
    }

    fn holds(&self, evidence: &PositionEvidence, newest: Micros) -> bool {
        evidence.replayed == Some(false)
            && newest - evidence.newest <= SILENT
            && Fused::of([evidence.all]).log_ratio() >= self.bar().min(0.0)
    }

    /// The log-likelihood ratio that an accept needs. A calibrated ratio passes a share of e^-bar
    /// of strangers at most; on real recordings it passes about a twentieth of that.
    pub fn bar(&self) -> f32 {
        -(20.0 * self.false_accept_rate).ln()
    }
}
