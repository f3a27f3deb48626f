//! How like a stride is to a subject's typical ones, and to those of rivals.
//!
//! Some strides are like everyone's and some like no one's, so the subject's likeness is weighed
//! against that of rivals: the other enrolled people and, more so while they are few, the
//! population model. A likeness is minus the logarithm of the product of two distances, in shape and in traits.

use super::{
    BySensor, COHORT_SIZE, Pattern, PatternGroup,
    align::{align, fit},
    leeway,
    patterns::Shapes,
};
use crate::{BodyPart, lanes::Lanes, stride::Traits};

/// Rivals whose shapes are compared. They are the nearest by traits, which cost less.
const SHORTLIST: usize = 4;

/// The distance between shapes that noise alone leaves.
const SHAPE_FLOOR: f32 = 0.03;

/// How much the likest rivals count beside the rest.
const SHARPNESS: i32 = 3;

/// Replays are known by the accelerometer. So the gyroscope may add only this much to a likeness, or a
/// recording of it would carry a stranger's accelerometer.
const GYRO_LEAD: f32 = 0.22;

/// Whose typical strides a probe is compared with. If it has the gyroscope, they all have.
pub(super) struct Candidates<'a> {
    pub model: &'a [PatternGroup],
    pub today: &'a [PatternGroup],
    pub crowd: &'a [PatternGroup],
    pub rivals: &'a mut dyn Iterator<Item = &'a [PatternGroup]>,
}

pub(super) struct Likenesses {
    /// To the model, and to that with today's template. Far below any other if there was nothing to compare with.
    pub own: [f32; 2],
    pub rivalry: Rivalry,
}

/// All that bears on how like the subject a stranger's stride would be.
#[derive(Clone, Copy, Debug)]
pub struct Rivalry {
    pub part: BodyPart,
    pub has_gyro: bool,
    pub regularity: f32,
    /// The stride's likeness to the population model.
    pub crowd: f32,
    /// Its likeness to the enrolled rivals, and how many those are.
    pub enrolled: f32,
    pub rivals: usize,
}

impl Likenesses {
    pub fn new(probe: &Pattern, candidates: Candidates, part: BodyPart, regularity: f32) -> Self {
        let Candidates { model, today, crowd, rivals: all_rivals } = candidates;
        let mut rivals = Vec::with_capacity(COHORT_SIZE);
        rivals.extend(
            all_rivals
                .filter(|rival| !rival.is_empty())
                .map(|rival| (trait_distance(rival, &probe.traits), rival)),
        );
        let listed = rivals.len().min(SHORTLIST);
        if rivals.len() > listed {
            rivals.select_nth_unstable_by(listed, |a, b| a.0.total_cmp(&b.0));
        }
        let compared =
            [model, today, crowd].into_iter().chain(rivals[..listed].iter().map(|(_, rival)| *rival));
        let shapes = shape_distances(probe, compared);

        let likeness = |shape: f32, traits: f32| -(shape * traits).ln();
        let own = |shapes: Lanes, traits: &BySensor<Traits>| {
            let [model_traits, today_traits] = [model, today].map(|groups| trait_distance(groups, traits));
            let [model_shape, today_shape, ..] = shapes.0;
            [
                likeness(model_shape, model_traits),
                likeness(model_shape.min(today_shape), model_traits.min(today_traits)),
            ]
        };
        let joint_shapes =
            shapes.rotation.map_or(shapes.acceleration, |turned| (shapes.acceleration * turned).sqrt());
        let mut to_own = own(joint_shapes, &probe.traits);
        if probe.has_gyro() {
            let alone = own(shapes.acceleration, &BySensor { rotation: None, ..probe.traits });
            to_own = [0, 1].map(|index| to_own[index].min(alone[index] + GYRO_LEAD));
        }

        let [_, _, crowd_shape, rival_shapes @ ..] = joint_shapes.0;
        let rivalry = Rivalry {
            part,
            has_gyro: probe.has_gyro(),
            regularity,
            crowd: likeness(crowd_shape, trait_distance(crowd, &probe.traits)),
            enrolled: joint_likeness(rivals.iter().map(|(traits, _)| *traits), &rival_shapes[..listed]),
            rivals: rivals.len(),
        };
        Self { own: to_own, rivalry }
    }
}

/// Of rivals at these distances. Those whose shape was not compared count as the farthest that was.
fn joint_likeness(traits: impl ExactSizeIterator<Item = f32>, shapes: &[f32]) -> f32 {
    let (count, unlisted) = (traits.len(), shapes.iter().copied().fold(0.0, f32::max));
    let shapes = shapes.iter().copied().chain(std::iter::repeat(unlisted));
    let odds: f32 = traits.zip(shapes).map(|(traits, shape)| (traits * shape).powi(-SHARPNESS)).sum();
    if count == 0 { 0.0 } else { (odds / count as f32).ln() / SHARPNESS as f32 }
}

pub(super) fn trait_distance(groups: &[PatternGroup], probe: &BySensor<Traits>) -> f32 {
    const NOTHING_NEAR: f32 = 1e6;
    groups.iter().map(|group| group.trait_distance(probe)).fold(NOTHING_NEAR, f32::min) + 1e-3
}

/// For each candidate, how far its nearest shape is from the probe's.
fn shape_distances<'a>(
    probe: &Pattern,
    candidates: impl Iterator<Item = &'a [PatternGroup]> + Clone,
) -> BySensor<Lanes> {
    let (mut nearest, mut phase) = (probe.shapes.each_ref().map(|_| Shapes::empty()), Lanes::ZERO);
    let mut unmatched = Lanes::splat(2.0);
    let mut fits = fit(&probe.shapes, candidates.clone().flatten().map(|group| &group.shapes)).into_iter();
    for (candidate, groups) in candidates.enumerate() {
        let best_of_each = groups.iter().zip(&mut fits).map(|(group, fit)| {
            let lane = fit.best_lane();
            (fit.correlation.0[lane], fit.phase.0[lane], &group.shapes, lane)
        });
        if let Some((_, best_phase, shapes, lane)) = best_of_each.max_by(|a, b| a.0.total_cmp(&b.0)) {
            nearest.acceleration.copy_lane(candidate, &shapes.acceleration, lane);
            if let (Some(nearest), Some(shapes)) = (&mut nearest.rotation, &shapes.rotation) {
                nearest.copy_lane(candidate, shapes, lane);
            }
            phase.0[candidate] = best_phase;
            unmatched.0[candidate] = 0.0;
        }
    }
    let aligned = probe.shapes.each_ref().zip(align(&probe.shapes, &nearest, phase));
    aligned.map(|(probe, aligned)| (leeway::distances(probe, &aligned) + SHAPE_FLOOR).max(unmatched))
}
