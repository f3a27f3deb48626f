//! Joins the files of sensors that were worn at the same time.

use stridegate_engine::{
    SECOND,
    matching::EnrolledStrides,
    population::Population,
    signal::{Recording, Signal},
};

use crate::Reading;

/// Without wall clocks, this much of two files is compared.
const COMPARED: i64 = 600 * SECOND;

/// Groups `readings` into recordings. Files of different positions are one recording if their
/// times overlap. Times that count from zero overlap by accident too (left pocket, then right), so
/// those files must also keep step.
pub fn combine(readings: Vec<Reading>) -> Vec<Recording> {
    let mut recordings: Vec<Recording> = Vec::new();
    for Reading { recording, wall_clock, .. } in readings {
        let together = |other: &&mut Recording| {
            other.positions().all(|position| recording.positions().all(|own| own != position))
                && other.start() < recording.end()
                && recording.start() < other.end()
                && (wall_clock || keep_step(other, &recording))
        };
        match recordings.iter_mut().find(together) {
            Some(other) => other.extend(recording),
            None => recordings.push(recording),
        }
    }
    recordings
}

fn keep_step(a: &Recording, b: &Recording) -> bool {
    let start = a.start().max(b.start());
    let mut both = a.slice(start..start + COMPARED);
    both.extend(b.slice(start..start + COMPARED));
    let enrollment = EnrolledStrides::new(&Signal::from_iter([&both]), &Population::shipped());
    a.positions().any(|a| b.positions().any(|b| enrollment.keep_step(a, b)))
}
