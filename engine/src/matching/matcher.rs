//! Scores one stride against one subject.

use std::sync::Arc;

use super::{
    Cohort, Model, Owner, Pattern, PatternGroup, Rivalry, Template, Typical, boosted,
    likeness::{Candidates, Likenesses, trait_distance},
    model::Scorer,
};
use crate::{
    Position,
    population::Population,
    signal::{Run, Take},
    stride::Stride,
    trust::Reason,
};

/// No stride may outweigh many others, or a thief would ride on the owner's last steps.
const LOWEST: f32 = -2.0;
const HIGHEST: f32 = 1.3;

const GYRO_DOUBT: f32 = 0.2;

/// A rival whose typical strides are nearer than this in traits is the subject, enrolled twice.
const TWIN: f32 = 0.45;

/// A model, ready to score against one cohort and the population model that it was made for.
pub struct Matcher {
    owner: Owner,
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
    pub novelty: Option<Reason>,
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
            let own = template.typical.all().first().map(PatternGroup::first_traits);
            let is_twin = |rival: &Template| {
                own.as_ref().is_some_and(|own| trait_distance(rival.typical.all(), own) < TWIN)
            };
            let rivals = cohort.at(template.coverage.position, owner);
            rivals.filter(|rival| !is_twin(cohort.template(*rival))).collect()
        };
        let rivals = model.templates.iter().map(rivals_of).collect();
        model.is_made_for(&population).then_some(Self { owner, model, population, cohort, rivals })
    }

    pub fn model(&self) -> &Arc<Model> {
        &self.model
    }

    pub fn cohort(&self) -> &Arc<Cohort> {
        &self.cohort
    }

    /// That of a member of the cohort.
    pub fn of_rival(&self, rival: Owner) -> Option<Self> {
        let (_, model) = self.cohort.members().iter().find(|(member, _)| *member == rival)?;
        Self::new(rival, model.clone(), self.cohort.clone(), self.population.clone())
    }

    /// The member of the cohort who moves most like the subject at `position`.
    pub(super) fn nearest_rival(&self, position: Position) -> Option<Owner> {
        let index = self.template_for(position, &[])?;
        let own = self.model.templates[index].typical.all().first()?.first_traits();
        let distances = self
            .cohort
            .at(position, self.owner)
            .map(|rival| (trait_distance(self.cohort.template(rival).typical.all(), &own), rival));
        let (_, (member, _)) = distances.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(self.cohort.members()[member].0)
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
        today: Option<&Typical>,
    ) -> Comparison {
        let pattern = self.population.pattern(stride);
        let Template { scorer, repertoire, .. } = &self.model.templates[template];
        let needs_patterns = matches!(scorer, Scorer::Stride) || today.is_some();
        let [by_model, with_today] =
            if needs_patterns { self.score_pattern(template, stride, &pattern, today) } else { [LOWEST; 2] };
        let clean = stride.harmonics.regularity.powi(2);
        let (score, quality) = match scorer {
            Scorer::Stride => (by_model, clean),
            Scorer::ArmSwing { peaks, features } => peaks.score(run, stride.end, *features),
            Scorer::BoostedTrees(trees) => (trees.score(&boosted::features(run, stride.end)), clean),
        };
        Comparison {
            score: score.clamp(LOWEST, HIGHEST),
            with_today: with_today.max(score).clamp(LOWEST, HIGHEST),
            quality,
            novelty: repertoire
                .novelty(stride, score, || self.population.carriage.on_leg(&pattern.traits.acceleration)),
            pattern,
        }
    }

    /// A stride's score by the stride method, and whether its pace was enrolled.
    pub(super) fn judge(&self, template: usize, stride: &Stride) -> (f32, bool) {
        let pattern = self.population.pattern(stride);
        (
            self.score_pattern(template, stride, &pattern, None)[0],
            self.model.templates[template].repertoire.has_pace(stride),
        )
    }

    /// How like this subject's rivals each stride of `take` is, which the calibration is fitted to.
    pub fn rivalries(&self, take: &Take) -> Vec<Rivalry> {
        let mut found = Vec::new();
        for (position, runs) in take.positions() {
            let Some(template) = self.template_for(position, &[]) else { continue };
            for stride in Stride::gait(runs, position.part(), &self.population.gate) {
                let pattern = self.population.pattern(&stride);
                found.push(self.likenesses(template, &stride, &pattern, [&[], &[]]).rivalry);
            }
        }
        found
    }

    /// Without today's patterns, and with them. Each typical stride is compared on the sensors that both have.
    fn score_pattern(
        &self,
        template: usize,
        stride: &Stride,
        probe: &Pattern,
        today: Option<&Typical>,
    ) -> [f32; 2] {
        let Template { typical, repertoire, coverage, .. } = &self.model.templates[template];
        let own = [Some(typical), today];
        let score = |probe: &Pattern, part: fn(&Typical) -> &[PatternGroup]| {
            let own = own.map(|typical| typical.map_or(&[][..], part));
            if own.iter().all(|groups| groups.is_empty()) {
                return [LOWEST; 2];
            }
            let allowance = repertoire.pace_allowance(stride);
            let Likenesses { own, rivalry } = self.likenesses(template, stride, probe, own);
            own.map(|likeness| self.population.calibration.score(likeness + allowance, &rivalry))
        };
        if !probe.has_gyro() {
            return score(probe, Typical::all);
        }
        let higher = |a: [f32; 2], b: [f32; 2]| [a[0].max(b[0]), a[1].max(b[1])];
        let plain = probe.without_gyro();
        let scores = higher(score(probe, Typical::with_gyro), score(&plain, Typical::without_gyro));

        // The gyroscope sees more of what the owner changes too, above all in how an arm is held, and it may be
        // faulty. So it may take a score only so far below even odds, and below the accelerometer's own.
        let slack = if coverage.position.part().is_arm() { 0.0 } else { GYRO_DOUBT };
        if scores.iter().all(|score| *score >= -slack) {
            return scores;
        }
        higher(scores, score(&plain, Typical::all).map(|alone| alone.min(0.0) - slack))
    }

    fn likenesses(
        &self,
        template: usize,
        stride: &Stride,
        probe: &Pattern,
        [model, today]: [&[PatternGroup]; 2],
    ) -> Likenesses {
        let comparable = if probe.has_gyro() { Typical::with_gyro } else { Typical::all };
        let mut rivals = (self.rivals[template].iter().map(|rival| self.cohort.template(*rival)))
            .filter(|rival| rival.repertoire.takes(stride.harmonics.has_gravity()))
            .map(|rival| comparable(&rival.typical));
        let crowd = if probe.has_gyro() {
            self.population.crowd.with_gyro()
        } else {
            self.population.crowd.without_gyro()
        };
        let part = self.model.templates[template].coverage.position.part();
        Likenesses::new(
            probe,
            Candidates { model, today, crowd, rivals: &mut rivals },
            part,
            stride.harmonics.regularity,
        )
    }
}
