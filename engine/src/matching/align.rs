//! Compares a shape with sixteen others at the best phase, heading and mirror image.
//!
//! The phase is searched on a grid. Heading and mirror image then have a closed form: with
//! `xy` the correlation of one shape's x with the other's y, and so on, the best turn reaches
//! `hypot(xx + yy, xy - yx)` and the best mirrored turn `hypot(xx - yy, xy + yx)`.
//!
//! Where both have a gyroscope's shape too, one alignment serves both sensors, and they weigh the same.

use std::{f32::consts::TAU, sync::LazyLock};

use super::{
    BySensor,
    patterns::{SHAPE_SCALE, Shapes},
};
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

const ZERO: Complex = (Lanes::ZERO, Lanes::ZERO);

/// What two sets of shapes have in common at one harmonic: the channels that have no heading, then
/// `xx + yy`, `xy - yx`, `xx - yy`, `xy + yx`, and last what a mirror negates.
type Terms = [Complex; 6];

/// Fits `probe` to each of `groups`.
pub(super) fn fit<'a>(
    probe: &BySensor<Shape>,
    mut groups: impl Iterator<Item = &'a BySensor<Shapes>>,
) -> Vec<Fit> {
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
    fn fit_each(probe: &BySensor<Shape>, groups: &mut dyn Iterator<Item = &BySensor<Shapes>>, fits: &mut Vec<Fit>) {
        let mut terms = [[ZERO; HARMONICS]; 6];
        let mut totals = [Lanes::ZERO; PHASES];
        for shapes in groups {
            let rotation = probe.rotation.as_ref().zip(shapes.rotation.as_ref());
            for k in 0..HARMONICS {
                let mut products = products(&probe.acceleration, k, &harmonics(&shapes.acceleration, k), false);
                if let Some((probe, shapes)) = rotation {
                    add_terms(&mut products, self::products(probe, k, &harmonics(shapes, k), true));
                }
                for (term, product) in terms.iter_mut().zip(products) {
                    term[k] = product;
                }
            }
            for (phase, waves) in QUARTER.iter().enumerate() {
                let upright = images(&terms[0], waves);
                let turned = powers(images(&terms[1], waves), images(&terms[2], waves));
                let mirrored = powers(images(&terms[3], waves), images(&terms[4], waves));
                let places = [phase, PHASES - 1 - phase, PHASES / 2 + phase, PHASES / 2 - 1 - phase];
                if rotation.is_some() {
                    let twist = images(&terms[5], waves);
                    for image in 0..4 {
                        let best = (turned[image].sqrt() + twist[image]).max(mirrored[image].sqrt() - twist[image]);
                        totals[places[image]] = (upright[image] + best) * 0.5;
                    }
                } else {
                    for image in 0..4 {
                        totals[places[image]] = upright[image] + turned[image].max(mirrored[image]).sqrt();
                    }
                }
            }
            fits.push(peak(&totals));
        }
    }
}

/// The sum of a term's harmonics at a phase θ, and at -θ, π + θ and π - θ.
#[inline(always)]
fn images(term: &[Complex; HARMONICS], waves: &[(f32, f32); HARMONICS]) -> [Lanes; 4] {
    let (mut odd, mut even) = (ZERO, ZERO);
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

/// `shapes`, each shifted by its `phase`, then turned and perhaps mirrored onto `probe`.
pub(super) fn align(
    probe: &BySensor<Shape>,
    shapes: &BySensor<Shapes>,
    phase: Lanes,
) -> BySensor<Box<Aligned>> {
    let mut aligned = probe.each_ref().zip(shapes.each_ref()).map(|_| Box::new([Lanes::ZERO; SHAPE_VALUES]));
    let mut sums = [ZERO; 6];
    shift(&probe.acceleration, &shapes.acceleration, phase, false, &mut aligned.acceleration, &mut sums);
    if let (Some(probe), Some(shapes), Some(aligned)) =
        (&probe.rotation, &shapes.rotation, &mut aligned.rotation)
    {
        shift(probe, shapes, phase, true, aligned, &mut sums);
    }
    turn(&mut aligned.acceleration, &sums, false);
    if let Some(aligned) = &mut aligned.rotation {
        turn(aligned, &sums, true);
    }
    aligned
}

vectorised! {
    /// Also adds to `sums` what the shifted shapes have in common with `probe`.
    fn shift(probe: &Shape, shapes: &Shapes, phase: Lanes, is_rotation: bool, shifted: &mut Aligned, sums: &mut Terms) {
        let step = (-phase).cos_sin();
        let mut shift = (step.0 * (1.0 / SHAPE_SCALE), step.1 * (1.0 / SHAPE_SCALE));
        for k in 0..HARMONICS {
            let mut channels = harmonics(shapes, k);
            for (channel, number) in channels.iter_mut().enumerate() {
                *number = Lanes::turn(*number, shift);
                (shifted[row(channel, k)], shifted[row(channel, k) + 1]) = *number;
            }
            add_terms(sums, products(probe, k, &channels, is_rotation));
            shift = Lanes::turn(shift, step);
        }
    }
}

vectorised! {
    fn turn(shifted: &mut Aligned, sums: &Terms, is_rotation: bool) {
        let (turned, mirrored) = (Lanes::power(sums[1].0, sums[2].0).sqrt(), Lanes::power(sums[3].0, sums[4].0).sqrt());
        let (as_is, in_mirror) = (turned + sums[5].0, mirrored - sums[5].0);
        let length = in_mirror.if_above(as_is, mirrored, turned) + 1e-9;
        let cos = in_mirror.if_above(as_is, sums[3].0, sums[1].0) / length;
        let sin = in_mirror.if_above(as_is, sums[4].0, sums[2].0) / length;
        let hand = in_mirror.if_above(as_is, Lanes::splat(-1.0), Lanes::splat(1.0));
        for index in 0..2 * HARMONICS {
            let (x, y) = (shifted[index], shifted[row(1, 0) + index]);
            shifted[index] = cos * x + sin * y;
            shifted[row(1, 0) + index] = hand * (cos * y - sin * x);
            if is_rotation {
                shifted[row(2, 0) + index] = hand * shifted[row(2, 0) + index];
            }
        }
    }
}

#[inline(always)]
fn row(channel: usize, k: usize) -> usize {
    2 * (channel * HARMONICS + k)
}

/// Harmonic `k` of each channel.
#[inline(always)]
fn harmonics(shapes: &Shapes, k: usize) -> [Complex; CHANNELS] {
    let mut channels = [ZERO; CHANNELS];
    for (channel, number) in channels.iter_mut().enumerate() {
        *number = (Lanes::widen(&shapes.0[row(channel, k)]), Lanes::widen(&shapes.0[row(channel, k) + 1]));
    }
    channels
}

#[inline(always)]
fn add_terms(sums: &mut Terms, terms: Terms) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = (sum.0 + term.0, sum.1 + term.1);
    }
}

#[inline(always)]
fn products(probe: &Shape, k: usize, stored: &[Complex; CHANNELS], is_rotation: bool) -> Terms {
    #[inline(always)]
    fn add(sum: Complex, a: rustfft::num_complex::Complex32, b: Complex) -> Complex {
        (
            sum.0.plus_scaled(b.0, a.re).plus_scaled(b.1, a.im),
            sum.1.plus_scaled(b.0, a.im).plus_scaled(b.1, -a.re),
        )
    }
    let jolts = add(add(ZERO, probe.0[3][k], stored[3]), probe.0[4][k], stored[4]);
    let (x, y, z) = (probe.0[0][k], probe.0[1][k], probe.0[2][k]);
    let (upright, twist) =
        if is_rotation { (jolts, add(ZERO, z, stored[2])) } else { (add(jolts, z, stored[2]), ZERO) };
    let (xx, xy) = (add(ZERO, x, stored[0]), add(ZERO, x, stored[1]));
    [
        upright,
        add(xx, y, stored[1]),
        add(xy, -y, stored[0]),
        add(xx, -y, stored[1]),
        add(xy, y, stored[0]),
        twist,
    ]
}
