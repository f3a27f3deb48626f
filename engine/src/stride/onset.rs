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
const RAGGED: f32 = 0.38;

/// In m/s².
const HANDLEBAR_VIGOUR: f32 = 1.5;

/// Where one sensor's last clear window ended, and its pace.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Onset(Option<(i64, Pace)>);

impl Onset {
    pub fn is_open(self, end: i64) -> bool {
        self.0.is_some_and(|(clear, _)| end - clear <= OPEN_FOR)
    }

    /// Whether a window that has passed the gate is part of a walk. Windows come in order.
    pub fn admits(&mut self, end: i64, harmonics: &Harmonics, votes: Votes, part: BodyPart) -> bool {
        if is_clear(harmonics, votes, part) {
            self.0 = Some((end, harmonics.pace));
        }
        self.0.is_some_and(|(clear, pace)| end - clear <= OPEN_FOR && pace.is_near(harmonics.pace))
    }
}

fn is_clear(harmonics: &Harmonics, votes: Votes, part: BodyPart) -> bool {
    let is_steady = harmonics.regularity >= STEADY;
    match part {
        _ if harmonics.regularity < RAGGED => false,
        // An arm on a handlebar hardly moves. One that seems to pedal harder is lifting or stirring.
        _ if part.is_arm() => {
            let on_foot = votes.for_any(&[Activity::Walking, Activity::Running, Activity::Stairs]);
            let is_sure = votes.gait() >= 0.88;
            if on_foot >= 0.75 {
                is_sure || is_steady
            } else {
                is_sure && harmonics.pace.vigour < HANDLEBAR_VIGOUR
            }
        }
        // The gate has seen no lower legs, and is never sure of them.
        BodyPart::Shin | BodyPart::Ankle | BodyPart::Foot => is_steady || votes.gait() >= 0.5,
        _ => votes.gait() >= if is_steady { 0.5 } else { 0.85 },
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{population::Population, signal::Take, simulate::Walker, stride::Stride};

    #[test]
    fn a_doubtful_window_counts_only_soon_after_a_clear_one() {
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
        assert!(admits(2, clear) && admits(7, doubtful) && !admits(8, doubtful));
    }
}
