//! Resamples a stream of any rate to the engine's grid.
//!
//! A cubic curve is drawn through the samples, and each tick takes the curve's mean over its
//! 20 ms. That interpolates slow sensors and filters fast ones with one rule. All state is in
//! [`Resampler`], so the result does not depend on how the stream was cut into batches.

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use super::{
    run::{Run, TICK},
    sample::{LONGEST_STEP, Sample},
};
use crate::{Micros, SECOND};

/// Samples stamped closer together than this arrived in one radio packet.
const BURST: Micros = SECOND / 1000;

/// Two seconds at the highest rate; a stuck clock cannot make the state grow further.
const LARGEST_BURST: usize = 1000;

/// The step of the slowest supported sensor, which bounds how far a burst is spread.
const SLOWEST_STEP: Micros = SECOND / 12;

/// An unchanged value within this time is a logger repeating itself, not a measurement.
const HOLD: Micros = SECOND / 8;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Resampler {
    /// The newest burst, which the next batch may continue.
    burst: Vec<Sample>,
    /// The last three points of the curve, oldest first; fewer after a gap.
    points: Vec<Sample>,
    /// The integral of the curve so far over the tick being filled.
    area: [f32; 3],
    /// Whether the curve covered that tick from its start.
    whole: bool,
}

impl Resampler {
    /// Appends to `runs` the ticks, counted from `origin`, that `samples` complete. Samples from
    /// before those already seen are ignored.
    pub fn push(&mut self, origin: Micros, samples: &[Sample], runs: &mut Vec<Run>) {
        if let (Some(run), [first, .., last]) = (runs.last_mut(), samples) {
            run.reserve(((last.at - first.at) / TICK).min(4 * samples.len() as i64) as usize);
        }
        for sample in samples {
            let sample = Sample { at: sample.at - origin, ..*sample };
            if let (Some(first), Some(last)) = (self.burst.first(), self.burst.last()) {
                let step = sample.at - last.at;
                if step < 0 || (step < HOLD && sample.value == last.value) {
                    continue;
                }
                if sample.at - first.at >= BURST {
                    self.spread_burst(sample.at, runs);
                }
            }
            if self.burst.len() < LARGEST_BURST {
                self.burst.push(sample);
            }
        }
    }

    pub fn last_value(&self) -> Option<[f32; 3]> {
        self.burst.last().map(|sample| sample.value)
    }

    /// A burst is stamped on arrival, so its samples fill the time before the stamp.
    fn spread_burst(&mut self, next: Micros, runs: &mut Vec<Run>) {
        let (stamp, count) = (self.burst[0].at, self.burst.len());
        if count == 1 {
            self.add_point(self.burst[0], runs);
        } else {
            let behind = self.points.last().map_or(Micros::MAX, |point| stamp - point.at);
            let follows_gap = behind > LONGEST_STEP.max(count as Micros * SLOWEST_STEP);
            let room = if follows_gap { next - stamp } else { behind };
            let step = (room / count as Micros).clamp(1, SLOWEST_STEP);
            for index in 0..count {
                let at = stamp - (count - 1 - index) as Micros * step;
                self.add_point(Sample { at, ..self.burst[index] }, runs);
            }
        }
        self.burst.clear();
    }

    #[inline(always)]
    fn add_point(&mut self, point: Sample, runs: &mut Vec<Run>) {
        if self.points.last().is_some_and(|last| point.at - last.at > LONGEST_STEP) {
            self.points.clear();
        }
        match self.points[..] {
            [] => {
                self.points.extend([point, point]);
                self.whole = false;
            }
            [before, from, to] => {
                self.integrate([before, from, to, point], runs);
                (self.points[0], self.points[1], self.points[2]) = (from, to, point);
            }
            _ => self.points.push(point),
        }
    }

    /// Integrates the Hermite curve between the middle two points.
    #[inline(always)]
    fn integrate(&mut self, [before, from, to, after]: [Sample; 4], runs: &mut Vec<Run>) {
        let per = |from: Sample, to: Sample| 1.0 / (to.at - from.at).max(1) as f32;
        let value = |sample: Sample| Vector3::from(sample.value).push(0.0);
        let (length, rise) = ((to.at - from.at) as f32, value(to) - value(from));
        let start = (value(to) - value(before)) * (length * per(before, to));
        let cubic = start + (value(after) - value(from)) * (length * per(from, after)) - 2.0 * rise;
        let terms = [value(from), start * 0.5, (rise - start - cubic) * (1.0 / 3.0), cubic * 0.25];
        let ticks = length * (1.0 / TICK as f32);
        let area_to = |u: f32| (terms[0] + (terms[1] + (terms[2] + terms[3] * u) * u) * u) * (u * ticks);

        let mut area = Vector3::from(self.area).push(0.0);
        for tick in from.at.div_euclid(TICK)..to.at.div_euclid(TICK) {
            let part = area_to(((tick + 1) * TICK - from.at) as f32 * per(from, to));
            if std::mem::replace(&mut self.whole, true) {
                Run::append(runs, tick, (area + part).xyz().into());
            }
            area = -part;
        }
        self.area = (area + area_to(1.0)).xyz().into();
    }
}
