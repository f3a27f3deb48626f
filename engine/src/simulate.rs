//! Seeded, simulated walkers for the demo, the tests and the load benchmark. They exercise the
//! machinery; accuracy is measured on real recordings only.

use std::{f32::consts::TAU, ops::Range};

use nalgebra::{Rotation3, Vector3};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::{
    GRAVITY, Micros, Position, SECOND,
    signal::{Recording, Sample, Track},
};

/// The size of each harmonic on two level axes and the vertical, in m/s².
const SIZES: [[f32; 3]; 8] = [
    [1.6, 0.9, 1.0],
    [1.3, 0.5, 3.0],
    [1.1, 0.8, 1.2],
    [0.9, 0.5, 1.1],
    [0.7, 0.5, 0.8],
    [0.6, 0.4, 0.7],
    [0.4, 0.3, 0.5],
    [0.3, 0.3, 0.4],
];

/// The same of the rate of turn, in rad/s.
const TURNS: [[f32; 3]; 4] = [[0.4, 1.6, 0.5], [0.4, 0.8, 0.4], [0.3, 0.4, 0.3], [0.2, 0.2, 0.2]];

/// A simulated person on one endless walk, of which no stretch repeats.
#[derive(Clone, Debug)]
pub struct Walker {
    seed: u64,
    positions: Vec<Position>,
    rate: f64,
    pace: f64,
    has_gyro: bool,
}

impl Walker {
    /// The same `seed` is the same person. Samples come at 50 Hz.
    pub fn new(seed: u64, positions: impl IntoIterator<Item = impl Into<Position>>) -> Self {
        Self {
            seed,
            positions: positions.into_iter().map(Into::into).collect(),
            rate: 50.0,
            pace: 1.0,
            has_gyro: false,
        }
    }

    #[must_use]
    pub fn at_rate(self, rate: f64) -> Self {
        Self { rate, ..self }
    }

    #[must_use]
    pub fn with_gyro(self) -> Self {
        Self { has_gyro: true, ..self }
    }

    /// Moves `pace` times as fast, and harder. At 1.5 it is a run.
    #[must_use]
    pub fn at_pace(self, pace: f64) -> Self {
        Self { pace, ..self }
    }

    /// The stretch of the walk between two times, in seconds from its start.
    pub fn walk(&self, seconds: Range<f64>) -> Recording {
        self.record(seconds, self.pace.powi(2) as f32)
    }

    /// The same person sitting.
    pub fn rest(&self, seconds: Range<f64>) -> Recording {
        self.record(seconds, 0.0)
    }

    fn record(&self, seconds: Range<f64>, effort: f32) -> Recording {
        let steps = (seconds.start * self.rate).ceil() as i64..(seconds.end * self.rate).ceil() as i64;
        let period = f64::from(1.06 + 0.1 * self.noise([0; 3])) / self.pace;
        let track = |position: &Position| {
            let part = position.part() as u64 + 1;
            let side = u64::from(position.opposite() < Some(*position));
            let (moves, turns) = (self.waves(part, &SIZES), self.waves(part + 32, &TURNS));
            let (mut samples, mut rates) = (Vec::new(), Vec::new());
            for step in steps.clone() {
                let time = step as f64 / self.rate;
                let at = (time * SECOND as f64).round() as Micros;
                let strides =
                    time / period + 0.04 * f64::from(self.wander(0, time / 1.5)) + 0.5 * side as f64;
                let sum = |waves: &[(f32, f32)], part: u64, unsteady: f32, mut value: [f32; 3]| {
                    for (index, (size, phase)) in waves.iter().enumerate() {
                        let (order, axis) = ((index / 3 + 1) as f32, index % 3);
                        let swell =
                            1.0 + unsteady * self.wander(part << 9 | side << 8 | index as u64, strides);
                        value[axis] +=
                            effort * size * swell * (TAU * order * strides.fract() as f32 + phase).sin();
                    }
                    let hiss =
                        |axis: usize| 0.1 * unsteady * self.noise([part, 1000 + axis as u64, step as u64]);
                    Vector3::from_fn(|axis, _| value[axis] + hiss(axis))
                };
                let mut acceleration = sum(&moves, part, 0.3, [0.0, 0.0, GRAVITY]);
                if self.has_gyro {
                    let (tilt, tilting) = sway(time, effort.min(1.0));
                    acceleration = tilt.inverse() * acceleration;
                    let rate = tilt.inverse() * sum(&turns, part + 32, 0.05, [0.0; 3]) + tilting;
                    rates.push(Sample { at, value: rate.into() });
                }
                samples.push(Sample { at, value: acceleration.into() });
            }
            Track::new(*position, samples).and_then(|track| track.with_gyro(rates)).ok()
        };
        Recording::new(self.positions.iter().filter_map(track).collect()).unwrap_or_default()
    }

    /// This person's size and phase of each harmonic and axis.
    fn waves(&self, part: u64, sizes: &[[f32; 3]]) -> Vec<(f32, f32)> {
        let wave = |(index, size): (usize, &f32)| {
            let own = |what| self.noise([part, index as u64, what]);
            (size * (1.0 + 0.4 * own(0)), TAU / 2.0 * own(1))
        };
        sizes.as_flattened().iter().enumerate().map(wave).collect()
    }

    /// Noise that is drawn anew at each whole `time` and moves evenly in between.
    fn wander(&self, kind: u64, time: f64) -> f32 {
        let at = |knot: f64| self.noise([u64::MAX, kind, knot as i64 as u64]);
        let (from, to) = (at(time.floor()), at(time.floor() + 1.0));
        from + (to - from) * (time - time.floor()) as f32
    }

    /// A number between -1 and 1 that depends on the person and `key` alone.
    fn noise(&self, key: [u64; 3]) -> f32 {
        let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        Pcg64Mcg::seed_from_u64(key.into_iter().fold(mix(1, self.seed), mix)).random_range(-1.0..1.0)
    }
}

/// A slow swaying of the sensor, which both its accelerometer and its gyroscope feel: the tilt, and its rate.
fn sway(time: f64, effort: f32) -> (Rotation3<f32>, Vector3<f32>) {
    let tilt = |time: f64| {
        let [roll, pitch, yaw] = [1.9, 1.5, 1.1].map(|speed| 0.15 * effort * (speed * time).sin() as f32);
        Rotation3::from_euler_angles(roll, pitch, yaw)
    };
    let change = (tilt(time - 0.05).inverse() * tilt(time + 0.05)).into_inner();
    (
        tilt(time),
        Vector3::new(change.m32 - change.m23, change.m13 - change.m31, change.m21 - change.m12) * 5.0,
    )
}
