//! The ways in which wearing differs from enrolling, each measured where the data allows.

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use stridegate_engine::{Position, signal::Recording, trust::Decision};
use stridegate_recordings::datasets::Entry;

use super::{
    Bench,
    figures::{self, Trial},
    pieces,
    split::{self, LATER_SESSION, Plan, SAME_SESSION, Split, Use},
    trials,
};
use crate::Verifier;

/// Rates are in percent; accepts are under the default policy.
#[derive(Debug, Serialize)]
pub struct Experiment {
    pub name: String,
    pub eer: f64,
    pub genuine_accepted: f64,
    pub false_accepts: f64,
}

pub(super) fn all(
    bench: Bench,
    entries: &[Entry],
    main: &Split,
    best_pair: Option<[Position; 2]>,
) -> Vec<Experiment> {
    let walks = |plan: &Plan| Split::new(entries, split::is_walk, plan);
    let second_half = |first_half: Use| walks(&Plan { later: [first_half, Use::Probe], ..LATER_SESSION });
    let has_other_gaits = entries.iter().filter_map(Entry::gait).unique().count() > 1;
    let splits = [
        ("Same fitting: later in the first session", Some(walks(&SAME_SESSION))),
        ("Put on again: second half of later sessions", Some(second_half(Use::Neither))),
        ("The same, after adding their first half", Some(second_half(Use::Enroll))),
        ("Enrolled on one side, worn on the other", other_side(main)),
        (
            "Mixed activities in one model",
            has_other_gaits.then(|| split::hardest(entries, |entry| entry.gait().is_some()).1),
        ),
    ];
    let run = |(name, split): (&str, Option<Split>)| {
        let split = split?;
        let folds = bench.folds(&split);
        Experiment::of(name.to_owned(), &trials(&folds, &split).iter().map(|seen| seen.trial).collect_vec())
    };
    let mut experiments: Vec<_> = splits.into_iter().filter_map(run).collect();

    if let Some(pair @ [a, b]) = best_pair {
        let worn = |recording: &Recording| recording.only(|position| pair.contains(&position));
        let split = main.map(worn, worn);
        for verifier in
            [bench.verifier, Verifier::Concatenated { mixes: false }, Verifier::Concatenated { mixes: true }]
        {
            let name = format!("One of {a} and {b} stolen: {verifier}");
            experiments.extend(Experiment::of(name, &stolen(Bench { verifier, ..bench }, &split, pair)));
        }
    }
    experiments
}

impl Experiment {
    /// None if nothing could be scored.
    fn of(name: String, trials: &[Trial]) -> Option<Self> {
        let (genuine, impostor): (Vec<_>, Vec<_>) =
            trials.iter().filter(|trial| trial.counts).copied().partition(Trial::is_genuine);
        (genuine.iter().any(|trial| trial.score.is_some()) && !impostor.is_empty()).then(|| Self {
            name,
            eer: figures::eer(trials),
            genuine_accepted: figures::decided(&genuine, Decision::Accept),
            false_accepts: figures::decided(&impostor, Decision::Accept),
        })
    }
}

/// Enrolls the first position that was also worn on the other side, and probes with that other.
fn other_side(main: &Split) -> Option<Split> {
    let worn = main.enroll.values().flatten().next()?.positions();
    let (side, other) = worn
        .clone()
        .find_map(|side| Some((side, worn.clone().find(|other| side.opposite() == Some(*other))?)))?;
    Some(main.map(
        |recording| recording.only(|worn| worn == side),
        |recording| recording.only(|worn| worn == other),
    ))
}

/// Genuine trials, and trials in which one position is the subject's and the other a stranger's.
fn stolen(bench: Bench, split: &Split, pair: [Position; 2]) -> Vec<Trial> {
    const STRANGERS: usize = 6;
    let folds = bench.folds(split);
    let mut asked = Vec::new();
    for fold in &folds {
        let strangers = split.people().filter(|name| !fold.members.contains(name)).take(STRANGERS);
        let thieves: Vec<_> =
            strangers.filter_map(|name| pieces(&split.probe[name]).into_iter().next()).collect();
        for subject in &fold.members {
            for own in pieces(&split.probe[*subject]).into_iter().take(6) {
                for (thief, stolen) in thieves.iter().cartesian_product(pair) {
                    let mut mixed = own.only(|position| position == stolen);
                    mixed.extend(thief.only(|position| position != stolen).starting_at(own.start()));
                    asked.push((fold, *subject, mixed, 1));
                }
                asked.push((fold, *subject, own, 0));
            }
        }
    }
    let verify = |(fold, subject, probe, actual): (&super::Fold, &str, Recording, usize)| {
        Trial::new((0, actual, 0), true, &fold.deployment.verify(subject, &probe))
    };
    asked.into_par_iter().map(verify).collect()
}
