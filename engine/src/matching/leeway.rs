//! Forgives the small changes that one person's stride goes through from day to day.
//!
//! Each is a direction in which the probe's shape may move at a price: uneven stretching in time
//! (another pace), a tilt (another posture), and more or less of the high harmonics or of the
//! vertical (other shoes, another floor). The distance that remains is a damped least-squares fit.

use rustfft::num_complex::Complex32;

use super::align::Aligned;
use crate::{
    lanes::{Lanes, WIDTH, dot, vectorised},
    stride::{CHANNELS, HARMONICS, SHAPE_VALUES, Shape},
};

/// Stretching comes in this many waves a stride.
const WARPS: usize = 3;
const CHANGES: usize = 2 * WARPS + 7;

/// The squared distance that one usual change costs.
const PRICE: f32 = 0.0025;

const GROUPS: usize = SHAPE_VALUES.div_ceil(WIDTH);

vectorised! {
    /// The squared distance from `probe` to each of `aligned`, after the changes that help.
    pub(super) fn distances(probe: &Shape, aligned: &Aligned) -> Lanes {
        let mut changes = [[Lanes::ZERO; GROUPS]; CHANGES];
        for (change, shape) in changes.iter_mut().zip(&usual_changes(probe)) {
            let mut values = [0.0; GROUPS * WIDTH];
            values[..SHAPE_VALUES].copy_from_slice(&shape.values());
            for (group, lanes) in change.iter_mut().enumerate() {
                *lanes = Lanes::load(&values[group * WIDTH..]);
            }
        }

        let mut distance = Lanes::ZERO;
        let mut along = [Lanes::ZERO; CHANGES];
        for (index, (stored, value)) in aligned.iter().zip(probe.values()).enumerate() {
            let gap = *stored - value;
            distance = distance.plus_product(gap, gap);
            for (along, change) in along.iter_mut().zip(&changes) {
                *along = along.plus_scaled(gap, change[index / WIDTH].0[index % WIDTH]);
            }
        }

        // Gaussian elimination on the changes' overlaps. Row i holds columns i and up.
        let mut overlaps = [Lanes::ZERO; CHANGES];
        for (row, overlaps) in overlaps.iter_mut().enumerate() {
            for column in row..CHANGES {
                overlaps.0[column] = dot(&changes[row], &changes[column]);
            }
        }
        for pivot in 0..CHANGES {
            let (row, explained) = (overlaps[pivot], along[pivot]);
            let scale = -1.0 / (row.0[pivot] + PRICE);
            distance = distance.plus_scaled(explained * explained, scale);
            for later in pivot + 1..CHANGES {
                overlaps[later] = overlaps[later].plus_scaled(row, row.0[later] * scale);
                along[later] = along[later].plus_scaled(explained, row.0[later] * scale);
            }
        }
        distance.max(Lanes::ZERO)
    }
}

#[inline(always)]
fn usual_changes(probe: &Shape) -> [Shape; CHANGES] {
    let mut changes: [Shape; CHANGES] = Default::default();
    let [warps @ .., shift, size, sharpness, bounce, pitch, roll, heading] = &mut changes;
    for channel in 0..CHANNELS {
        // The slope in time, with the harmonics below zero and above the last that warps reach.
        let mut slope = [Complex32::ZERO; HARMONICS + 2 * WARPS];
        for (k, value) in probe.0[channel].iter().enumerate() {
            slope[WARPS + k] = Complex32::new(-value.im, value.re) * (k + 1) as f32;
        }
        for k in 0..WARPS - 1 {
            slope[WARPS - 2 - k] = slope[WARPS + k].conj();
        }
        for (k, value) in probe.0[channel].iter().enumerate() {
            shift.0[channel][k] = slope[WARPS + k] * 0.1;
            size.0[channel][k] = *value;
            sharpness.0[channel][k] = value * (0.06 * (k as f32 - 4.0));
            for waves in 1..=WARPS {
                let (below, above) = (slope[WARPS + k - waves], slope[WARPS + k + waves]);
                let (amount, gap) = (0.1 / waves as f32, below - above);
                warps[2 * waves - 2].0[channel][k] = (below + above) * amount;
                warps[2 * waves - 1].0[channel][k] = Complex32::new(gap.im, -gap.re) * amount;
            }
        }
    }
    for k in 0..HARMONICS {
        for (axis, gain) in [-0.1, -0.1, 0.2].into_iter().enumerate() {
            bounce.0[axis][k] = probe.0[axis][k] * gain;
        }
        for (turn, a, b) in [(&mut *pitch, 0, 2), (&mut *roll, 1, 2), (&mut *heading, 0, 1)] {
            turn.0[a][k] = probe.0[b][k] * 0.2;
            turn.0[b][k] = probe.0[a][k] * -0.2;
        }
    }
    changes
}
