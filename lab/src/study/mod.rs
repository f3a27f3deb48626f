//! Answers "how well will this work on my people?" from a folder of labelled recordings.
//!
//! Half the people are enrolled and the rest are strangers whom the engine has never seen; then the
//! halves swap. An enrollment and its probes never share a moment.

mod continuous;
mod experiments;
mod figures;
mod report;
mod split;

use std::{collections::BTreeMap, sync::Arc};

use anyhow::ensure;
pub use continuous::Continuous;
pub use experiments::Experiment;
pub use figures::{Estimate, Figures};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use stridegate_engine::{
    Micros, Position, SECOND,
    population::Population,
    signal::Recording,
    trust::{Observation, observe_alone},
};
use stridegate_recordings::datasets::Entry;

use self::{
    figures::{Curves, Trial},
    split::Split,
};
use crate::{Deployment, Verifier, deployment::Outcome};

const PROBE: Micros = 10 * SECOND;
const SHORTEST_PROBE: Micros = 4 * SECOND;

/// Trials in one half of a study, roughly at most. Probes are thinned to fit.
const MOST_TRIALS: usize = 20_000;

#[derive(Serialize)]
pub struct Study {
    pub method: String,
    /// How enrollment and probes were kept apart.
    pub design: String,
    pub people: usize,
    /// Who could not be enrolled, and why. Their trials count as errors.
    pub refused: Vec<(String, String)>,
    pub figures: Figures,
    /// The EER in percent of each position, pair and triple, best first.
    pub positions: Vec<(Vec<String>, f64)>,
    /// The EER in percent by seconds of evidence.
    pub seconds: Vec<(i64, f64)>,
    pub continuous: Continuous,
    pub experiments: Vec<Experiment>,
    #[serde(skip)]
    curves: Curves,
}

/// What a study is run with.
#[derive(Clone, Copy)]
struct Bench<'a> {
    verifier: Verifier,
    population: &'a Arc<Population>,
}

/// One half of the people, enrolled.
struct Fold<'a> {
    deployment: Deployment,
    members: Vec<&'a str>,
}

/// A trial's probe, as the claimed subject's model saw it.
struct Seen<'a> {
    trial: Trial,
    fold: &'a Fold<'a>,
    subject: &'a str,
    probe: Arc<Recording>,
}

impl Study {
    /// `step` is told each part as it begins.
    pub fn run(
        entries: &[Entry],
        verifier: Verifier,
        population: &Arc<Population>,
        step: impl Fn(&str),
    ) -> anyhow::Result<Self> {
        let bench = Bench { verifier, population };
        let (design, split) = split::main(entries);
        ensure!(
            split.people().count() >= 2,
            "a study needs walks of two or more people, each 30 s or more or in two sessions"
        );

        step("enrolling");
        let folds = bench.folds(&split);
        step("verifying");
        let seen = trials(&folds, &split);
        let scored: Vec<_> = seen.iter().map(|seen| seen.trial).collect();
        ensure!(scored.iter().any(Trial::is_genuine), "no probe is 4 s or longer");

        step("comparing positions");
        let observed: Vec<_> =
            seen.par_iter().filter(|seen| seen.trial.counts).map(|seen| (seen, seen.observe())).collect();
        let eer_of = |worn: &(dyn Fn(Position) -> bool + Sync), length: Micros| {
            let rescored = observed
                .par_iter()
                .map(|(seen, observation)| seen.rescored(observation.as_ref(), worn, length));
            figures::eer(&rescored.collect::<Vec<_>>())
        };
        let worn: Vec<_> = seen.iter().flat_map(|seen| seen.probe.positions()).sorted().dedup().collect();
        let sets = (1..=3).flat_map(|size| worn.iter().copied().combinations(size));
        let sets: Vec<_> = sets
            .map(|set| (eer_of(&|position| set.contains(&position), PROBE), set))
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .collect();
        let seconds = [3, 4, 6, 8, 10].map(|seconds| (seconds, eer_of(&|_| true, seconds * SECOND)));

        step("following whole walks");
        let continuous = Continuous::measure(&folds, &split);
        step("running experiments");
        let best_pair = sets.iter().find_map(|(_, set)| set[..].try_into().ok());
        let refused = folds.iter().flat_map(|fold| &fold.deployment.refused);
        Ok(Self {
            method: verifier.to_string(),
            design: design.to_owned(),
            people: split.people().count(),
            refused: refused.map(|(name, why)| (name.clone(), why.to_string())).collect(),
            figures: Figures::of(&scored),
            curves: Curves::of(&scored),
            positions: sets
                .iter()
                .map(|(eer, set)| (set.iter().map(Position::to_string).collect(), *eer))
                .collect(),
            seconds: seconds.to_vec(),
            continuous,
            experiments: experiments::all(bench, entries, &split, best_pair),
        })
    }
}

impl Bench<'_> {
    fn folds<'a>(self, split: &'a Split) -> Vec<Fold<'a>> {
        let fold = |half: usize| {
            let members: Vec<_> = split.people().skip(half).step_by(2).collect();
            let gallery: BTreeMap<_, _> =
                members.iter().map(|name| (name.to_string(), split.enroll[*name].clone())).collect();
            Fold { deployment: Deployment::enroll(&gallery, self.verifier, self.population), members }
        };
        vec![fold(0), fold(1)]
    }
}

/// Every probe against every enrolled subject.
fn trials<'a>(folds: &'a [Fold<'a>], split: &Split) -> Vec<Seen<'a>> {
    let people: Vec<_> = split.people().collect();
    let each = (MOST_TRIALS / (people.len() * people.len().div_ceil(2)).max(1)).max(1);
    let own_probes = |(actual, name): (usize, &&str)| {
        let all = pieces(&split.probe[*name]);
        let step = all.len().div_ceil(each).max(1);
        all.into_iter().step_by(step).map(move |probe| (actual, Arc::new(probe)))
    };
    let probes: Vec<_> = people.iter().enumerate().flat_map(own_probes).enumerate().collect();
    let claims = folds.iter().flat_map(|fold| fold.members.iter().map(move |subject| (fold, *subject)));
    let asked: Vec<_> = claims.cartesian_product(&probes).collect();
    let all = asked.into_par_iter().map(|((fold, subject), (number, (actual, probe)))| {
        let claimed = people.binary_search(&subject).unwrap_or_default();
        let counts = claimed == *actual || !fold.members.contains(&people[*actual]);
        let trial = Trial::new((claimed, *actual, *number), counts, &fold.deployment.verify(subject, probe));
        Seen { trial, fold, subject, probe: probe.clone() }
    });
    all.collect()
}

/// Recordings cut into probes.
fn pieces(recordings: &[Recording]) -> Vec<Recording> {
    let all = recordings.iter().flat_map(|recording| {
        let shortest =
            if recording.end() - recording.start() < PROBE { SHORTEST_PROBE } else { PROBE - SECOND / 2 };
        recording.pieces(PROBE).filter(move |piece| piece.end() - piece.start() >= shortest)
    });
    all.collect()
}

impl Seen<'_> {
    fn observe(&self) -> Option<Observation> {
        Some(observe_alone(&self.probe, self.fold.deployment.matcher(self.subject)?))
    }

    /// The trial as it would have gone with only some positions, and the first `length` of the probe.
    fn rescored(&self, seen: Option<&Observation>, worn: impl Fn(Position) -> bool, length: Micros) -> Trial {
        let (start, matcher) = (self.probe.start(), self.fold.deployment.matcher(self.subject));
        let outcome = seen.zip(matcher).map(|(seen, matcher)| {
            Outcome::of(seen.subset(worn, start..start + length), matcher, start + length)
        });
        Trial { score: outcome.and_then(|outcome| outcome.score), ..self.trial }
    }
}
