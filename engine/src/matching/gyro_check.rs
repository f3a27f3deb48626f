//! Notices a gyroscope in the wrong unit, or on other axes than its accelerometer.
//!
//! If the rates of turn are right, undoing them leaves gravity pointing one way, however the sensor sways.
//! The axes are wrong if another order of them, or other signs, hold it far steadier.

use itertools::Itertools;
use nalgebra::{Matrix3, Quaternion, UnitQuaternion, Vector3};

use super::{
    GyroFault,
    found::{FoundStride, median},
};
use crate::{
    Position,
    signal::{Origin, RATE, Run, Signal},
    stride::{TURN_VIGOURS, has_gravity},
};

/// Ticks that are followed at a time, and the most such passages that are looked at.
const PASSAGE: usize = 6 * RATE;
const MOST_PASSAGES: usize = 12;

const FEW_PASSAGES: usize = 6;

/// How much steadier other axes must be, and how much on a few passages or on one take of several.
const STEADIER: f32 = 1.9;
const FAR_STEADIER: f32 = 3.0;

/// Axes that leave gravity about as steady as no gyroscope does are right, and the others are not tried.
const PLAINLY_RIGHT: f32 = 1.0;

/// Acceleration and rate of turn, tick by tick.
type Passage = Vec<(Vector3<f32>, Vector3<f32>)>;

/// Takes the gyroscope out of the strides where it is faulty, and returns the last fault. Takes may be from
/// different devices, so each is judged alone. Those of the first enrollment are also judged together, as each may
/// be too short.
pub(super) fn leave_out_faulty(
    signal: &Signal,
    position: Position,
    found: &mut [FoundStride],
) -> Option<GyroFault> {
    let is_first = |found: &FoundStride| signal.takes[found.take].origin == Origin::Enrolled;
    let fault_of = |strides: &[FoundStride], steadier| {
        let takes = strides.iter().map(|found| found.take).dedup();
        let runs = takes.filter_map(|take| signal.takes[take].runs(position)).flatten();
        fault(&runs.filter(|run| !run.gyro.is_empty()).collect_vec(), steadier)
    };
    let mut last_fault = None;
    for group in found.chunk_by_mut(|a, b| a.take == b.take || (is_first(a) && is_first(b))) {
        let (shared, is_one_take) = (fault_of(group, STEADIER), group[0].take == group[group.len() - 1].take);
        for take in group.chunk_by_mut(|a, b| a.take == b.take) {
            let fault = if is_one_take { shared } else { shared.or_else(|| fault_of(take, FAR_STEADIER)) };
            if fault.is_some() {
                take.iter_mut().for_each(|found| found.stride.rotation = None);
                last_fault = fault;
            }
        }
    }
    last_fault
}

fn fault(runs: &[&Run], steadier: f32) -> Option<GyroFault> {
    if !TURN_VIGOURS.contains(&median(runs.iter().flat_map(|run| turn_vigours(run)))?) {
        Some(GyroFault::WrongUnit)
    } else {
        has_wrong_axes(&passages(runs), steadier).then_some(GyroFault::WrongAxes)
    }
}

/// That of each second.
fn turn_vigours(run: &Run) -> impl Iterator<Item = f32> {
    let of_second = |tick: i64| {
        let rates = run.rates(tick..tick + RATE as i64)?.map(Vector3::from).collect_vec();
        let mean = rates.iter().sum::<Vector3<f32>>() / rates.len() as f32;
        Some((rates.iter().map(|rate| (rate - mean).norm_squared()).sum::<f32>() / rates.len() as f32).sqrt())
    };
    run.ticks().step_by(RATE).filter_map(of_second)
}

fn passages(runs: &[&Run]) -> Vec<Passage> {
    let starts = |run: &Run| (run.first..=run.ticks().end - PASSAGE as i64).step_by(PASSAGE / 2);
    let all = runs
        .iter()
        .flat_map(|run| starts(run).map(move |start| (*run, start..start + PASSAGE as i64)))
        .collect_vec();
    let passage = |(run, ticks): &(&Run, std::ops::Range<i64>)| {
        let both: Passage = run
            .values(ticks.clone())
            .map(Vector3::from)
            .zip(run.rates(ticks.clone())?.map(Vector3::from))
            .collect();
        let mean = both.iter().map(|(acceleration, _)| acceleration).sum::<Vector3<f32>>() / PASSAGE as f32;
        has_gravity(mean.norm()).then_some(both)
    };
    all.iter().step_by((all.len() / MOST_PASSAGES).max(1)).filter_map(passage).take(MOST_PASSAGES).collect()
}

fn has_wrong_axes(passages: &[Passage], steadier: f32) -> bool {
    let unsteadiness = |axes| passages.iter().map(|passage| wander(passage, axes)).sum::<f32>();
    let own = unsteadiness(Matrix3::identity());
    if passages.len() < 2 || own < PLAINLY_RIGHT * unsteadiness(Matrix3::zeros()) {
        return false;
    }
    let steadier = if passages.len() < FEW_PASSAGES { FAR_STEADIER } else { steadier };
    all_axes().any(|axes| steadier * unsteadiness(axes) < own)
}

/// Every order of the axes, with all signs.
fn all_axes() -> impl Iterator<Item = Matrix3<f32>> {
    (0..3).permutations(3).cartesian_product(0..8).map(|(order, signs)| {
        let sign = |row: usize| if signs >> row & 1 == 1 { -1.0 } else { 1.0 };
        Matrix3::from_fn(|row, column| if order[row] == column { sign(row) } else { 0.0 })
    })
}

/// How far gravity in the middle of the passage is from the mean of that at its ends, once the turns are undone.
/// A gyroscope's bias turns it evenly, and so adds nothing.
fn wander(passage: &Passage, axes: Matrix3<f32>) -> f32 {
    const QUARTER: f32 = (PASSAGE / 4) as f32;
    let mut attitude = UnitQuaternion::identity();
    let mut gravities = [Vector3::zeros(); 3];
    for (tick, (acceleration, rate)) in passage.iter().enumerate() {
        let half_step =
            UnitQuaternion::new_normalize(Quaternion::from_parts(1.0, axes * rate * (0.25 / RATE as f32)));
        attitude *= half_step;
        let undone = attitude * acceleration;
        attitude *= half_step;
        for (index, gravity) in gravities.iter_mut().enumerate() {
            let from_centre = (tick as f32 / QUARTER - (index + 1) as f32).abs().min(1.0);
            *gravity += undone * (1.0 - from_centre * from_centre * (3.0 - 2.0 * from_centre));
        }
    }
    let [early, middle, late] = gravities.map(|gravity| gravity.normalize());
    (early + late - 2.0 * middle).norm()
}
