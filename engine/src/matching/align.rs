//! Compares a shape with sixteen others at the best phase, heading and mirror image.
//!
//! The phase is searched on a grid. Heading and mirror image then have a closed form: with
//! `xy` the correlation of one shape's x with the other's y, and so on, the best turn reaches
//! `hypot(xx + yy, xy - yx)` and the best mirrored turn `hypot(xx - yy, xy + yx)`.

use std::{f32::consts::TAU, sync::LazyLock};

use super::patterns::{SHAPE_SCALE, Shapes};
use crate::{
    lanes::{Lanes, WIDTH, vectorised},
    stride::{CHANNELS, HARMONICS, SHAPE_VALUES, Shape},
};

const PHASES: usize = 32;

/// Sine and cosine of each harmonic at the phases of one quarter turn, which lie between the whole
/// steps so that symmetry gives each of the rest exactly once.
static QUARTER: LazyLock<[[(f32, f32); HARMONICS]; PHASES / 4]> = LazyLock::new(|| {
    let angle = |phase: usize, k: usize| TAU * (phase as f32 + 0.5) * (k + 1) as f32 / PHASES as f32;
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

/// Fits `probe` to each of `groups`.
pub(super) fn fit<'a>(probe: &Shape, mut groups: impl Iterator<Item = &'a Shapes>) -> Vec<Fit> {
    let mut fits = Vec::with_capacity(WIDTH);
    fit_each(probe, &mut groups, &mut fits);
    fits
}

impl Fit {
    pub fn best_lane(&self) -> usize {
        let values = &self.correlation.0;
        (0..values.len()).fold(0, |best, lane| if values[lane] > values[best] { lane } else { best })
    }
}

vectorised! {
    fn fit_each(probe: &Shape, groups: &mut dyn Iterator<Item = &Shapes>, fits: &mut Vec<Fit>) {
        let mut terms = [[(Lanes::ZERO, Lanes::ZERO); HARMONICS]; 5];
        let mut totals = [Lanes::ZERO; PHASES];
        for shapes in groups {
            for k in 0..HARMONICS {
                let mut stored = [(Lanes::ZERO, Lanes::ZERO); CHANNELS];
                for (channel, stored) in stored.iter_mut().enumerate() {
                    *stored = harmonic(shapes, channel, k);
                }
                for (term, product) in terms.iter_mut().zip(products(probe, k, &stored)) {
                    term[k] = product;
                }
            }
            for (phase, waves) in QUARTER.iter().enumerate() {
                let upright = images(&terms[0], waves);
                let turned = powers(images(&terms[1], waves), images(&terms[2], waves));
                let mirrored = powers(images(&terms[3], waves), images(&terms[4], waves));
                totals[phase] = upright[0] + turned[0].max(mirrored[0]).sqrt();
                totals[PHASES - 1 - phase] = upright[1] + turned[1].max(mirrored[1]).sqrt();
                totals[PHASES / 2 + phase] = upright[2] + turned[2].max(mirrored[2]).sqrt();
                totals[PHASES / 2 - 1 - phase] = upright[3] + turned[3].max(mirrored[3]).sqrt();
            }
            fits.push(peak(&totals));
        }
    }
}

/// The sum of a term's harmonics at a phase θ, and at -θ, π + θ and π - θ.
#[inline(always)]
fn images(term: &[Complex; HARMONICS], waves: &[(f32, f32); HARMONICS]) -> [Lanes; 4] {
    let (mut odd, mut even) = ((Lanes::ZERO, Lanes::ZERO), (Lanes::ZERO, Lanes::ZERO));
    for k in (0..HARMONICS / 2).map(|pair| 2 * pair) {
        odd = (odd.0.plus_scaled(term[k].0, waves[k].1), odd.1.plus_scaled(term[k].1, waves[k].0));
        even = (
            even.0.plus_scaled(term[k + 1].0, waves[k + 1].1),
            even.1.plus_scaled(term[k + 1].1, waves[k + 1].0),
        );
    }
    // Half a turn on, the odd harmonics change sign.
    let (near, far) = ((even.0 + odd.0, even.1 + odd.1), (even.0 - odd.0, even.1 - odd.1));
    [near.0 - near.1, near.0 + near.1, far.0 - far.1, far.0 + far.1]
}

#[inline(always)]
fn powers([a, b, c, d]: [Lanes; 4], other: [Lanes; 4]) -> [Lanes; 4] {
    [
        Lanes::power(a, other[0]),
        Lanes::power(b, other[1]),
        Lanes::power(c, other[2]),
        Lanes::power(d, other[3]),
    ]
}

/// The top of the parabola through the highest total and its neighbours.
#[inline(always)]
fn peak(totals: &[Lanes; PHASES]) -> Fit {
    let (mut top, mut at) = (Lanes::splat(f32::MIN), Lanes::ZERO);
    let (mut before, mut after) = (Lanes::ZERO, Lanes::ZERO);
    for (phase, total) in totals.iter().enumerate() {
        before = total.if_above(top, totals[(phase + PHASES - 1) % PHASES], before);
        after = total.if_above(top, totals[(phase + 1) % PHASES], after);
        at = total.if_above(top, Lanes::splat(phase as f32 + 0.5), at);
        top = total.max(top);
    }
    let offset = (before - after) * 0.5 / ((before + after).plus_scaled(top, -2.0) - 1e-4);
    Fit {
        correlation: (top - (before - after) * offset * 0.25) * (1.0 / SHAPE_SCALE),
        phase: (at + offset) * (TAU / PHASES as f32),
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
