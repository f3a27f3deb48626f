//! What the runs share whose subjects and recordings someone else has listed.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use itertools::Itertools;
use stridegate_engine::population::Population;
use stridegate_recordings::{Hints, Manifest, combine};

use crate::{Deployment, Verifier};

pub struct Done {
    /// Trials, or days.
    pub count: usize,
    /// Who could not be enrolled, and why. Their answers are inconclusive.
    pub refused: Vec<(String, String)>,
}

/// Enrolls those in `enroll`, which has the columns `subject` and `file`, for the rows of `asked`.
pub(crate) fn enroll(
    enroll: &Path,
    asked: &Manifest,
    verifier: Verifier,
    hints: &Hints,
    population: &Arc<Population>,
) -> anyhow::Result<(Deployment, Done)> {
    let enroll = Manifest::read(enroll, &["subject", "file"])?;
    let mut refused = BTreeMap::new();
    let mut people = BTreeMap::new();
    for (subject, rows) in enroll.rows().into_group_map_by(|row| row.get("subject").to_owned()) {
        match rows.iter().map(|row| row.read("file", hints)).try_collect() {
            Ok(readings) => drop(people.insert(subject, combine(readings))),
            Err(error) => drop(refused.insert(subject, error.to_string())),
        }
    }
    let deployment = Deployment::enroll(&people, verifier, population);
    refused.extend(deployment.refused.iter().map(|(subject, why)| (subject.clone(), why.to_string())));
    for row in asked.rows().filter(|row| deployment.matcher(row.get("subject")).is_none()) {
        refused.entry(row.get("subject").to_owned()).or_insert_with(|| "no recording is listed".to_owned());
    }

    Ok((deployment, Done { count: asked.rows().count(), refused: refused.into_iter().collect() }))
}

/// Keeps a spreadsheet from running a name as a formula.
pub(crate) fn as_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@']) { format!("'{cell}") } else { cell.to_owned() }
}
