//! A stride's traits: numbers that do not change with the sensor's heading, its side of the body
//! or where in the stride the window began. They need no alignment, and they err on other people
//! than shapes do.

use rustfft::num_complex::Complex32;

use super::{
    harmonics::{HARMONICS, Harmonics, Spectra},
    shape::level_covariance,
};

/// One sensor's harmonics, each at about length one, with the logarithms of their sizes.
struct Phases {
    up: [Complex32; HARMONICS],
    flat: [[Complex32; 2]; HARMONICS],
    /// Vertical, level, forward and sideways.
    log_sizes: [[f32; 4]; HARMONICS],
    total: f32,
}

/// The accelerometer's. The factors here only bring the traits to a like spread.
pub(crate) fn raw_traits(stride: &Harmonics) -> Vec<f32> {
    let Phases { up, flat, log_sizes, total } = Phases::of(&stride.acceleration);
    let mut traits = Vec::with_capacity(1024);
    traits.extend([
        5.0 * stride.pace.period.ln(),
        3.0 * (stride.central_vigour / total + 1e-3).ln(),
        3.0 * stride.regularity,
    ]);
    traits.extend(log_sizes.as_flattened());
    for k in 0..HARMONICS {
        let (ellipse, down) = (dot(flat[k], flat[k]), up[k].conj());
        let jolts = stride.acceleration.jolts.map(|jolts| jolts[k] * 10.0);
        let between = jolts[1] * jolts[0].conj();
        traits.extend([ellipse, jolts[0], jolts[1]].map(size));
        let between = between / (size(between) + 1e-4).sqrt();
        push(&mut traits, [ellipse * down * down, jolts[0] * down, jolts[1] * down, between]);
    }
    for (a, b, sum) in triples(HARMONICS) {
        let down = up[sum].conj();
        push(
            &mut traits,
            [up[a] * up[b] * down, dot(flat[a], flat[b]) * down, up[a] * inner(flat[b], flat[sum])],
        );
    }
    for a in 0..6 {
        traits.extend((a + 1..6).map(|b| size(inner(flat[a], flat[b]))));
    }
    traits
}

/// Adds the gyroscope's, and how it moves with the accelerometer. The turn about the vertical changes sign
/// in a mirror, and so does a cross product, so each term has an even number of those.
pub(crate) fn add_rotation_traits(traits: &mut Vec<f32>, stride: &Harmonics, rotation: &Spectra) {
    let (moved, turned) = (Phases::of(&stride.acceleration), Phases::of(rotation));
    let (twist, tip) = (turned.up, turned.flat);
    traits.extend(turned.log_sizes.as_flattened());
    for k in 0..HARMONICS {
        let (ellipse, down, untwist) = (dot(tip[k], tip[k]), moved.up[k].conj(), twist[k].conj());
        let jolts = rotation.jolts.map(|jolts| jolts[k] * 10.0);
        traits.extend([size(ellipse)]);
        push(traits, [inner(tip[k], moved.flat[k]), ellipse * untwist * untwist]);
        if k < 6 {
            let across = cross(tip[k], moved.flat[k]) * untwist * down;
            push(
                traits,
                [
                    ellipse * down * down,
                    twist[k] * twist[k] * down * down,
                    across,
                    jolts[0] * down,
                    jolts[1] * down,
                ],
            );
        }
    }
    for (a, b, sum) in triples(8) {
        let (down, untwist) = (moved.up[sum].conj(), twist[sum].conj());
        push(
            traits,
            [
                twist[a] * twist[b] * down,
                dot(tip[a], tip[b]) * down,
                moved.up[b] * inner(tip[a], tip[sum]),
                moved.up[b] * twist[a] * untwist,
                twist[b] * cross(tip[a], tip[sum].map(|number| number.conj())),
            ],
        );
    }
    for a in 0..6 {
        traits.extend((a + 1..6).map(|b| size(inner(tip[a], tip[b]))));
    }
}

impl Phases {
    fn of(spectra: &Spectra) -> Self {
        let (vertical, level, total) = spectra.amplitudes();
        let floor = 0.02 * total;
        let [x, y, z] = &spectra.motion;
        let covariance = level_covariance(x, y);
        let (sin, cos) = (0.5 * (2.0 * covariance.m12).atan2(covariance.m11 - covariance.m22)).sin_cos();
        let log_sizes = |k: usize| {
            let (forward, sideways) = (size(x[k] * cos + y[k] * sin), size(y[k] * cos - x[k] * sin));
            [vertical[k], level[k], forward, sideways].map(|size| (size + floor).ln())
        };
        Self {
            up: std::array::from_fn(|k| z[k] / (vertical[k] + floor)),
            flat: std::array::from_fn(|k| [x[k], y[k]].map(|number| number / (level[k] + floor))),
            log_sizes: std::array::from_fn(log_sizes),
            total,
        }
    }
}

/// Two of the first `count` harmonics, and the one at the sum of their frequencies. Against that one, a
/// shift in time cancels out.
fn triples(count: usize) -> impl Iterator<Item = (usize, usize, usize)> {
    (0..count / 2).flat_map(move |a| (a..count - 1 - a).map(move |b| (a, b, a + b + 1)))
}

fn push<const N: usize>(traits: &mut Vec<f32>, numbers: [Complex32; N]) {
    traits.extend(numbers.map(|number| [number.re, number.im]).as_flattened());
}

fn dot(a: [Complex32; 2], b: [Complex32; 2]) -> Complex32 {
    a[0] * b[0] + a[1] * b[1]
}

fn inner(a: [Complex32; 2], b: [Complex32; 2]) -> Complex32 {
    a[0] * b[0].conj() + a[1] * b[1].conj()
}

fn cross(a: [Complex32; 2], b: [Complex32; 2]) -> Complex32 {
    a[0] * b[1] - a[1] * b[0]
}

fn size(number: Complex32) -> f32 {
    number.norm_sqr().sqrt()
}
