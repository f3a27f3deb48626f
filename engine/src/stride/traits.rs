//! A stride's traits: numbers that do not change with the sensor's heading, its side of the body
//! or where in the stride the window began. They need no alignment, and they err on other people
//! than shapes do.

use rustfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};

use super::{
    harmonics::{HARMONICS, Harmonics},
    shape::level_covariance,
};
use crate::lanes::{Lanes, WIDTH, vectorised};

pub(crate) const RAW_TRAITS: usize = 318;

/// Traits left after projection.
pub(crate) const TRAITS: usize = 192;

/// Projected traits, in which one person's strides vary by about one in every direction.
pub(crate) type Traits = [f32; TRAITS];

/// The directions, learned from the population, in which people differ most from each other and
/// least from themselves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Projection(Vec<Row>);

/// What one raw trait adds to each projected one.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Row {
    mean: f32,
    scale: f32,
    weights: [[i8; WIDTH]; TRAITS / WIDTH],
}

impl Projection {
    /// `rows` has the mean and the weights of each raw trait.
    pub fn new(rows: impl Iterator<Item = (f32, Traits)>) -> Self {
        let row = |(mean, weights): (f32, Traits)| {
            let scale = weights.iter().fold(1e-9, |most, weight| weight.abs().max(most)) / 127.0;
            let byte = |index: usize| (weights[index] / scale).round() as i8;
            let group = |group| std::array::from_fn(|lane| byte(group * WIDTH + lane));
            Row { mean, scale, weights: std::array::from_fn(group) }
        };
        Self(rows.map(row).collect())
    }

    pub fn apply(&self, raw: &[f32]) -> Traits {
        project(&self.0, raw)
    }
}

vectorised! {
    fn project(rows: &[Row], raw: &[f32]) -> Traits {
        let mut sums = [Lanes::ZERO; TRAITS / WIDTH];
        for (row, value) in rows.iter().zip(raw) {
            let value = (value - row.mean) * row.scale;
            for (sum, weights) in sums.iter_mut().zip(&row.weights) {
                *sum = sum.plus_scaled(Lanes::widen(weights), value);
            }
        }
        let mut traits = [0.0; TRAITS];
        for (group, sum) in traits.as_chunks_mut().0.iter_mut().zip(sums) {
            *group = sum.0;
        }
        traits
    }
}

/// The factors here only bring the traits to a like spread.
pub(crate) fn raw_traits(stride: &Harmonics) -> Vec<f32> {
    let (vertical, level, total) = stride.amplitudes();
    let floor = 0.02 * total;
    let [x, y, z] = &stride.motion;
    let up: [_; HARMONICS] = std::array::from_fn(|k| z[k] / (vertical[k] + floor));
    let flat: [_; HARMONICS] = std::array::from_fn(|k| [x[k], y[k]].map(|n| n / (level[k] + floor)));
    let dot = |a: usize, b: usize| flat[a][0] * flat[b][0] + flat[a][1] * flat[b][1];
    let inner = |a: usize, b: usize| flat[a][0] * flat[b][0].conj() + flat[a][1] * flat[b][1].conj();
    let size = |number: Complex32| number.norm_sqr().sqrt();

    let mut traits = Vec::with_capacity(RAW_TRAITS);
    traits.extend([
        5.0 * stride.pace.period.ln(),
        3.0 * (stride.central_vigour / total + 1e-3).ln(),
        3.0 * stride.regularity,
    ]);

    let covariance = level_covariance(x, y);
    let (sin, cos) = (0.5 * (2.0 * covariance.m12).atan2(covariance.m11 - covariance.m22)).sin_cos();
    for k in 0..HARMONICS {
        let (forward, sideways) = (size(x[k] * cos + y[k] * sin), size(y[k] * cos - x[k] * sin));
        traits.extend([vertical[k], level[k], forward, sideways].map(|size| (size + floor).ln()));

        let (ellipse, down) = (dot(k, k), up[k].conj());
        let jolts = stride.jolts.map(|jolts| jolts[k] * 10.0);
        let between = jolts[1] * jolts[0].conj();
        traits.extend([ellipse, jolts[0], jolts[1]].map(size));
        for number in
            [ellipse * down * down, jolts[0] * down, jolts[1] * down, between / (size(between) + 1e-4).sqrt()]
        {
            traits.extend([number.re, number.im]);
        }
    }

    // Harmonics a and b against harmonic a + b: a shift in time cancels out.
    for a in 0..HARMONICS / 2 {
        for b in a..HARMONICS - 1 - a {
            let sum = a + b + 1;
            let down = up[sum].conj();
            for number in [up[a] * up[b] * down, dot(a, b) * down, up[a] * inner(b, sum)] {
                traits.extend([number.re, number.im]);
            }
        }
    }
    for a in 0..6 {
        traits.extend((a + 1..6).map(|b| size(inner(a, b))));
    }
    debug_assert_eq!(traits.len(), RAW_TRAITS);
    traits
}
