//! The part of a device that an answer is made from. It is small, and needs no model.

use super::{GatewayLockout, Lockout};
use crate::{
    Micros,
    trust::{Answer, Decision, Policy, Reason, Summary},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// None until a batch has been scored.
    pub summary: Option<Summary>,
    /// The version of the subject's model that scored it.
    pub model_version: i32,
    pub lockout: Lockout,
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
        if situation.is_suspended {
            Answer::bare(Reason::Suspended)
        } else if self.locked_until(situation).is_some() {
            Answer::bare(Reason::Locked)
        } else {
            self.answer_on_evidence(situation)
        }
    }

    pub fn locked_until(&self, situation: &Situation) -> Option<Micros> {
        self.lockout.locked_until(situation.other_devices, situation.now)
    }

    /// What another version of the model scored can still reject, but nothing else.
    pub(super) fn answer_on_evidence(&self, situation: &Situation) -> Answer {
        let answer = self.summary.as_ref().map(|summary| situation.policy.judge(summary, situation.now));
        let is_current = self.model_version == situation.model_version;
        answer
            .filter(|answer| is_current || answer.decision() == Decision::Reject)
            .unwrap_or(Answer::bare(Reason::NoEvidence))
    }
}
