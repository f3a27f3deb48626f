//! Forgives the small changes that one person's stride goes through from day to day.
//!
//! Each is a direction in which the probe's shape may move at a price: uneven stretching in time
//! (another pace), a tilt (another posture), and more or less of the high harmonics or of the
//! vertical (other shoes, another floor). The distance that remains is a damped least-squares fit.

use super::align::Aligned;
use crate::{
    lanes::{Lanes, WIDTH, dot, vectorised},
    stride::{CHANNELS, HARMONICS, Shape},
};

/// Stretching comes in up to this many waves a stride.
const WARPS: usize = 3;
const CHANGES: usize = 2 * WARPS + 7;

/// The squared distance that one usual change costs.
const PRICE: f32 = 0.0025;

/// The real and the imaginary parts of each channel, with one harmonic to a lane.
type Change = [[Lanes; 2]; CHANNELS];

vectorised! {
    /// The squared distance from `probe` to each of `aligned`, after the changes that help.
    pub(super) fn distances(probe: &Shape, aligned: &Aligned) -> Lanes {
        let changes = usual_changes(probe);
        let mut distance = Lanes::ZERO;
        let mut along = [Lanes::ZERO; CHANGES];
        for (channel, stored) in aligned.as_chunks::<{ 2 * HARMONICS }>().0.iter().enumerate() {
            for (k, own) in probe.0[channel].iter().enumerate() {
                let (real, imaginary) = (stored[2 * k] - own.re, stored[2 * k + 1] - own.im);
                distance = distance + Lanes::power(real, imaginary);
                for (along, change) in along.iter_mut().zip(&changes) {
                    *along = along.plus_scaled(real, change[channel][0].0[k]).plus_scaled(imaginary, change[channel][1].0[k]);
                }
            }
        }

        // Gaussian elimination on the changes' overlaps. Row i holds columns i and up.
        let mut overlaps = [Lanes::ZERO; CHANGES];
        for (row, overlaps) in overlaps.iter_mut().enumerate() {
            for column in row..CHANGES {
                overlaps.0[column] = dot(changes[row].as_flattened(), changes[column].as_flattened());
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
fn usual_changes(probe: &Shape) -> [Change; CHANGES] {
    let order = Lanes::from_fn(|lane| (lane + 1) as f32);
    let used = Lanes::from_fn(|lane| f32::from(lane < HARMONICS));
    let mut changes = [[[Lanes::ZERO; 2]; CHANNELS]; CHANGES];
    let [warps @ .., shift, size, sharpness, bounce, pitch, roll, heading] = &mut changes;
    for (channel, spectrum) in probe.0.iter().enumerate() {
        let real = Lanes::from_fn(|k| spectrum.get(k).map_or(0.0, |number| number.re));
        let imaginary = Lanes::from_fn(|k| spectrum.get(k).map_or(0.0, |number| number.im));
        let slope = [-imaginary * order, real * order];
        size[channel] = [real, imaginary];
        shift[channel] = scaled(slope, Lanes::splat(0.1));
        sharpness[channel] = scaled(size[channel], (order - 5.0) * 0.06);

        // A wave of stretching moves each harmonic's slope to its neighbours, some below zero.
        let (real, imaginary) = (with_negative(slope[0], 1.0), with_negative(slope[1], -1.0));
        for waves in 1..WARPS + 1 {
            let below = [Lanes::load(&real[WARPS - waves..]), Lanes::load(&imaginary[WARPS - waves..])];
            let above = [Lanes::load(&real[WARPS + waves..]), Lanes::load(&imaginary[WARPS + waves..])];
            let amount = used * (0.1 / waves as f32);
            warps[2 * waves - 2][channel] = scaled([below[0] + above[0], below[1] + above[1]], amount);
            warps[2 * waves - 1][channel] = scaled([below[1] - above[1], above[0] - below[0]], amount);
        }
    }
    for (axis, gain) in [-0.1, -0.1, 0.2].into_iter().enumerate() {
        bounce[axis] = scaled(size[axis], Lanes::splat(gain));
    }
    for (turn, a, b) in [(pitch, 0, 2), (roll, 1, 2), (heading, 0, 1)] {
        (turn[a], turn[b]) = (scaled(size[b], Lanes::splat(0.2)), scaled(size[a], Lanes::splat(-0.2)));
    }
    changes
}

#[inline(always)]
fn scaled([real, imaginary]: [Lanes; 2], factor: Lanes) -> [Lanes; 2] {
    [real * factor, imaginary * factor]
}

/// `harmonics` from index [`WARPS`] on, after their conjugates at zero and below.
#[inline(always)]
fn with_negative(harmonics: Lanes, sign: f32) -> [f32; WIDTH + 2 * WARPS] {
    let mut all = [0.0; WIDTH + 2 * WARPS];
    all[WARPS..][..WIDTH].copy_from_slice(&harmonics.0);
    for k in 0..WARPS - 1 {
        all[WARPS - 2 - k] = sign * harmonics.0[k];
    }
    all
}
