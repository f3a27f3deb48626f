//! Numbers by which a recording is found again among any number of others.
//!
//! Whether a step is a little harder or softer than the one a stride before is chance. A fingerprint is the
//! hash of that for some steps in a row. It outlasts cutting, turning and another unit, and tells nothing of
//! how anyone walks.

use itertools::Itertools;

use super::EnrolledStrides;
use crate::signal::{Run, Take};

/// Steps in a fingerprint, and in that of a run which has fewer.
const STEPS: usize = 16;
const FEWEST_STEPS: usize = 8;

/// Ticks over which the signal is smoothed, and within which a step is the highest peak.
const SMOOTHING: usize = 7;
const ALONE_WITHIN: usize = 8;

/// The lowest of so many in a row is stored. Wherever a copy begins, it is the lowest of some such row there too.
const ROW: usize = 12;

/// Of a whole signal.
const MOST_STORED: usize = 1024;
const MOST_SOUGHT: usize = 4096;

impl EnrolledStrides {
    pub fn fingerprints_to_store(&self) -> Vec<i64> {
        lowest_of_rows(&self.signal().takes, ROW, MOST_STORED)
    }

    /// Of the takes from `first_take` on.
    pub fn fingerprints_to_seek(&self, first_take: usize) -> Vec<i64> {
        lowest_of_rows(&self.signal().takes[first_take..], 1, MOST_SOUGHT)
    }
}

/// Of rows that begin every `step` fingerprints.
fn lowest_of_rows(takes: &[Take], step: usize, most: usize) -> Vec<i64> {
    let mut lowest = Vec::new();
    for run in takes.iter().flat_map(Take::positions).flat_map(|(_, runs)| runs) {
        let prints = of_run(run);
        lowest.extend(
            prints
                .windows(prints.len().clamp(1, ROW))
                .step_by(step)
                .filter_map(|row| row.iter().min())
                .dedup(),
        );
    }
    lowest.into_iter().k_smallest(most).collect()
}

fn of_run(run: &Run) -> Vec<i64> {
    let smoothed = |values: Vec<f32>| values.windows(SMOOTHING).map(|near| near.iter().sum()).collect_vec();
    let force =
        smoothed(smoothed(run.values(run.ticks()).map(|[x, y, z]| (x * x + y * y + z * z).sqrt()).collect()));
    let is_peak = |near: &[f32]| {
        near.iter().all(|other| *other <= near[ALONE_WITHIN]) && near[ALONE_WITHIN + 1] < near[ALONE_WITHIN]
    };
    let peaks = force.windows(2 * ALONE_WITHIN + 1).positions(is_peak).map(|start| start + ALONE_WITHIN);
    let step = |(from, to): (usize, usize)| {
        let dip = force[from..to].iter().copied().fold(f32::MAX, f32::min);
        [force[from], dip, force[from] - dip]
    };
    let changes = peaks.tuple_windows().map(step).tuple_windows().map(|(before, _, now)| {
        (0..3).fold(0, |bits, index| bits << 1 | u64::from(now[index] > before[index]))
    });
    let changes = changes.collect_vec();
    let length = changes.len().clamp(FEWEST_STEPS, STEPS);
    changes
        .windows(length)
        .map(|steps| scrambled(steps.iter().fold(1, |bits, step| bits << 3 | step)))
        .collect()
}

/// So that the lowest are any, and not those of steps that only grow softer.
fn scrambled(bits: u64) -> i64 {
    (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 1).cast_signed()
}
