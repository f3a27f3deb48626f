//! Compares a shape with sixteen others at the best phase, heading and mirror image.
//!
//! The phase is searched on a grid. Heading and mirror image then have a closed form: with
//! `xy` the correlation of one shape's x with the other's y, and so on, the best turn reaches
//! `hypot(xx + yy, xy - yx)` and the best mirrored turn `hypot(xx - yy, xy + yx)`.

use std::{f32::consts::TAU, sync::LazyLock};

use super::bank::{SHAPE_SCALE, Shapes};
use crate::{
    lanes::{Lanes, vectorised},
    stride::{CHANNELS, HARMONICS, SHAPE_VALUES, Shape},
};

const PHASES: usize = 32;

/// Sine and cosine of each harmonic at the phases of one quarter turn. Symmetry gives the rest.
static QUARTER: LazyLock<[[(f32, f32); HARMONICS]; PHASES / 4 + 1]> = LazyLock::new(|| {
    let angle = |phase: usize, k: usize| TAU * (phase * (k + 1)) as f32 / PHASES as f32;
    std::array::from_fn(|phase| std::array::from_fn(|k| angle(phase, k).sin_cos()))
});

/// For each lane, the best correlation and the phase at which it is reached.
pub(super) struct Fit {
    pub correlation: Lanes,
    pub phase: Lanes,
}

/// Sixteen shapes as [`Shape::values`] lays them out.
pub(super) type Aligned = [Lanes; SHAPE_VALUES];

type Complex = (Lanes, Lanes);

impl Fit {
    pub fn best_lane(&self) -> usize {
        let values = &self.correlation.0;
        (0..values.len()).fold(0, |best, lane| if values[lane] > values[best] { lane } else { best })
    }
}

vectorised! {
    pub(super) fn fit(probe: &Shape, shapes: &Shapes) -> Fit {
        let mut terms = [[(Lanes::ZERO, Lanes::ZERO); HARMONICS]; 5];
        for k in 0..HARMONICS {
            let mut stored = [(Lanes::ZERO, Lanes::ZERO); CHANNELS];
            for (channel, stored) in stored.iter_mut().enumerate() {
                *stored = harmonic(shapes, channel, k);
            }
            for (term, value) in terms.iter_mut().zip(products(probe, k, &stored)) {
                term[k] = value;
            }
        }

        let mut totals = [Lanes::ZERO; PHASES];
        for (phase, waves) in QUARTER.iter().enumerate() {
            let mut values = [[Lanes::ZERO; 4]; 5];
            for (term, values) in terms.iter().zip(&mut values) {
                let (mut cos, mut sin) = ([Lanes::ZERO; 2], [Lanes::ZERO; 2]);
                for k in 0..HARMONICS {
                    cos[k % 2] = cos[k % 2].plus_scaled(term[k].0, waves[k].1);
                    sin[k % 2] = sin[k % 2].plus_scaled(term[k].1, waves[k].0);
                }
                // Half a turn on, the odd harmonics (at even indices) change sign.
                let near = (cos[1] + cos[0], sin[1] + sin[0]);
                let far = (cos[1] - cos[0], sin[1] - sin[0]);
                *values = [near.0 - near.1, near.0 + near.1, far.0 - far.1, far.0 + far.1];
            }
            let places = [phase, (PHASES - phase) % PHASES, PHASES / 2 + phase, PHASES / 2 - phase];
            for (image, place) in places.into_iter().enumerate() {
                let turned = Lanes::power(values[1][image], values[2][image]);
                let mirrored = Lanes::power(values[3][image], values[4][image]);
                totals[place] = values[0][image] + turned.max(mirrored).sqrt();
            }
        }

        let (mut top, mut at) = (Lanes::splat(f32::MIN), Lanes::ZERO);
        let (mut before, mut after) = (Lanes::ZERO, Lanes::ZERO);
        for (phase, total) in totals.iter().enumerate() {
            before = total.if_above(top, totals[(phase + PHASES - 1) % PHASES], before);
            after = total.if_above(top, totals[(phase + 1) % PHASES], after);
            at = total.if_above(top, Lanes::splat(phase as f32), at);
            top = total.max(top);
        }
        let offset = (before - after) * 0.5 / ((before + after).plus_scaled(top, -2.0) - 1e-4);
        Fit {
            correlation: (top - (before - after) * offset * 0.25) * (1.0 / SHAPE_SCALE),
            phase: (at + offset) * (TAU / PHASES as f32),
        }
    }
}

vectorised! {
    /// `shapes`, each shifted by its `phase`, then turned and perhaps mirrored onto `probe`.
    pub(super) fn align(probe: &Shape, shapes: &Shapes, phase: Lanes) -> Aligned {
        let step = (-phase).cos_sin();
        let mut shift = (step.0 * (1.0 / SHAPE_SCALE), step.1 * (1.0 / SHAPE_SCALE));
        let mut aligned = [Lanes::ZERO; SHAPE_VALUES];
        let mut sums = [Lanes::ZERO; 5];
        for k in 0..HARMONICS {
            let mut shifted = [(Lanes::ZERO, Lanes::ZERO); CHANNELS];
            for (channel, shifted) in shifted.iter_mut().enumerate() {
                *shifted = Lanes::turn(harmonic(shapes, channel, k), shift);
                (aligned[row(channel, k)], aligned[row(channel, k) + 1]) = *shifted;
            }
            for (sum, product) in sums.iter_mut().zip(products(probe, k, &shifted)) {
                *sum = *sum + product.0;
            }
            shift = Lanes::turn(shift, step);
        }

        let (turned, mirrored) = (Lanes::power(sums[1], sums[2]), Lanes::power(sums[3], sums[4]));
        let length = turned.max(mirrored).sqrt() + 1e-9;
        let cos = mirrored.if_above(turned, sums[3], sums[1]) / length;
        let sin = mirrored.if_above(turned, sums[4], sums[2]) / length;
        let hand = mirrored.if_above(turned, Lanes::splat(-1.0), Lanes::splat(1.0));
        for index in 0..2 * HARMONICS {
            let (x, y) = (aligned[index], aligned[row(1, 0) + index]);
            aligned[index] = cos * x + sin * y;
            aligned[row(1, 0) + index] = hand * (cos * y - sin * x);
        }
        aligned
    }
}

#[inline(always)]
fn row(channel: usize, k: usize) -> usize {
    2 * (channel * HARMONICS + k)
}

#[inline(always)]
fn harmonic(shapes: &Shapes, channel: usize, k: usize) -> Complex {
    (Lanes::widen(&shapes.0[row(channel, k)]), Lanes::widen(&shapes.0[row(channel, k) + 1]))
}

/// At one harmonic: the channels that have no heading, then `xx + yy`, `xy - yx`, `xx - yy`, `xy + yx`.
#[inline(always)]
fn products(probe: &Shape, k: usize, stored: &[Complex; CHANNELS]) -> [Complex; 5] {
    #[inline(always)]
    fn add(sum: Complex, a: rustfft::num_complex::Complex32, b: Complex) -> Complex {
        (
            sum.0.plus_scaled(b.0, a.re).plus_scaled(b.1, a.im),
            sum.1.plus_scaled(b.0, a.im).plus_scaled(b.1, -a.re),
        )
    }
    let zero = (Lanes::ZERO, Lanes::ZERO);
    let mut upright = zero;
    for (own, stored) in probe.0.iter().zip(stored).skip(2) {
        upright = add(upright, own[k], *stored);
    }
    let (x, y) = (probe.0[0][k], probe.0[1][k]);
    let (xx, xy) = (add(zero, x, stored[0]), add(zero, x, stored[1]));
    [upright, add(xx, y, stored[1]), add(xy, -y, stored[0]), add(xx, -y, stored[1]), add(xy, y, stored[0])]
}
