//! Whether a device has stayed on one body since it was surely on the owner's.
//!
//! A hold begins with a login on the device or with a match that lasts. It ends when the device comes off,
//! stops saying, falls silent for ten minutes, or sees a walk that is not the owner's.

use serde::Serialize;

use crate::{
    MINUTE, Micros, SECOND,
    trust::{Answer, Decision, Reason, Summary},
};

/// A hold gives no accept after the first silence, and ends after the second.
const PAUSING_SILENCE: Micros = MINUTE;
const ENDING_SILENCE: Micros = 10 * MINUTE;

/// A match begins or renews a hold once it has lasted this long, with no longer break in the movement.
const LASTING: Micros = 10 * SECOND;
const LONGEST_BREAK: Micros = 5 * SECOND;

/// This much comparable gait with no match ends a hold.
const MOST_UNMATCHED_SECONDS: f32 = 30.0;

const LOGIN_CONFIDENCE: f32 = 0.99;

/// The mean time in which a worn device is assumed to change hands without noticing.
const UNNOTICED_HANDOVER_SECONDS: f32 = 100.0 * 3600.0;

/// What a device says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Wear {
    /// It cannot tell.
    #[default]
    Unknown,
    Off,
    /// On a body, without a break since this time.
    Since(Micros),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Presence {
    pub wear: Wear,
    /// When `wear` began, but no earlier than the last batch that said otherwise.
    pub worn_from: Micros,
    /// The device's own time of the newest batch that came in order.
    pub reported_at: Micros,
    /// The present run of matches, and of those on enough evidence for a hold.
    pub matching: Option<Run>,
    pub matching_firmly: Option<Run>,
    pub hold: Option<Hold>,
    pub today: Option<TodaysSummary>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Run {
    pub from: Micros,
    pub to: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Hold {
    pub began_at: Micros,
    /// The last lasting match or login, and its confidence.
    pub renewed_at: Micros,
    pub confidence: f32,
    pub unmatched_seconds: f32,
}

/// The evidence as it stands with today's template.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TodaysSummary {
    pub signed_in_at: Micros,
    pub summary: Summary,
}

/// What a batch's movement was, by the shipped default policy.
pub(super) struct Movement {
    pub answer: Answer,
    /// Whether it also matches on enough evidence for a hold.
    pub is_firm: bool,
    pub comparable_seconds: f32,
}

impl Presence {
    /// Takes a batch's word as of the time `at`. True if the device may have changed wearers.
    pub(super) fn report(&mut self, wear: Wear, at: Micros, is_in_order: bool, now: Micros) -> bool {
        if now - self.reported_at > ENDING_SILENCE {
            self.end_hold();
        }
        if !is_in_order && matches!(self.wear, Wear::Since(since) if at < since) {
            return false;
        }
        // An overtaken or backdated batch can end trust, but it is no sign of the device now.
        let reported_before = self.reported_at.min(now);
        let is_news = is_in_order && at >= reported_before;
        if is_news {
            self.reported_at = at.min(now);
        }
        if wear == self.wear || (!is_news && self.wear == Wear::Off) {
            return false;
        }
        self.end_hold();
        self.worn_from = match wear {
            Wear::Since(since) => since.max(reported_before),
            Wear::Unknown | Wear::Off => reported_before,
        };
        if is_news || (is_in_order && wear == Wear::Off) {
            self.wear = wear;
        }
        wear != Wear::Unknown
    }

    /// Earlier movement cannot speak for the subject.
    pub(super) fn trusted_from(&self) -> Option<Micros> {
        match self.wear {
            Wear::Unknown => None,
            Wear::Off => Some(Micros::MAX),
            Wear::Since(_) => Some(self.worn_from),
        }
    }

    /// Until when it counts as worn, unless it is heard before.
    pub(super) fn worn_until(&self) -> Option<Micros> {
        matches!(self.wear, Wear::Since(_)).then_some(self.reported_at + ENDING_SILENCE)
    }

    pub(super) fn is_worn(&self, now: Micros) -> bool {
        self.worn_until().is_some_and(|until| now <= until)
    }

    pub(super) fn follow(&mut self, movement: &Movement, now: Micros) {
        let Movement { answer, is_firm, comparable_seconds } = movement;
        let Some(at) = answer.newest else { return };
        let is_match = answer.decision() == Decision::Accept;
        self.matching = is_match.then(|| Run::continued(self.matching, at));
        self.matching_firmly = is_firm.then(|| Run::continued(self.matching_firmly, at));

        if let Some(hold) = &mut self.hold {
            hold.unmatched_seconds = if is_match { 0.0 } else { hold.unmatched_seconds + comparable_seconds };
            if matches!(answer.reason, Reason::Mismatch | Reason::Replay)
                || hold.unmatched_seconds >= MOST_UNMATCHED_SECONDS
            {
                self.end_hold();
            }
        }
        if self.matching_firmly.is_some_and(|run| run.to - run.from >= LASTING) {
            self.renew_hold(at.min(now), answer.confidence, now);
        }
    }

    pub(super) fn sign_in(&mut self, now: Micros) {
        self.renew_hold(now, LOGIN_CONFIDENCE, now);
    }

    pub(super) fn end_hold(&mut self) {
        self.hold = None;
        self.matching_firmly = None;
    }

    /// When a hold of this `length` stops giving accepts, unless the device is heard before.
    pub(super) fn held_until(&self, length: Micros) -> Option<Micros> {
        self.hold
            .filter(|_| length > 0)
            .map(|hold| (hold.renewed_at + length).min(self.reported_at + PAUSING_SILENCE))
    }

    pub(super) fn held_answer(&self, length: Micros, now: Micros) -> Option<Answer> {
        let hold = self.hold.filter(|_| self.held_until(length).is_some_and(|until| now <= until))?;
        let same_wearer =
            (-crate::seconds((now - hold.renewed_at).max(0)) / UNNOTICED_HANDOVER_SECONDS).exp();
        Some(Answer {
            confidence: 0.5 + same_wearer * (hold.confidence - 0.5),
            newest: Some(hold.renewed_at),
            since: Some(hold.began_at),
            ..Answer::bare(Reason::StillWorn)
        })
    }

    fn renew_hold(&mut self, at: Micros, confidence: f32, now: Micros) {
        if self.is_worn(now) {
            let began_at = self.hold.map_or(at, |hold| hold.began_at);
            let renewed_at = self.hold.map_or(at, |hold| hold.renewed_at.max(at));
            self.hold = Some(Hold { began_at, renewed_at, confidence, unmatched_seconds: 0.0 });
        }
    }
}

impl Run {
    fn continued(run: Option<Self>, at: Micros) -> Self {
        let unbroken = run.filter(|run| (0..=LONGEST_BREAK).contains(&(at - run.to)));
        Self { from: unbroken.map_or(at, |run| run.from), to: at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HOUR;

    const WORN: Wear = Wear::Since(HOUR);

    /// Signed in a minute after it was put on.
    fn held() -> Presence {
        let mut presence = Presence::default();
        presence.report(WORN, HOUR + MINUTE, true, HOUR + MINUTE);
        presence.sign_in(HOUR + MINUTE);
        presence
    }

    fn is_held(presence: &Presence, minutes: Micros) -> bool {
        presence.held_answer(12 * HOUR, HOUR + minutes * MINUTE).is_some()
    }

    #[test]
    fn a_silent_minute_pauses_a_hold_and_ten_end_it() {
        assert!(is_held(&held(), 2) && !is_held(&held(), 3));
        for (minutes, goes_on) in [(11, true), (12, false)] {
            let (mut presence, now) = (held(), HOUR + minutes * MINUTE);
            presence.report(WORN, now, true, now);
            assert_eq!(is_held(&presence, minutes), goes_on);
        }
    }

    #[test]
    fn any_other_word_ends_a_hold_for_good_even_if_it_comes_late() {
        let now = HOUR + 90 * SECOND;
        for wear in [Wear::Off, Wear::Unknown, Wear::Since(HOUR + 1), Wear::Since(0)] {
            for is_in_order in [true, false] {
                let mut presence = held();
                presence.report(wear, now, is_in_order, now);
                presence.report(WORN, now, true, now);
                assert!(!is_held(&presence, 2), "{wear:?}");
            }
        }
    }

    #[test]
    fn no_date_takes_trust_back_past_a_removal() {
        let (mut presence, now) = (held(), HOUR + 2 * MINUTE);
        assert!(presence.report(Wear::Off, HOUR - MINUTE, true, now) && presence.wear == Wear::Off);
        presence.report(Wear::Off, now, true, now);
        presence.report(WORN, now + SECOND, true, now + SECOND);
        assert_eq!(presence.trusted_from(), Some(now));
    }

    #[test]
    fn an_old_or_overtaken_heartbeat_is_not_being_heard() {
        let (mut presence, now) = (held(), HOUR + 5 * MINUTE);
        presence.report(WORN, HOUR + MINUTE, true, now);
        presence.report(WORN, now, false, now);
        assert!(!is_held(&presence, 5));
    }
}
