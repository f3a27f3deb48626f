//! What is known of one person's movement.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    Coverage, ENOUGH_SECONDS, EnrolledStrides, Grade, Method, Pattern, Typical,
    arm_swing::Peaks,
    boosted::{self, Ensemble, FEWEST_OTHERS},
    familiar::Repertoire,
    found::{FoundStride, usable_seconds},
    typical::STRIDES_A_CLUSTER,
};
use crate::{
    BodyPart, Position, VERSION,
    lanes::WIDTH,
    population::Population,
    signal::Run,
    stride::Stride,
    trust::{Pairing, Sketch},
};

/// An enrollment with more strides than this, about 90 s, gets a second group of typical strides.
const STRIDES_A_GROUP: usize = 180;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    method: Method,
    method_version: u32,
    population: u32,
    pub(crate) templates: Vec<Template>,
    /// Each two positions that were worn at the same time.
    pub(crate) pairings: Vec<Pairing>,
    /// The positions that are enough on their own.
    lone: Vec<Position>,
    sketch: Sketch,
}

/// One position's part of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Template {
    pub coverage: Coverage,
    /// Typical strides. Every method has them, so that every subject can serve in a cohort.
    pub typical: Typical,
    pub repertoire: Repertoire,
    pub(super) scorer: Scorer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Scorer {
    Stride,
    ArmSwing { peaks: Peaks, features: u8 },
    BoostedTrees(Ensemble),
}

#[derive(Debug, thiserror::Error)]
pub enum CannotEnroll {
    #[error(
        "too little usable movement: {usable:.0} s at the best position, and at least {:.0} s more \
         of steady walking is needed",
        (ENOUGH_SECONDS - usable).ceil()
    )]
    TooLittle { usable: f32 },
    #[error(
        "boosted-trees needs {FEWEST_OTHERS} other subjects enrolled at {position}, and there are \
         {others}; enroll them first, or use the stride method"
    )]
    TooFewOthers { position: Position, others: usize },
    #[error("the trees could not be fitted: {0}")]
    Trees(#[from] forust_ml::errors::ForustError),
}

impl Model {
    /// Models each position that has enough movement. Only boosted trees use `others`.
    pub fn train(
        enrollment: &EnrolledStrides,
        method: Method,
        others: &[&EnrolledStrides],
        population: &Population,
    ) -> Result<Self, CannotEnroll> {
        let (enough, short): (Vec<_>, Vec<_>) =
            enrollment.coverage().into_iter().partition(|coverage| coverage.missing_seconds() == 0.0);
        if enough.is_empty() {
            let usable = short.iter().map(|coverage| coverage.usable_seconds).fold(0.0, f32::max);
            return Err(CannotEnroll::TooLittle { usable });
        }
        let mut sketch = Sketch::default();
        let mut templates = Vec::new();
        for coverage in enough {
            let found = &enrollment.positions[&coverage.position];
            for runs in enrollment.signal().takes.iter().filter_map(|take| take.runs(coverage.position)) {
                sketch.add_enrolled(
                    coverage.position,
                    Stride::all(runs, coverage.position.part(), &population.gate),
                );
            }
            let scorer = Scorer::train(enrollment, coverage.position, method, others)?;
            let vouched = enrollment.vouched.get(&coverage.position);
            let mut template = Template::new(coverage, found, scorer, population);
            if let Some(vouched) = vouched.filter(|vouched| vouched.len() >= STRIDES_A_CLUSTER) {
                template.coverage.usable_seconds += usable_seconds(vouched);
                template.add_typical_strides(vouched, patterns(vouched, population), WIDTH);
            }
            templates.push(template);
        }
        let enrolled = templates.iter().map(|template| template.coverage.position);
        let pairings: Vec<_> =
            enrolled.clone().array_combinations().filter_map(|[a, b]| enrollment.pairing(a, b)).collect();

        // A sensor that needs a companion must not pass alone under a like position's name, and no
        // addition may make one sensor enough where two were needed.
        let paired =
            pairings.iter().flat_map(|pairing| pairing.positions).map(Position::family).collect_vec();
        let allows_lone = pairings.is_empty() || enrollment.began_with_a_lone_position();
        let lone = enrolled.filter(|position| allows_lone && !paired.contains(&position.family())).collect();
        let population = population.id();
        Ok(Self { method, method_version: VERSION, population, templates, pairings, lone, sketch })
    }

    /// Good only for scoring strides at `position`.
    pub(super) fn of_strides(position: Position, found: &[FoundStride], population: &Population) -> Self {
        let template = Template::new(Coverage::of(position, found, None), found, Scorer::Stride, population);
        Self {
            method: Method::Stride,
            method_version: VERSION,
            population: population.id(),
            templates: vec![template],
            pairings: Vec::new(),
            lone: vec![position],
            sketch: Sketch::default(),
        }
    }

    pub fn method(&self) -> Method {
        self.method
    }

    /// Whether this engine made the model, with this population model.
    pub fn is_made_for(&self, population: &Population) -> bool {
        self.method_version == VERSION && self.population == population.id()
    }

    /// The versions of the method and of the population model that made it.
    pub fn made_by(&self) -> (u32, u32) {
        (self.method_version, self.population)
    }

    /// Recognises the enrollment if it is played back.
    pub fn sketch(&self) -> &Sketch {
        &self.sketch
    }

    pub fn coverage(&self) -> impl Iterator<Item = &Coverage> {
        self.templates.iter().map(|template| &template.coverage)
    }

    /// That of its weakest position.
    pub fn grade(&self) -> Grade {
        self.coverage().map(Coverage::grade).min().unwrap_or(Grade::Poor)
    }

    /// What would make the grade good, in words.
    pub fn lacks(&self) -> Vec<String> {
        let lacks = self
            .coverage()
            .flat_map(|own| own.lacks().into_iter().map(|lack| (lack, own.position)))
            .collect_vec();
        let in_words = |lack: &String| {
            let at =
                lacks.iter().filter(|(other, _)| other == lack).map(|(_, position)| position).collect_vec();
            if at.len() == self.templates.len() {
                lack.clone()
            } else {
                format!("{lack} at {}", at.iter().join(" and "))
            }
        };
        lacks.iter().map(|(lack, _)| lack).unique().map(in_words).collect()
    }

    pub fn parts(&self) -> impl Iterator<Item = BodyPart> + '_ {
        self.coverage().map(|coverage| coverage.position.part()).dedup()
    }

    /// The positions that were worn together with `position`. By default one of them must agree.
    pub fn companions(&self, position: Position) -> impl Iterator<Item = Position> + '_ {
        self.pairings.iter().filter_map(move |pairing| pairing.other_than(position))
    }

    pub fn is_enough_alone(&self, position: Position) -> bool {
        self.lone.contains(&position)
    }

    /// The positions that count for nothing yet: they need a companion, and were never worn with one.
    pub fn unpaired(&self) -> impl Iterator<Item = Position> + '_ {
        let positions = self.coverage().map(|coverage| coverage.position);
        positions.filter(|position| {
            !self.is_enough_alone(*position) && self.companions(*position).next().is_none()
        })
    }

    /// What must be worn, in words.
    pub fn must_wear(&self) -> String {
        let positions = self.coverage().map(|coverage| coverage.position);
        let together = positions.filter(|position| self.companions(*position).next().is_some()).collect_vec();
        let pair = match together[..] {
            [] => None,
            [a, b] => Some(format!("both {a} and {b}")),
            _ => Some(format!("two that were enrolled together of {}", together.iter().join(", "))),
        };
        pair.into_iter().chain(self.lone.iter().map(Position::to_string)).join(", or ")
    }
}

impl Template {
    fn new(coverage: Coverage, found: &[FoundStride], scorer: Scorer, population: &Population) -> Self {
        let patterns = patterns(found, population);
        let on_leg = patterns
            .iter()
            .step_by(3)
            .map(|pattern| population.carriage.on_leg(&pattern.traits.acceleration));
        let strides = found.iter().map(|found| &found.stride).collect_vec();
        let repertoire = Repertoire::new(&strides, coverage.position.part(), on_leg);
        let mut template = Self { coverage, typical: Typical::default(), repertoire, scorer };
        let room = if found.len() > STRIDES_A_GROUP { 2 * WIDTH } else { WIDTH };
        template.add_typical_strides(found, patterns, room);
        template
    }

    fn add_typical_strides(&mut self, found: &[FoundStride], patterns: Vec<Pattern>, room: usize) {
        let strides = found.iter().map(|found| &found.stride).collect_vec();
        let typical =
            self.typical.learn(patterns, room).into_iter().map(|example| strides[example]).collect_vec();
        self.repertoire.add_paces(&typical, &strides);
    }
}

fn patterns(found: &[FoundStride], population: &Population) -> Vec<Pattern> {
    found.iter().map(|found| population.pattern(&found.stride)).collect()
}

impl Scorer {
    fn train(
        enrollment: &EnrolledStrides,
        position: Position,
        method: Method,
        others: &[&EnrolledStrides],
    ) -> Result<Self, CannotEnroll> {
        Ok(match method {
            Method::Stride => Self::Stride,
            Method::ArmSwing { features } => {
                Self::ArmSwing { peaks: Peaks::mean(&enrollment.measure(position, Peaks::of)), features }
            }
            Method::BoostedTrees => {
                let rows = |other: &&EnrolledStrides| {
                    let worn = other.positions.keys().filter(|worn| worn.part() == position.part());
                    let nearest = worn.max_by_key(|worn| **worn == position)?;
                    Some(other.measure(*nearest, boosted::features)).filter(|rows| !rows.is_empty())
                };
                let negatives: Vec<_> = others.iter().filter_map(rows).collect();
                if negatives.len() < FEWEST_OTHERS {
                    return Err(CannotEnroll::TooFewOthers { position, others: negatives.len() });
                }
                let own = enrollment.measure(position, boosted::features);
                Self::BoostedTrees(Ensemble::fit(&own, &negatives.concat())?)
            }
        })
    }
}

impl EnrolledStrides {
    fn measure<T>(&self, position: Position, measure: impl Fn(&Run, i64) -> T) -> Vec<T> {
        let at = |found: &FoundStride| Some(measure(self.run(position, found)?, found.stride.end));
        self.positions[&position].iter().filter_map(at).collect()
    }
}
