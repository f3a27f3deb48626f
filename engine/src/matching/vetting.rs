//! Finds what must not be enrolled without an operator's word: movement that is no walk, and two people.
//! Also finds a lookalike, of whom the operator is warned.

use std::sync::Arc;

use itertools::Itertools;

use super::{
    ENOUGH_SECONDS, EnrolledStrides, Matcher, Model, Owner,
    found::{FoundStride, Stretch, by_take, median, stretches, usable_seconds},
};
use crate::{
    Position,
    population::Population,
    signal::{RATE, Signal},
    stride::{Activity, Stride, TRAIT_SPREAD, TRAITS},
};
use nalgebra::SVector;

/// Gait that is a smaller share of what was recorded, and less regular than this, is desk work that slipped
/// through the gate.
const SCATTERED_SHARE: f32 = 0.1;
const WALKING_REGULARITY: f32 = 0.72;

/// The mean squared difference between the mean traits before and after, from which a change is looked into.
const SUSPICIOUS: f32 = 0.25;

/// Stretches on either side of a change, at least.
const FEWEST_STRETCHES: usize = 2;

/// Strides of each stretch whose traits are taken, and of each side that are scored.
const AVERAGED: usize = 2;
const SCORED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("the movement at {0} is scattered and uneven, as desk work is and a walk is not")]
    NoWalk(Position),
    #[error(
        "at {position}, the movement changes about {second} s into a recording, as if to another person's"
    )]
    TwoPeople { position: Position, second: i64 },
    #[error("at {0}, one recording is as unlike the first as another person's would be")]
    UnlikeTakes(Position),
}

impl EnrolledStrides {
    /// Of the takes from `first_take` on. `whole` is the signal that this was made from.
    pub fn flaw(&self, whole: &Signal, first_take: usize, population: &Arc<Population>) -> Option<Flaw> {
        self.positions.iter().find_map(|(position, found)| {
            let found = &found[found.partition_point(|found| found.take < first_take)..];
            let runs = whole.takes[first_take..].iter().filter_map(|take| take.runs(*position)).flatten();
            let recorded = runs.map(|run| run.ticks().count()).sum::<usize>() as f32 / RATE as f32;
            if is_no_walk(found, recorded) {
                return Some(Flaw::NoWalk(*position));
            }
            if has_unlike_takes(*position, found, population) {
                return Some(Flaw::UnlikeTakes(*position));
            }
            let tick = by_take(found).find_map(|take| change_of_person(*position, take, population))?;
            Some(Flaw::TwoPeople { position: *position, second: tick / RATE as i64 })
        })
    }

    /// A member of the cohort for whom the subject is likelier than not to be taken, at every position that they
    /// share. `own` has the model that was made of this.
    pub fn lookalike(&self, own: &Matcher) -> Option<Owner> {
        let is_alike = |rival: &Owner| {
            let Some(theirs) = own.of_rival(*rival) else { return false };
            self.positions.iter().all(|(position, found)| {
                let Some(template) = theirs.template_for(*position, &[]) else { return true };
                median(some_of(found).map(|stride| theirs.judge(template, stride).0))
                    .is_none_or(|score| score > 0.0)
            })
        };
        own.model()
            .coverage()
            .filter_map(|coverage| own.nearest_rival(coverage.position))
            .unique()
            .find(is_alike)
    }
}

fn is_no_walk(found: &[FoundStride], recorded_seconds: f32) -> bool {
    let regularity = median(found.iter().map(|found| found.stride.harmonics.regularity));
    (ENOUGH_SECONDS..SCATTERED_SHARE * recorded_seconds).contains(&usable_seconds(found))
        && regularity.is_some_and(|regularity| regularity < WALKING_REGULARITY)
}

/// The tick at which the movement changes most, if it is then another person's.
fn change_of_person(position: Position, take: &[FoundStride], population: &Arc<Population>) -> Option<i64> {
    let mut all = stretches(take);
    all.retain(|stretch| stretch.activity == Activity::Walking);
    let traits = all.iter().map(|stretch| mean_traits(stretch, population)).collect_vec();
    let mean = |some: &[MeanTraits]| some.iter().sum::<MeanTraits>() / some.len() as f32;
    // The stretch in which the wearer changes is like both, so it is on neither side.
    let gap = |middle: usize| {
        (mean(&traits[..middle]) - mean(&traits[middle + 1..])).norm_squared() / TRAITS as f32
    };
    let clarity = |middle: &usize| gap(*middle) * (middle * (all.len() - middle - 1)) as f32;
    let middle = (FEWEST_STRETCHES..all.len().saturating_sub(FEWEST_STRETCHES))
        .max_by(|a, b| clarity(a).total_cmp(&clarity(b)))?;
    if gap(middle) < SUSPICIOUS {
        return None;
    }

    let until =
        |stretch: &Stretch| take.partition_point(|found| found.stride.end < stretch.strides[0].stride.end);
    let (before, after) = (&take[..until(&all[middle])], &take[until(&all[middle + 1])..]);
    let [first, second] = [before, after].map(|strides| Walk::new(position, strides, population));
    first?.is_other_than(&second?).then(|| after[0].stride.end)
}

fn has_unlike_takes(position: Position, found: &[FoundStride], population: &Arc<Population>) -> bool {
    let all = stretches(found);
    let is_a_walk = |take: &&[Stretch]| {
        take.len() >= FEWEST_STRETCHES && take.iter().all(|stretch| stretch.activity == Activity::Walking)
    };
    let walks =
        all.chunk_by(|a, b| a.take() == b.take()).filter(is_a_walk).map(|take| take[0].take()).collect_vec();
    if walks.len() < 2 {
        return false;
    }
    let takes = by_take(found).filter(|take| walks.binary_search(&take[0].take).is_ok());
    let mut modelled = takes.filter_map(|take| Walk::new(position, take, population));
    modelled.next().is_some_and(|first| modelled.any(|later| first.is_other_than(&later)))
}

/// Some strides, and a model of whoever made them.
struct Walk<'a> {
    strides: &'a [FoundStride],
    matcher: Matcher,
}

impl<'a> Walk<'a> {
    fn new(position: Position, strides: &'a [FoundStride], population: &Arc<Population>) -> Option<Self> {
        let model = Arc::new(Model::of_strides(position, strides, population));
        Some(Self { strides, matcher: Matcher::new(0, model, Arc::default(), population.clone())? })
    }

    /// Whether they walk at a like pace, and no stride of one matches the other.
    fn is_other_than(&self, other: &Self) -> bool {
        self.best_score(other).zip(other.best_score(self)).is_some_and(|(there, back)| there.min(back) < 0.0)
    }

    /// None if `other` is at another pace, and so may well differ.
    fn best_score(&self, other: &Self) -> Option<f32> {
        let judged = some_of(other.strides).map(|stride| self.matcher.judge(0, stride)).collect_vec();
        let at_another_pace = judged.iter().filter(|(_, is_at_known_pace)| !is_at_known_pace).count();
        judged.iter().map(|(score, _)| *score).reduce(f32::max).filter(|_| 2 * at_another_pace < judged.len())
    }
}

fn some_of(found: &[FoundStride]) -> impl Iterator<Item = &Stride> {
    found.iter().step_by(found.len().div_ceil(SCORED).max(1)).map(|found| &found.stride)
}

type MeanTraits = SVector<f32, TRAITS>;

fn mean_traits(stretch: &Stretch, population: &Population) -> MeanTraits {
    let some = stretch.strides.iter().step_by(stretch.strides.len() / AVERAGED).take(AVERAGED);
    let traits =
        some.map(|found| MeanTraits::from(population.pattern(&found.stride).traits.fullest().map(f32::from)));
    traits.sum::<MeanTraits>() / (AVERAGED as f32 * TRAIT_SPREAD)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BodyPart, simulate::Walker};

    #[test]
    fn scattered_uneven_movement_is_no_walk_but_a_short_steady_one_is() {
        let (walk, population) = (Walker::new(1, [BodyPart::Wrist]).walk(0.0..15.0), Population::shipped());
        let mut enrollment = EnrolledStrides::new(&Signal::from_iter([&walk]), &population);
        let found = enrollment.positions.values_mut().next().unwrap();
        assert!(!is_no_walk(found, 600.0));
        found.iter_mut().for_each(|found| found.stride.harmonics.regularity = 0.5);
        assert!(is_no_walk(found, 600.0) && !is_no_walk(found, 30.0));
    }
}
