//! The part of a device that an answer is made from. It is small, and needs no model.

use super::{GatewayLockout, Lockout, Presence, Wear};
use crate::{
    HOUR, MINUTE, Micros,
    trust::{Answer, CLOCK_TOLERANCE, Decision, Policy, Reason, Summary, UnansweredReject},
};

/// How long today's template serves after the login.
pub const TODAY_LASTS: Micros = 16 * HOUR;

/// Today's template gives a stranger a second try, which gets this share of a policy's false-accept rate.
const TODAYS_SHARE: f32 = 0.5;

/// A walk that goes on not matching is a further failure after this time.
const LONGEST_TRY: Micros = 5 * MINUTE;

/// A reject this soon after the subject had the device is a takeover. It is a working day, and less than a night.
const SAME_DAY: Micros = 10 * HOUR;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// None until a batch has been scored.
    pub summary: Option<Summary>,
    /// The version of the subject's model that scored it.
    pub model_version: i32,
    pub lockout: Lockout,
    pub presence: Presence,
    /// When the device was last surely with the subject.
    pub confirmed_at: Option<Micros>,
    /// When a mismatch was last counted, if nothing has answered it.
    pub rejected_at: Option<Micros>,
}

/// All that bears on a device's answer from outside it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Situation {
    pub now: Micros,
    pub policy: Policy,
    pub model_version: i32,
    pub is_suspended: bool,
    pub other_devices: GatewayLockout,
}

impl Status {
    pub fn answer(&self, situation: &Situation) -> Answer {
        let answer = if situation.is_suspended {
            Answer::bare(Reason::Suspended)
        } else if self.locked_until(situation).is_some() {
            Answer::bare(Reason::Locked)
        } else {
            self.answer_on_evidence(situation)
        };
        Answer { last_reject: self.unanswered_reject(), ..answer }
    }

    pub fn locked_until(&self, situation: &Situation) -> Option<Micros> {
        self.lockout.locked_until(situation.other_devices, situation.now)
    }

    pub fn unanswered_reject(&self) -> Option<UnansweredReject> {
        let is_takeover = |at| self.confirmed_at.is_some_and(|confirmed| at - confirmed < SAME_DAY);
        self.rejected_at.map(|at| UnansweredReject { at, is_takeover: is_takeover(at) })
    }

    /// Counts the movement up to `newest` as a success or a failure. `before` is the answer before it.
    ///
    /// One walk that does not match is one failure, however its answer wavers, or an owner in other
    /// clothes would be locked out on the way to work. A failure counts while locked too, or a lock would
    /// only postpone any number of tries.
    pub(super) fn count_try(&mut self, before: Option<&Answer>, newest: Micros, situation: &Situation) {
        let Situation { policy, other_devices, now, .. } = *situation;
        let earlier = before.and_then(|before| before.newest);
        // A match answers only the rejects that came before it.
        let is_new = earlier != Some(newest)
            && self.rejected_at.is_none_or(|at| newest > at || at > now + CLOCK_TOLERANCE);
        match self.answer_on_movement(&policy, newest).decision() {
            Decision::Accept if is_new && self.locked_until(situation).is_none() => {
                self.lockout.count_success(other_devices, now);
                self.confirmed_at = self.confirmed_at.max(Some(newest));
                self.rejected_at = None;
            }
            Decision::Reject => {
                let is_same_walk = earlier.is_some_and(|earlier| newest - earlier <= policy.max_age)
                    && before.is_some_and(|before| before.decision() != Decision::Accept)
                    && self.rejected_at.is_some_and(|at| newest - at < LONGEST_TRY);
                if !is_same_walk {
                    self.lockout.count_failure(other_devices, now);
                    self.rejected_at = Some(newest);
                }
                self.presence.end_hold();
            }
            _ => {}
        }
    }

    /// When the newest scored movement ended.
    pub(super) fn newest(&self) -> Option<Micros> {
        self.summary.as_ref().and_then(Summary::newest)
    }

    /// What another version of the model scored can still reject, but nothing else.
    fn answer_on_evidence(&self, situation: &Situation) -> Answer {
        let Situation { policy, now, .. } = situation;
        let answer = self.answer_on_movement(policy, *now);
        match answer.decision() {
            Decision::Reject => answer,
            _ if self.model_version != situation.model_version => Answer::bare(Reason::NoEvidence),
            _ if self.presence.wear == Wear::Off => Answer::bare(Reason::NotWorn),
            Decision::Accept => answer,
            Decision::Inconclusive => self.presence.held_answer(policy.hold, *now).unwrap_or(answer),
        }
    }

    pub(super) fn answer_on_movement(&self, policy: &Policy, now: Micros) -> Answer {
        let Some(summary) = &self.summary else { return Answer::bare(Reason::NoEvidence) };
        let has_matched_today = self.confirmed_at.is_some_and(|confirmed| now - confirmed < SAME_DAY);
        let mut answer = policy.judge_device(summary, has_matched_today, now);
        let today = self.presence.today.as_ref().filter(|today| now - today.signed_in_at < TODAY_LASTS);
        if answer.reason == Reason::Match {
            answer.since = self.presence.matching.map(|run| run.from).or(answer.newest);
        } else if let Some(today) = today {
            let second_try = Policy { false_accept_rate: policy.false_accept_rate * TODAYS_SHARE, ..*policy };
            let with_today = second_try.judge_device(&today.summary, has_matched_today, now);
            answer = match with_today.reason {
                Reason::Match if policy.takes_today => {
                    Answer { reason: Reason::MatchesToday, since: Some(today.signed_in_at), ..with_today }
                }
                Reason::Mismatch => with_today,
                _ if policy.takes_today => with_today,
                // A policy that does not accept on today's template must not reject the owner for their clothes.
                _ if answer.reason == Reason::Mismatch => Answer { reason: Reason::Uncertain, ..answer },
                _ => answer,
            };
        }
        let is_an_earlier_wearers = answer.newest <= self.presence.trusted_from();
        if answer.decision() == Decision::Accept && is_an_earlier_wearers {
            Answer::bare(Reason::NoMovement)
        } else {
            answer
        }
    }
}
