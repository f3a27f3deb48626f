//! Describes the two central strides of a window by their harmonics.

use std::{
    f32::consts::{PI, TAU},
    ops::RangeInclusive,
};

use nalgebra::Vector3;
use rustfft::num_complex::Complex32;

use super::{
    rhythm::{Pace, Rhythm},
    window::{GROUPS, Series, WINDOW, Window, flatten, tick_numbers},
};
use crate::{
    GRAVITY,
    lanes::{Lanes, WIDTH, dot, vectorised},
    signal::{RATE, Run},
};

pub(crate) const HARMONICS: usize = 10;

/// The harmonics of one channel, from the stride's own frequency up.
pub(crate) type Spectrum = [Complex32; HARMONICS];

/// A mean acceleration below this means that the device took gravity out.
const LEAST_GRAVITY: f32 = 0.5 * GRAVITY;

/// A mean above this comes from a wrong unit, not from a body.
const MOST_GRAVITY: f32 = 3.0 * GRAVITY;

/// How hard a walking body turns, in rad/s. Anything else is a wrong unit, or a gyroscope that is stuck.
pub(crate) const TURN_VIGOURS: RangeInclusive<f32> = 0.1..=14.0;

const FLAT: usize = GROUPS * WIDTH;
const HALF_GROUPS: usize = (WINDOW / 2).div_ceil(WIDTH);
const CENTRE: f32 = (WINDOW - 1) as f32 / 2.0;

#[derive(Clone, Debug)]
pub(crate) struct Harmonics {
    pub pace: Pace,
    pub regularity: f32,
    pub symmetry: f32,
    /// The length of the mean acceleration.
    pub gravity: f32,
    /// The vigour of the two central strides alone.
    pub central_vigour: f32,
    /// How far the mean moves from the first half of the window to the second.
    pub drift: f32,
    /// The mean size of the second difference.
    pub roughness: f32,
    /// Two level axes of arbitrary heading, then the vertical, in the sensor's own axes.
    frame: [Vector3<f32>; 3],
    pub acceleration: Spectra,
}

/// What one sensor measured over two strides.
#[derive(Clone, Debug)]
pub(crate) struct Spectra {
    /// Along the axes of the frame.
    pub motion: [Spectrum; 3],
    /// The same with peaks pressed down, so that one impact does not outweigh the rest.
    pub softened: [Spectrum; 3],
    /// When in the stride the sensor is jolted, vertically and level, relative to the mean jolt.
    /// The ringing after an impact differs between devices and legs; its timing does not.
    pub jolts: [Spectrum; 2],
}

/// A window under the taper that picks its two central strides.
struct Centred {
    period: f32,
    reach: f32,
    taper: Series,
    mean: Vector3<f32>,
    /// Less its mean.
    movement: [Series; 3],
    power: Series,
    vigour: f32,
}

impl Harmonics {
    pub fn of(window: &Window) -> Option<Self> {
        describe(window, &Rhythm::of(window)?).filter(|found| found.gravity < MOST_GRAVITY)
    }

    pub fn has_gravity(&self) -> bool {
        has_gravity(self.gravity)
    }

    /// The same strides as the gyroscope saw them.
    ///
    /// A rate of turn mirrors the other way round. Its level part is taken a quarter turn on, as the
    /// direction in which the sensor tips, which mirrors as an acceleration does. Only the vertical changes sign.
    pub fn rotation(&self, run: &Run, end: i64) -> Option<Spectra> {
        let [x, y, up] = self.frame;
        describe_rotation(&Window::of_gyro(run, end)?, self.pace, &[y, -x, up])
    }
}

/// Of the length of the mean acceleration.
pub(crate) fn has_gravity(mean: f32) -> bool {
    mean > LEAST_GRAVITY
}

impl Spectra {
    /// The vertical and the level amplitude of each harmonic, and their root sum of squares.
    pub fn amplitudes(&self) -> ([f32; HARMONICS], [f32; HARMONICS], f32) {
        let [x, y, z] = &self.motion;
        let vertical: [f32; HARMONICS] = std::array::from_fn(|k| z[k].norm_sqr());
        let level: [f32; HARMONICS] = std::array::from_fn(|k| x[k].norm_sqr() + y[k].norm_sqr());
        let total = vertical.iter().chain(&level).sum::<f32>().sqrt() + 1e-6;
        (vertical.map(f32::sqrt), level.map(f32::sqrt), total)
    }
}

vectorised! {
    fn describe(window: &Window, rhythm: &Rhythm) -> Option<Harmonics> {
        let centred = Centred::new(window, rhythm.pace);

        // Without gravity, the direction of the strongest peaks stands in for it.
        let mut up = centred.mean;
        if !has_gravity(centred.mean.norm()) {
            let weights = product(&centred.power, &centred.taper);
            for (up, axis) in up.iter_mut().zip(&centred.movement) {
                *up = dot(axis, &weights);
            }
        }
        let up = up.try_normalize(1e-9)?;
        let side = up.cross(&Vector3::ith(up.iamin(), 1.0)).normalize();
        let frame = [side, up.cross(&side), up];

        let (acceleration, roughness) = centred.spectra(&frame);
        Some(Harmonics {
            pace: rhythm.pace,
            regularity: rhythm.regularity,
            symmetry: rhythm.symmetry,
            gravity: centred.mean.norm(),
            central_vigour: centred.vigour,
            drift: centred.drift(),
            roughness,
            frame,
            acceleration,
        })
    }
}

vectorised! {
    fn describe_rotation(gyro: &Window, pace: Pace, frame: &[Vector3<f32>; 3]) -> Option<Spectra> {
        let centred = Centred::new(gyro, pace);
        if !TURN_VIGOURS.contains(&centred.vigour) {
            return None;
        }
        Some(centred.spectra(frame).0)
    }
}

impl Centred {
    #[inline(always)]
    fn new(window: &Window, pace: Pace) -> Self {
        let period = pace.period * RATE as f32;
        let reach = period.min(CENTRE);
        let taper = hann(reach);
        let mean =
            Vector3::new(dot(&window.0[0], &taper), dot(&window.0[1], &taper), dot(&window.0[2], &taper));
        let mut movement = window.0;
        let mut power = [Lanes::ZERO; GROUPS];
        for (axis, mean) in movement.iter_mut().zip(&mean) {
            for (lanes, power) in axis.iter_mut().zip(&mut power) {
                *lanes = *lanes - *mean;
                *power = power.plus_product(*lanes, *lanes);
            }
        }
        Self { period, reach, taper, mean, movement, power, vigour: dot(&power, &taper).sqrt() }
    }

    #[inline(always)]
    fn drift(&self) -> f32 {
        let mut weights = self.taper;
        for (group, weight) in weights.iter_mut().enumerate() {
            *weight = *weight * (tick_numbers(group) - CENTRE);
        }
        let [x, y, z] = &self.movement;
        Vector3::new(dot(x, &weights), dot(y, &weights), dot(z, &weights)).norm() / self.reach
    }

    /// With them, the roughness.
    #[inline(always)]
    fn spectra(&self, frame: &[Vector3<f32>; 3]) -> (Spectra, f32) {
        let mut channels = [[Lanes::ZERO; GROUPS]; 8];
        for (channel, direction) in channels.iter_mut().zip(frame) {
            for (group, along) in channel.iter_mut().enumerate() {
                *along = (self.movement[0][group] * direction.x)
                    .plus_scaled(self.movement[1][group], direction.y)
                    .plus_scaled(self.movement[2][group], direction.z);
            }
        }
        let bends = [bend(&channels[0]), bend(&channels[1]), bend(&channels[2])];
        for group in 0..GROUPS {
            let pressure = Lanes::splat(1.0) / (self.power[group].sqrt() + 0.3 * self.vigour).sqrt();
            for axis in 0..3 {
                channels[3 + axis][group] = channels[axis][group] * pressure;
            }
            channels[6][group] = bends[2][group].abs().sqrt();
            channels[7][group] = Lanes::power(bends[0][group], bends[1][group]).sqrt().sqrt();
        }
        let mut means = [0.0; 8];
        for index in 0..8 {
            means[index] = dot(&channels[index], &self.taper);
            let gain = if index < 6 { 1.0 } else { 1.0 / (means[index] + 1e-6) };
            for (lanes, taper) in channels[index].iter_mut().zip(&self.taper) {
                *lanes = (*lanes - means[index]) * *taper * gain;
            }
        }

        let [x, y, z, soft_x, soft_y, soft_z, vertical, level] =
            transform(&channels, self.period, self.reach);
        let spectra =
            Spectra { motion: [x, y, z], softened: [soft_x, soft_y, soft_z], jolts: [vertical, level] };
        (spectra, means[6].powi(2) + means[7].powi(2))
    }
}

/// A Hann taper that sums to one and reaches `reach` ticks either side of the centre.
#[inline(always)]
fn hann(reach: f32) -> Series {
    let mut taper = [Lanes::ZERO; GROUPS];
    let mut sum = Lanes::ZERO;
    let mut place = (tick_numbers(0) - CENTRE) * (PI / reach);
    for taper in &mut taper {
        let angle = place.abs();
        place = place + WIDTH as f32 * PI / reach;
        *taper = angle.if_above(Lanes::splat(PI), Lanes::ZERO, angle.cos_sin().0 + 1.0);
        sum = sum + *taper;
    }
    product(&taper, &[Lanes::splat(1.0 / sum.sum()); GROUPS])
}

#[inline(always)]
fn product(a: &Series, b: &Series) -> Series {
    let mut product = *a;
    for (a, b) in product.iter_mut().zip(b) {
        *a = *a * *b;
    }
    product
}

/// The second difference. Its two ends are wrong, and the taper is zero there.
#[inline(always)]
fn bend(series: &Series) -> Series {
    let mut padded = [0.0; FLAT + 2];
    padded[1..=FLAT].copy_from_slice(&flatten::<FLAT>(series));
    let mut bend = *series;
    for (group, bend) in bend.iter_mut().enumerate() {
        let around = &padded[group * WIDTH..];
        *bend = (Lanes::load(around) + Lanes::load(&around[2..])).plus_scaled(*bend, -2.0);
    }
    bend
}

/// Fourier coefficients at the multiples of 1/`period`, with phases taken at the window's centre.
/// Each lane is one harmonic, and ticks are taken in pairs either side of the centre.
#[inline(always)]
fn transform(channels: &[Series; 8], period: f32, reach: f32) -> [Spectrum; 8] {
    let step = Lanes::from_fn(|lane| (lane + 1) as f32) * (TAU / period);
    let mut phase = (step * 0.5).cos_sin();
    let advance = Lanes::turn(phase, phase);
    let mut pairs = [[[Lanes::ZERO; 2]; HALF_GROUPS]; 8];
    for (channel, pairs) in channels.iter().zip(&mut pairs) {
        let mut flat = [0.0; FLAT + 2 * WIDTH];
        flat[WIDTH..][..FLAT].copy_from_slice(&flatten::<FLAT>(channel));
        let (before, after) = flat.split_at(WIDTH + WINDOW / 2);
        for (group, pair) in pairs.iter_mut().enumerate() {
            let before = Lanes::load(&before[before.len() - (group + 1) * WIDTH..]);
            let (before, after) =
                (Lanes::from_fn(|lane| before.0[WIDTH - 1 - lane]), Lanes::load(&after[group * WIDTH..]));
            *pair = [before + after, before - after];
        }
    }
    let mut sums = [(Lanes::ZERO, Lanes::ZERO); 8];
    for offset in 0..(reach as usize + 1).min(WINDOW / 2) {
        for (pairs, (real, imaginary)) in pairs.iter().zip(&mut sums) {
            let [even, odd] = &pairs[offset / WIDTH];
            *real = real.plus_scaled(phase.0, even.0[offset % WIDTH]);
            *imaginary = imaginary.plus_scaled(phase.1, odd.0[offset % WIDTH]);
        }
        phase = Lanes::turn(phase, advance);
    }
    sums.map(|(real, imaginary)| std::array::from_fn(|k| Complex32::new(real.0[k], imaginary.0[k])))
}
