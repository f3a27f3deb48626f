//! Scores one stride against one subject.
//!
//! Some strides are like everyone's and some like no one's, so the subject's likeness is weighed
//! against that of rivals: the other enrolled people and, more so while they are few, the
//! population model.

use std::sync::Arc;

use super::{
    COHORT_SIZE, Cohort, Model, Owner, Pattern, PatternGroup, Template,
    align::{align, fit},
    boosted, leeway,
    model::Scorer,
    patterns::Shapes,
};
use crate::{
    BodyPart, Position,
    lanes::{Lanes, WIDTH},
    population::Population,
    signal::Run,
    stride::Stride,
};

/// Rivals whose shapes are compared. They are the nearest by traits, which cost less.
const SHORTLIST: usize = 4;

/// The lead over rivals at which the subject and a stranger are equally likely.
const EVEN_ODDS: f32 = 0.38;

/// No stride may outweigh many others, or a thief would ride on the owner's last steps.
const LOWEST: f32 = -2.0;
const HIGHEST: f32 = 1.3;

/// The distance between shapes that noise alone leaves.
const SHAPE_FLOOR: f32 = 0.03;

/// How much the likest rivals count beside the rest.
const SHARPNESS: i32 = 3;

/// The population model counts as this many enrolled rivals.
const POPULATION_RIVALS: f32 = 1.5;

/// A rival whose typical strides are nearer than this in traits is the subject, enrolled twice.
const TWIN: f32 = 0.45;

/// A model, ready to score against one cohort and the population model that it was made for.
pub struct Matcher {
    model: Arc<Model>,
    population: Arc<Population>,
    cohort: Arc<Cohort>,
    /// For each template, its rivals in the cohort.
    rivals: Vec<Vec<(usize, usize)>>,
}

/// A score is zero at even odds, and one for a usual genuine stride.
pub(crate) struct Comparison {
    pub score: f32,
    pub with_today: f32,
    /// The scores' weight, up to one.
    pub quality: f32,
    pub pattern: Pattern,
}

impl Matcher {
    /// None if `model` was made by another engine or for another population model.
    pub fn new(
        owner: Owner,
        model: Arc<Model>,
        cohort: Arc<Cohort>,
        population: Arc<Population>,
    ) -> Option<Self> {
        let rivals_of = |template: &Template| {
            let own = template.groups.first().map(|group| group.pattern(0));
            let is_twin =
                |rival: &Template| own.as_ref().is_some_and(|own| trait_distance(&rival.groups, own) < TWIN);
            let rivals = cohort.at(template.coverage.position, owner);
            rivals.filter(|rival| !is_twin(cohort.template(*rival))).collect()
        };
        let rivals = model.templates.iter().map(rivals_of).collect();
        model.is_made_for(&population).then_some(Self { model, population, cohort, rivals })
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    pub fn cohort(&self) -> &Arc<Cohort> {
        &self.cohort
    }

    pub(crate) fn population(&self) -> &Population {
        &self.population
    }

    /// The template that a sensor worn at `position` is compared with: its own, or else the same
    /// part's on another side, unless a sensor in `worn` is there.
    pub(crate) fn template_for(&self, position: Position, worn: &[Position]) -> Option<usize> {
        let enrolled = || self.model.coverage().map(|coverage| coverage.position);
        enrolled().position(|enrolled| enrolled == position).or_else(|| {
            enrolled().position(|other| other.part() == position.part() && !worn.contains(&other))
        })
    }

    /// Compares a stride with a template and, if there are any, with `today`'s patterns beside it.
    pub(crate) fn compare(
        &self,
        template: usize,
        stride: &Stride,
        run: &Run,
        today: &[PatternGroup],
    ) -> Comparison {
        let pattern = Pattern::of(&stride.harmonics, &self.population.projection);
        let scorer = &self.model.templates[template].scorer;
        let needs_patterns = matches!(scorer, Scorer::Stride) || !today.is_empty();
        let [by_model, with_today] =
            if needs_patterns { self.score_pattern(template, stride, &pattern, today) } else { [LOWEST; 2] };
        let clean = stride.harmonics.regularity.powi(3);
        let (score, quality) = match scorer {
            Scorer::Stride => (by_model, clean),
            Scorer::ArmSwing { peaks, features } => peaks.score(run, stride.end, *features),
            Scorer::BoostedTrees(trees) => (trees.score(&boosted::features(run, stride.end)), clean),
        };
        Comparison {
            score: score.clamp(LOWEST, HIGHEST),
            with_today: with_today.max(score).clamp(LOWEST, HIGHEST),
            quality,
            pattern,
        }
    }

    /// Without today's patterns, and with them.
    fn score_pattern(
        &self,
        template: usize,
        stride: &Stride,
        probe: &Pattern,
        today: &[PatternGroup],
    ) -> [f32; 2] {
        let template_rivals = self.rivals[template].iter().map(|rival| self.cohort.template(*rival));
        let mut rivals: Vec<(f32, &[PatternGroup])> = Vec::with_capacity(COHORT_SIZE);
        for rival in template_rivals.filter(|rival| rival.takes(stride.harmonics.has_gravity())) {
            rivals.push((trait_distance(&rival.groups, probe), &rival.groups));
        }
        let listed = rivals.len().min(SHORTLIST);
        if rivals.len() > listed {
            rivals.select_nth_unstable_by(listed, |a, b| a.0.total_cmp(&b.0));
        }
        let (own, crowd) = (&self.model.templates[template], &self.population.groups[..]);
        let candidates =
            [&own.groups[..], crowd].into_iter().chain(rivals[..listed].iter().map(|(_, groups)| *groups));
        let shapes = shape_distances(probe, candidates.chain([today]));

        // A likeness is minus the logarithm of both distances' product.
        let likeness = |shape: f32, groups| -(shape * trait_distance(groups, probe)).ln();
        let unlisted = shapes[2..2 + listed].iter().copied().fold(0.0, f32::max);
        let rival_shapes = shapes[2..2 + listed].iter().copied().chain(std::iter::repeat(unlisted));
        let odds: f32 = rivals
            .iter()
            .zip(rival_shapes)
            .map(|((traits, _), shape)| (traits * shape).powi(-SHARPNESS))
            .sum();
        let count = rivals.len() as f32;
        let enrolled = if rivals.is_empty() { 0.0 } else { (odds / count).ln() / SHARPNESS as f32 };
        let stranger = stranger_level(own.coverage.position, stride, likeness(shapes[1], crowd));
        let even_odds =
            (count * enrolled + POPULATION_RIVALS * stranger) / (count + POPULATION_RIVALS) + EVEN_ODDS;
        let by_model = likeness(shapes[0], &own.groups) - even_odds;
        if today.is_empty() {
            return [by_model; 2];
        }
        let traits = trait_distance(&own.groups, probe).min(trait_distance(today, probe));
        [by_model, -(shapes[0].min(shapes[2 + listed]) * traits).ln() - even_odds]
    }
}

/// How like the subject a stranger's stride would be, judged without any enrolled rival, from the
/// probe's likeness to the population model.
fn stranger_level(position: Position, stride: &Stride, likeness: f32) -> f32 {
    // The nearer the ground, the more the contact with it shapes the signal, and the less the person.
    let by_part = match position.part() {
        BodyPart::Wrist | BodyPart::UpperArm => -0.1,
        BodyPart::Head | BodyPart::Chest | BodyPart::Back | BodyPart::Waist | BodyPart::Pocket => 0.1,
        BodyPart::Thigh => 0.3,
        BodyPart::Shin | BodyPart::Ankle => 0.65,
        BodyPart::Foot => 1.0,
    };
    // A stride unlike the whole population may be of a kind that the model lacks, not a rare one.
    let by_crowd = 0.5 * likeness.max(0.5);
    // Clean strides are more alike, whoever's they are.
    by_part + by_crowd + (stride.harmonics.regularity - 0.75)
}

fn trait_distance(groups: &[PatternGroup], probe: &Pattern) -> f32 {
    groups.iter().map(|group| group.trait_distance(&probe.traits)).fold(f32::MAX, f32::min) + 1e-3
}

/// For each candidate, how far its nearest shape is from the probe's.
fn shape_distances<'a>(
    probe: &Pattern,
    candidates: impl Iterator<Item = &'a [PatternGroup]> + Clone,
) -> [f32; WIDTH] {
    let (mut nearest, mut phase) = (Shapes::empty(), Lanes::ZERO);
    let mut fits = fit(&probe.shape, candidates.clone().flatten().map(|group| &group.shapes)).into_iter();
    for (candidate, groups) in candidates.enumerate() {
        let best_of_each = groups.iter().zip(&mut fits).map(|(group, fit)| {
            let lane = fit.best_lane();
            (fit.correlation.0[lane], fit.phase.0[lane], group, lane)
        });
        if let Some((_, best_phase, group, lane)) = best_of_each.max_by(|a, b| a.0.total_cmp(&b.0)) {
            nearest.copy_lane(candidate, &group.shapes, lane);
            phase.0[candidate] = best_phase;
        }
    }
    let distances = leeway::distances(&probe.shape, &align(&probe.shape, &nearest, phase));
    (distances + SHAPE_FLOOR).0
}
