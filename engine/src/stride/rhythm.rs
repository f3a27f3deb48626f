//! Finds the stride period by autocorrelation.

use nalgebra::Matrix3;

use serde::{Deserialize, Serialize};

use super::window::{GROUPS, Series, WINDOW, Window, flatten, tick_numbers};
use crate::{
    lanes::{Lanes, WIDTH, dot, vectorised},
    signal::RATE,
};

/// Below this vigour, in m/s², the wearer is still.
const STILL: f32 = 0.5;

/// Below this correlation from one stride to the next there is no rhythm.
const LEAST_REGULARITY: f32 = 0.2;

/// Stride periods that are searched, in ticks: 0.56 s to 2.08 s.
const SHORTEST_RUNNING: f32 = 28.0;
const SHORTEST_WALKING: f32 = 37.0;
const LONGEST: usize = 88;
const LONGEST_STROLLING: usize = 104;

/// Gentler movement is no run, so a short period in it is a step and not a stride.
const RUNNING_VIGOUR: f32 = 5.0;

/// Harder movement is no stroll, so a long period in it is two strides.
const STROLLING_VIGOUR: f32 = 2.3;

/// A period is a multiple of the true one if a fraction of it correlates nearly as well.
const NEARLY: f32 = 0.85;

const FIRST_LAG: usize = 12;
const LAG_GROUPS: usize = (LONGEST_STROLLING + 2 - FIRST_LAG).div_ceil(WIDTH);
const LAGS: usize = LAG_GROUPS * WIDTH;
const PADDED: usize = GROUPS * WIDTH + FIRST_LAG + LAGS;

/// How fast and how hard someone moves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pace {
    /// Seconds a stride, which is two steps.
    pub period: f32,
    /// The root mean square of the movement, in m/s².
    pub vigour: f32,
}

pub(super) struct Rhythm {
    pub pace: Pace,
    /// The correlation of one stride with the next.
    pub regularity: f32,
    /// The correlation of one step with the next.
    pub symmetry: f32,
}

#[derive(Clone, Copy)]
struct Peak {
    lag: f32,
    height: f32,
}

impl Pace {
    /// Whether one walk may have both.
    pub(crate) fn is_near(self, other: Self) -> bool {
        self.period_gap(other) < 0.22 && self.vigour_gap(other) < 0.7
    }

    /// The logarithm of the longer period over the shorter.
    pub(crate) fn period_gap(self, other: Self) -> f32 {
        (self.period / other.period).ln().abs()
    }

    pub(crate) fn vigour_gap(self, other: Self) -> f32 {
        (self.vigour / other.vigour).ln().abs()
    }
}

impl Rhythm {
    pub fn of(window: &Window) -> Option<Self> {
        let (vigour, correlation) = autocorrelation(window)?;
        let shortest = if vigour > RUNNING_VIGOUR { SHORTEST_RUNNING } else { SHORTEST_WALKING };
        let longest = if vigour < STROLLING_VIGOUR { LONGEST_STROLLING } else { LONGEST };
        let highest = |lags: std::ops::Range<f32>| {
            (lags.start.max(shortest) as usize..(lags.end as usize).min(longest) + 1)
                .filter_map(|lag| peak_at(&correlation, lag))
                .max_by(|a, b| a.height.total_cmp(&b.height))
        };
        let mut stride = highest(0.0..longest as f32)?;
        for multiple in [3.0, 2.0] {
            let lag = stride.lag / multiple;
            let shorter = highest(lag - 2.0..lag + 3.0);
            stride = shorter.filter(|peak| peak.height > NEARLY * stride.height).unwrap_or(stride);
        }
        (stride.height > LEAST_REGULARITY).then(|| Self {
            pace: Pace { period: stride.lag / RATE as f32, vigour },
            regularity: stride.height.min(1.0),
            symmetry: correlation[(stride.lag / 2.0 + 0.5) as usize - FIRST_LAG],
        })
    }
}

/// The top of the parabola through a local maximum and its neighbours.
fn peak_at(correlation: &[f32; LAGS], lag: usize) -> Option<Peak> {
    let [before, top, after] = *correlation.get(lag - FIRST_LAG - 1..)?.first_chunk()?;
    (top >= before && top > after).then(|| {
        let offset = 0.5 * (before - after) / (before - 2.0 * top + after);
        Peak { lag: lag as f32 + offset, height: top - 0.25 * (before - after) * offset }
    })
}

vectorised! {
    /// The window's vigour and its normalised autocorrelation from [`FIRST_LAG`] on; none if still.
    fn autocorrelation(window: &Window) -> Option<(f32, [f32; LAGS])> {
        let mut axes = window.0;
        for axis in &mut axes {
            let mean = axis.iter().fold(Lanes::ZERO, |sum, lanes| sum + *lanes).sum() / WINDOW as f32;
            for (group, lanes) in axis.iter_mut().enumerate() {
                *lanes = inside(group, *lanes - mean);
            }
        }
        let mut covariance = Matrix3::zeros();
        for row in 0..3 {
            for column in 0..=row {
                covariance[(row, column)] = dot(&axes[row], &axes[column]) / WINDOW as f32;
            }
        }
        let vigour = covariance.trace().sqrt();
        if vigour < STILL {
            return None;
        }

        // Evening out the axes lets the weak side-to-side sway tell a stride from a step.
        let softened = covariance + Matrix3::identity() * 0.2 * covariance.trace();
        let whitening = softened.cholesky()?.l().try_inverse()?;
        let mut signals = [[0.0; PADDED]; 3];
        for (row, signal) in signals.iter_mut().enumerate() {
            let mut mixed = [Lanes::ZERO; GROUPS];
            for (column, axis) in axes.iter().enumerate() {
                for (mixed, lanes) in mixed.iter_mut().zip(axis) {
                    *mixed = mixed.plus_scaled(*lanes, whitening[(row, column)]);
                }
            }
            *signal = flatten(&smoothed(&mixed));
        }

        let products = if vigour < STROLLING_VIGOUR {
            lagged_products::<LAG_GROUPS>(&signals)
        } else {
            lagged_products::<{ (LONGEST + 2 - FIRST_LAG).div_ceil(WIDTH) }>(&signals)
        };
        let mut energy_before = [0.0; WINDOW + 1];
        for tick in 0..WINDOW {
            let [x, y, z] = [signals[0][tick], signals[1][tick], signals[2][tick]];
            energy_before[tick + 1] = energy_before[tick] + (x * x + y * y + z * z);
        }
        let mut correlation = [0.0; LAGS];
        for (group, sum) in products.iter().enumerate() {
            let lag = FIRST_LAG + group * WIDTH;
            let head = Lanes::from_fn(|lane| energy_before[WINDOW - lag - lane]);
            let tail = -Lanes::load(&energy_before[lag..]) + energy_before[WINDOW];
            let normalised = *sum * 2.0 / ((head * tail).abs().sqrt() + 1e-9);
            correlation[group * WIDTH..][..WIDTH].copy_from_slice(&normalised.0);
        }
        Some((vigour, correlation))
    }
}

/// Of the first `USED` groups of lags; the rest stay zero.
#[inline(always)]
fn lagged_products<const USED: usize>(signals: &[[f32; PADDED]; 3]) -> [Lanes; LAG_GROUPS] {
    let mut products = [Lanes::ZERO; LAG_GROUPS];
    for signal in signals {
        // The signal is smooth, so every other tick tells as much.
        for tick in (0..WINDOW - FIRST_LAG).step_by(2) {
            let later = &signal[tick + FIRST_LAG..][..LAGS];
            for (group, sum) in products[..USED].iter_mut().enumerate() {
                *sum = sum.plus_scaled(Lanes::load(&later[group * WIDTH..]), signal[tick]);
            }
        }
    }
    products
}

/// Damps heel strikes, which repeat less exactly than the swing between them.
#[inline(always)]
fn smoothed(series: &Series) -> Series {
    const TAPS: [f32; 9] = [0.08, 0.2, 0.4, 0.7, 1.0, 0.7, 0.4, 0.2, 0.08];
    let mut padded = [0.0; GROUPS * WIDTH + TAPS.len()];
    padded[TAPS.len() / 2..][..GROUPS * WIDTH].copy_from_slice(&flatten::<{ GROUPS * WIDTH }>(series));
    let mut smooth = [Lanes::ZERO; GROUPS];
    for (group, smooth) in smooth.iter_mut().enumerate() {
        for (offset, tap) in TAPS.iter().enumerate() {
            *smooth = smooth.plus_scaled(Lanes::load(&padded[group * WIDTH + offset..]), *tap);
        }
        *smooth = inside(group, *smooth);
    }
    smooth
}

/// Zeroes the lanes past the window's end.
#[inline(always)]
fn inside(group: usize, lanes: Lanes) -> Lanes {
    Lanes::splat(WINDOW as f32).if_above(tick_numbers(group), lanes, Lanes::ZERO)
}
