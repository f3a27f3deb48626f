//! One server's subjects, enrolled in memory by the server's own engine.

use std::{collections::BTreeMap, fmt, str::FromStr, sync::Arc};

use rayon::prelude::*;
use stridegate_engine::{
    matching::{CannotEnroll, Cohort, EnrolledStrides, Matcher, Method, Model, Owner, UnknownMethod},
    population::Population,
    signal::{Recording, Signal},
    trust::{Answer, Observation, Policy, Reason, observe_alone},
};

use crate::concatenated::Concatenated;

/// A way of verifying that can be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verifier {
    /// One that the server offers.
    Served(Method),
    /// The paper's boosted trees, with all positions in one row of features. With `mixes`, rows of
    /// the subject's and others' sensors are among the negatives.
    Concatenated { mixes: bool },
}

pub struct Deployment {
    subjects: BTreeMap<String, Subject>,
    /// Who could not be enrolled, and why.
    pub refused: Vec<(String, CannotEnroll)>,
}

struct Subject {
    matcher: Matcher,
    concatenated: Option<Concatenated>,
}

/// The outcome of one trial, under the default policy.
pub struct Outcome {
    /// None if there was nothing to score.
    pub score: Option<f32>,
    pub answer: Answer,
}

impl Deployment {
    pub fn enroll(
        people: &BTreeMap<String, Vec<Recording>>,
        verifier: Verifier,
        population: &Arc<Population>,
    ) -> Self {
        let enrollments: Vec<_> = people
            .par_iter()
            .map(|(_, takes)| EnrolledStrides::new(&Signal::from_iter(takes), population))
            .collect();
        let train = |index: usize| {
            let others: Vec<_> = enrollments[..index].iter().chain(&enrollments[index + 1..]).collect();
            let (method, concatenated) = match verifier {
                Verifier::Served(method) => (method, None),
                Verifier::Concatenated { mixes } => {
                    (Method::Stride, Some(Concatenated::fit(&enrollments[index], &others, mixes)?))
                }
            };
            Ok((Arc::new(Model::train(&enrollments[index], method, &others, population)?), concatenated))
        };
        let trained: Vec<Result<_, CannotEnroll>> =
            (0..enrollments.len()).into_par_iter().map(train).collect();

        let members =
            trained.iter().zip(0..).filter_map(|(made, owner)| Some((owner, made.as_ref().ok()?.0.clone())));
        let cohort = Arc::new(Cohort::new(members, population));
        let mut deployment = Self { subjects: BTreeMap::new(), refused: Vec::new() };
        for ((name, made), owner) in people.keys().cloned().zip(trained).zip(0 as Owner..) {
            match made {
                Err(why) => deployment.refused.push((name, why)),
                Ok((model, concatenated)) => {
                    let matcher = Matcher::new(owner, model, cohort.clone(), population.clone());
                    deployment
                        .subjects
                        .extend(matcher.map(|matcher| (name, Subject { matcher, concatenated })));
                }
            }
        }
        deployment
    }

    pub fn matcher(&self, subject: &str) -> Option<&Matcher> {
        self.subjects.get(subject).map(|subject| &subject.matcher)
    }

    /// Verifies `probe` as an inline Verify would. No trial informs another.
    pub fn verify(&self, subject: &str, probe: &Recording) -> Outcome {
        let Some(Subject { matcher, concatenated }) = self.subjects.get(subject) else {
            return Outcome { score: None, answer: Answer::bare(Reason::NoEvidence) };
        };
        let mut seen = observe_alone(probe, matcher);
        if let Some(trees) = concatenated {
            seen.rescore(trees.score(probe));
        }
        Outcome::of(seen, matcher, probe.end())
    }
}

impl Outcome {
    pub fn of(seen: Observation, matcher: &Matcher, now: i64) -> Self {
        let summary = seen.summary(matcher.model());
        Self { score: summary.score(), answer: Policy::default().judge(&summary, now) }
    }
}

impl Default for Verifier {
    fn default() -> Self {
        Self::Served(Method::default())
    }
}

impl FromStr for Verifier {
    type Err = UnknownMethod;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "boosted-trees-concatenated" => Ok(Self::Concatenated { mixes: false }),
            "boosted-trees-mixes" => Ok(Self::Concatenated { mixes: true }),
            _ => name.parse().map(Self::Served),
        }
    }
}

impl fmt::Display for Verifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Served(method) => method.fmt(f),
            Self::Concatenated { mixes: false } => f.write_str("boosted-trees-concatenated"),
            Self::Concatenated { mixes: true } => f.write_str("boosted-trees-mixes"),
        }
    }
}
