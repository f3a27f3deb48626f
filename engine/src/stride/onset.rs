//! Keeps desk work out. Typing and eating pass the gate now and then, but never clearly, and a walk
//! does every few seconds. So a window is gait only soon after a clear one and at about its pace,
//! or just before such a window.

use serde::{Deserialize, Serialize};

use super::{Activity, Harmonics, Pace, Votes};
use crate::{BodyPart, signal::RATE};

/// Ticks before and after a clear window in which others count.
pub(crate) const OPEN_FOR: i64 = 5 * RATE as i64;

/// Desk work is seldom this regular, so such a window needs fewer votes.
const STEADY: f32 = 0.7;

/// Less regular windows are as often folding or reaching as walking.
const RAGGED: f32 = 0.33;

/// In m/s².
const HANDLEBAR_VIGOUR: f32 = 1.5;

/// A hand at a desk may make one clear window, but seldom a second at the same pace within so many ticks.
const CONFIRMED_WITHIN: i64 = 75;
const SAME_PERIOD: f32 = 0.08;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Onset {
    /// Where the sensor's last clear window ended, and its pace.
    last_clear: Option<(i64, Pace)>,
    /// Whether that one was part of a walk.
    is_confirmed: bool,
}

impl Onset {
    pub fn is_open(self, end: i64) -> bool {
        self.is_confirmed && self.last_clear.is_some_and(|(clear, _)| end - clear <= OPEN_FOR)
    }

    /// Whether a window that has passed the gate is part of a walk. Windows come in order.
    pub fn admits(&mut self, end: i64, harmonics: &Harmonics, votes: Votes, part: BodyPart) -> bool {
        if is_clear(harmonics, votes, part) {
            let repeats = |(clear, pace): (i64, Pace)| {
                end - clear <= CONFIRMED_WITHIN && pace.period_gap(harmonics.pace) < SAME_PERIOD
            };
            self.is_confirmed = !part.is_arm() || self.is_open(end) || self.last_clear.is_some_and(repeats);
            self.last_clear = Some((end, harmonics.pace));
        }
        self.is_open(end) && self.last_clear.is_some_and(|(_, pace)| pace.is_near(harmonics.pace))
    }
}

fn is_clear(harmonics: &Harmonics, votes: Votes, part: BodyPart) -> bool {
    let is_steady = harmonics.regularity >= STEADY;
    let is_sure = votes.gait() >= 0.85;
    if part.is_lower_leg() {
        // The gate has seen no lower legs, and is never sure of them.
        is_steady || votes.gait() >= 0.5
    } else if harmonics.regularity < RAGGED {
        false
    } else if !part.is_arm() {
        is_sure || (is_steady && votes.gait() >= 0.5)
    } else if votes.for_any(&[Activity::Walking, Activity::Running, Activity::Stairs]) >= 0.65 {
        is_sure || is_steady
    } else {
        // An arm on a handlebar hardly moves. One that seems to pedal harder is lifting or stirring.
        is_sure && harmonics.pace.vigour < HANDLEBAR_VIGOUR
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{population::Population, signal::Take, simulate::Walker, stride::Stride};

    #[test]
    fn a_doubtful_window_counts_only_soon_after_two_clear_ones() {
        let take = Take::from(&Walker::new(1, [BodyPart::Wrist]).walk(0.0..5.0));
        let stride =
            Stride::all(&take.positions[0].1, BodyPart::Wrist, &Population::shipped().gate).next().unwrap();
        let mut onset = Onset::default();
        let mut admits = |seconds: i64, votes| {
            onset.admits(seconds * RATE as i64, &stride.harmonics, Votes(votes), BodyPart::Wrist)
        };
        let (clear, doubtful, pedalling) =
            ([0.95, 0.0, 0.0, 0.0], [0.5, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.95]);
        assert!(!admits(0, doubtful) && !admits(1, pedalling));
        assert!(!admits(2, clear) && !admits(5, clear) && admits(6, clear));
        assert!(admits(11, doubtful) && !admits(12, doubtful));
    }
}
