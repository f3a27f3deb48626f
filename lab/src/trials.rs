//! Runs trials that someone else has listed, without knowing which are genuine.

use std::{path::Path, sync::Arc};

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;
use stridegate_engine::population::Population;
use stridegate_recordings::{Hints, Manifest, Row};

use crate::{
    Verifier,
    listed::{self, Done, as_text},
};

pub struct Files<'a> {
    /// Has the columns `subject` and `file`.
    pub enroll: &'a Path,
    /// Has the columns `subject` and `probe`.
    pub trials: &'a Path,
    pub scores: &'a Path,
}

pub fn run(
    files: &Files,
    verifier: Verifier,
    hints: &Hints,
    population: &Arc<Population>,
) -> anyhow::Result<Done> {
    let trials = Manifest::read(files.trials, &["subject", "probe"])?;

    let (deployment, done) = listed::enroll(files.enroll, &trials, verifier, hints, population)?;

    let by_probe = trials.rows().enumerate().into_group_map_by(|(_, row)| row.get("probe"));
    let score_probe = |(_, asked): (&str, Vec<(usize, Row)>)| {
        let probe = asked[0].1.read("probe", hints)?.recording;
        let outcome = |(index, row): &(usize, Row)| (*index, deployment.verify(row.get("subject"), &probe));
        anyhow::Ok(asked.iter().map(outcome).collect_vec())
    };
    let outcomes: Vec<_> = by_probe.into_par_iter().map(score_probe).collect::<anyhow::Result<_>>()?;
    let outcomes = outcomes.into_iter().flatten().sorted_by_key(|(index, _)| *index);

    let mut scores = csv::Writer::from_path(files.scores)
        .with_context(|| format!("cannot write {}", files.scores.display()))?;
    scores.write_record(["subject", "probe", "score", "confidence", "decision", "reason"])?;
    for (row, (_, outcome)) in trials.rows().zip(outcomes) {
        scores.write_record([
            &as_text(row.get("subject")),
            &as_text(row.get("probe")),
            &outcome.score.map_or(String::new(), |score| format!("{score:.5}")),
            &format!("{:.6}", outcome.answer.confidence),
            outcome.answer.decision().name(),
            outcome.answer.reason.name(),
        ])?;
    }
    scores.flush()?;
    Ok(done)
}
