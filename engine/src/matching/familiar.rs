//! Tells the ways of moving that were enrolled from new ones. A poor match in a new way says little about
//! who is moving.
//!
//! The classifiers know some people and pockets less well than others, so each of their votes is held
//! against those that the subject's own enrollment got.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    BodyPart,
    stride::{Activity, Pace, Stride},
    trust::Reason,
};

/// A tenth of the enrollment, or so many of its strides, make a way of moving familiar.
const COMMON_SHARE: f32 = 0.1;
const COMMON_STRIDES: usize = 20;

/// How far an activity's vote may exceed the enrolled ones.
const ACTIVITY_MARGIN: f32 = 0.5;

/// The vote for stairs is often low even on them, so less tells of those, unless the stride matches clearly.
const STAIRS_MARGIN: f32 = 0.12;
const CLEAR_MATCH: f32 = 0.5;

/// The gaps, as [`Pace`] measures them, from which a pace is another one.
const PERIOD_GAP: f32 = 0.15;
const VIGOUR_GAP: f32 = 0.7;

/// An arm that turns this many times harder or softer has begun or stopped to swing.
const SWING_FACTOR: f32 = 1.8;

/// What is added to a likeness for each unit of the gap in period. A smaller gap comes and goes from day to day,
/// and a larger one gets no more.
const ALLOWANCE: f32 = 1.5;
const ALLOWED_GAPS: [f32; 2] = [0.1, 0.26];

/// What one position's enrollment was like.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Repertoire {
    /// The pace of typical strides, and whether each was recorded with gravity.
    paces: Vec<(Pace, bool)>,
    /// For each activity, the highest of the common votes.
    highest_votes: [f32; 4],
    /// Of a pocket: the least and the greatest of the common votes for a leg.
    on_leg: Option<[f32; 2]>,
    /// Of an arm with a gyroscope: the same of how hard it turned.
    turning: Option<[f32; 2]>,
}

impl Repertoire {
    /// `on_leg` has strides' votes for a leg.
    pub fn new(strides: &[&Stride], part: BodyPart, on_leg: impl Iterator<Item = f32>) -> Self {
        let votes = |activity| common_range(strides.iter().map(|stride| stride.votes.share(activity)));
        Self {
            paces: Vec::new(),
            highest_votes: Activity::ALL.map(|activity| votes(activity).map_or(0.0, |[_, most]| most)),
            on_leg: if part == BodyPart::Pocket { common_range(on_leg) } else { None },
            turning: common_range(
                strides.iter().filter(|_| part.is_arm()).filter_map(|stride| stride.turning()),
            ),
        }
    }

    /// Takes the paces of `typical` that are common in `all`. The rest are turns and stumbles.
    pub fn add_paces(&mut self, typical: &[&Stride], all: &[&Stride]) {
        let company = |stride: &&Stride| {
            let period = stride.harmonics.pace.period;
            all.iter().filter(|other| (other.harmonics.pace.period - period).abs() < 0.04 * period).count()
        };
        let enough = (typical.iter().map(company).max().unwrap_or(0) / 2).min(16);
        for stride in typical.iter().sorted_by_cached_key(|stride| std::cmp::Reverse(company(stride))) {
            if company(stride) >= enough || !self.takes(stride.harmonics.has_gravity()) {
                self.paces.push((stride.harmonics.pace, stride.harmonics.has_gravity()));
            }
        }
    }

    /// Whether anything was enrolled with gravity, or without it, as `gravity` asks.
    pub fn takes(&self, gravity: bool) -> bool {
        self.paces.iter().any(|(_, enrolled)| *enrolled == gravity)
    }

    /// What is added to the likeness of `stride`, as a person is less like themselves at another pace.
    pub fn pace_allowance(&self, stride: &Stride) -> f32 {
        let [least, most] = ALLOWED_GAPS;
        let gaps = self.paces.iter().map(|(enrolled, _)| enrolled.period_gap(stride.harmonics.pace));
        ALLOWANCE * (gaps.fold(most, f32::min) - least).max(0.0)
    }

    pub fn has_pace(&self, stride: &Stride) -> bool {
        let pace = stride.harmonics.pace;
        self.paces.iter().any(|(enrolled, _)| {
            enrolled.period_gap(pace) < PERIOD_GAP && enrolled.vigour_gap(pace) < VIGOUR_GAP
        })
    }

    /// What is new about `stride`, if anything. A phone in the hand looks a little like stairs, so that comes later.
    pub fn novelty(&self, stride: &Stride, score: f32, on_leg: impl FnOnce() -> f32) -> Option<Reason> {
        let exceeds = |activity: Activity, margin| {
            stride.votes.share(activity) > self.highest_votes[activity as usize] + margin
        };
        let has_moved = |[least, most]: [f32; 2]| !(0.4 * least..=0.9 + 0.1 * most).contains(&on_leg());
        let swings_otherwise = |([least, most], turning): ([f32; 2], f32)| {
            !(least / SWING_FACTOR..=most * SWING_FACTOR).contains(&turning)
        };
        if exceeds(Activity::Running, ACTIVITY_MARGIN) {
            Some(Reason::UnenrolledActivity)
        } else if self.on_leg.is_some_and(has_moved) {
            Some(Reason::CarriedDifferently)
        } else if Activity::ALL.into_iter().any(|activity| exceeds(activity, ACTIVITY_MARGIN)) {
            Some(Reason::UnenrolledActivity)
        } else if !self.has_pace(stride) {
            Some(Reason::UnenrolledPace)
        } else if score < CLEAR_MATCH && exceeds(Activity::Stairs, STAIRS_MARGIN) {
            Some(Reason::UnenrolledActivity)
        } else if self.turning.zip(stride.turning()).is_some_and(swings_otherwise) {
            Some(Reason::CarriedDifferently)
        } else {
            None
        }
    }
}

/// The least and the greatest, once the uncommon ones at either end are left out.
fn common_range(values: impl Iterator<Item = f32>) -> Option<[f32; 2]> {
    let sorted = values.sorted_by(f32::total_cmp).collect_vec();
    let left_out = ((sorted.len() as f32 * COMMON_SHARE) as usize).min(COMMON_STRIDES);
    Some([*sorted.get(left_out)?, sorted[sorted.len() - 1 - left_out]])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{population::Population, signal::Take, simulate::Walker, stride::Votes};

    fn stride(part: BodyPart) -> Stride {
        let take = Take::from(&Walker::new(1, [part]).with_gyro().walk(0.0..5.0));
        let mut stride = Stride::all(&take.positions[0].1, part, &Population::shipped().gate).next().unwrap();
        stride.votes = Votes([1.0, 0.0, 0.0, 0.0]);
        stride
    }

    fn repertoire(stride: &Stride, part: BodyPart, on_leg: f32) -> Repertoire {
        let mut repertoire = Repertoire::new(&[stride], part, [on_leg].into_iter());
        repertoire.add_paces(&[stride], &[stride]);
        repertoire
    }

    #[test]
    fn a_hand_is_new_only_beside_a_pocket_that_was_clearly_on_a_leg() {
        let stride = stride(BodyPart::Pocket);
        let novelty =
            |enrolled, now| repertoire(&stride, BodyPart::Pocket, enrolled).novelty(&stride, 0.0, || now);
        assert_eq!([novelty(0.95, 0.1), novelty(0.05, 0.98)], [Some(Reason::CarriedDifferently); 2]);
        assert_eq!([novelty(0.95, 0.7), novelty(0.2, 0.1)], [None; 2]);
    }

    #[test]
    fn stairs_are_new_only_beside_a_walk_that_looked_less_like_them() {
        let walk = stride(BodyPart::Waist);
        let mut stairs = walk.clone();
        stairs.votes = Votes([0.6, 0.0, 0.4, 0.0]);
        assert_eq!(
            repertoire(&walk, BodyPart::Waist, 0.0).novelty(&stairs, 0.0, || 0.0),
            Some(Reason::UnenrolledActivity)
        );
        assert_eq!(repertoire(&stairs, BodyPart::Waist, 0.0).novelty(&stairs, 0.0, || 0.0), None);
    }

    #[test]
    fn another_pace_and_an_arm_that_stops_swinging_are_named() {
        let walk = stride(BodyPart::Wrist);
        let (mut slow, mut still) = (walk.clone(), walk.clone());
        slow.harmonics.pace.period *= 1.2;
        still
            .rotation
            .iter_mut()
            .flat_map(|own| own.motion.as_flattened_mut())
            .for_each(|number| *number *= 0.4);
        let novelties =
            [slow, still].map(|stride| repertoire(&walk, BodyPart::Wrist, 0.0).novelty(&stride, 0.0, || 0.0));
        assert_eq!(novelties, [Some(Reason::UnenrolledPace), Some(Reason::CarriedDifferently)]);
    }
}
