//! Judges a recording that comes with the question.
//!
//! That lets a caller try movement and see the outcome, so every answer but accept is a failure. A
//! subject's inline calls share one [`Device`], of which they use the lockout and the sketch.

use super::{AnsweredCall, Device, Scoring, Situation};
use crate::{
    signal::Recording,
    trust::{Answer, Decision, Reason, observe},
};

/// Answers that are remembered by their idempotency keys.
const REMEMBERED: usize = 16;

/// Tells a call that is made again from a new one.
#[derive(Clone, Copy, Debug)]
pub struct CallDigests {
    /// Of the idempotency key, and of whose it is.
    pub key: [u8; 32],
    pub request: [u8; 32],
}

#[derive(Debug, PartialEq)]
pub struct InlineAnswer {
    pub answer: Answer,
    pub is_repeated: bool,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the idempotency key was used for another request; use a new one")]
pub struct KeyReused;

impl Device {
    /// `recording` ends at the time of the call.
    pub fn judge_inline(
        &mut self,
        recording: &Recording,
        call: Option<CallDigests>,
        scoring: &Scoring,
        situation: &Situation,
    ) -> Result<InlineAnswer, KeyReused> {
        self.heard_at = situation.now;
        if situation.is_suspended {
            return Ok(InlineAnswer { answer: Answer::bare(Reason::Suspended), is_repeated: false });
        }
        let is_locked = self.status.locked_until(situation).is_some();
        if let Some(mut answer) = self.earlier_answer(call, situation)? {
            if is_locked && answer.decision() == Decision::Accept {
                answer = Answer::bare(Reason::Locked);
            }
            return Ok(InlineAnswer { answer, is_repeated: true });
        }

        // Even a locked path remembers what it was shown, or it could be shown again later.
        let seen = observe(recording, scoring.matcher, scoring.memory(&mut self.sketch));
        let mut answer = situation.policy.judge(&seen.summary(scoring.matcher.model()), recording.end());
        // Scores for each position would let a caller climb one position at a time.
        answer.positions.clear();
        if is_locked {
            answer = Answer::bare(Reason::Locked);
        }
        match answer.decision() {
            Decision::Accept => self.status.lockout.count_success(situation.other_devices, situation.now),
            _ => self.status.lockout.count_failure(situation.other_devices, situation.now),
        }
        if let Some(CallDigests { key, request }) = call {
            self.inline_calls.push(AnsweredCall { key, request, answer: answer.clone() });
        }
        self.inline_calls.drain(..self.inline_calls.len().saturating_sub(REMEMBERED));
        Ok(InlineAnswer { answer, is_repeated: false })
    }

    /// One whose evidence has grown too old is not repeated, or a recorded call would be accepted for ever.
    fn earlier_answer(
        &self,
        call: Option<CallDigests>,
        situation: &Situation,
    ) -> Result<Option<Answer>, KeyReused> {
        let Some(call) = call else { return Ok(None) };
        let Some(earlier) = self.inline_calls.iter().rfind(|earlier| earlier.key == call.key) else {
            return Ok(None);
        };
        if earlier.request != call.request {
            return Err(KeyReused);
        }
        let is_fresh =
            earlier.answer.newest.is_none_or(|newest| situation.now - newest <= situation.policy.max_age);
        Ok(is_fresh.then(|| earlier.answer.clone()))
    }
}
