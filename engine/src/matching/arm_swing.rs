//! The method of Gafurov and Snekkenes, "Arm Swing as a Weak Biometric for Unobtrusive User
//! Authentication" (2008).

use std::{
    f32::consts::TAU,
    sync::{Arc, LazyLock},
};

use rustfft::{Fft, FftPlanner, num_complex::Complex32};
use serde::{Deserialize, Serialize};

use crate::signal::{RATE, Run};

/// Ticks in a spectrum: the paper's ten seconds, or what there is of them.
pub(super) const SPAN: usize = 512;

const BANDS: usize = 6;

/// Put distances, in m/s², on the scale that all methods share.
const EVEN_ODDS: f32 = 0.28;
const SCALE: f32 = 0.3;

static FFT: LazyLock<Arc<dyn Fft<f32>>> = LazyLock::new(|| FftPlanner::new().plan_fft_forward(SPAN));

/// The largest amplitude of the signal's magnitude in (i − ½, i + ½] Hz, for i from 1.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Peaks([f32; BANDS]);

impl Peaks {
    /// The peaks of the ten seconds of `run` before tick `end`.
    pub fn of(run: &Run, end: i64) -> Self {
        let length = |[x, y, z]: [f32; 3]| (x * x + y * y + z * z).sqrt();
        let magnitudes: Vec<f32> = run.values(end - SPAN as i64..end).map(length).collect();
        let count = magnitudes.len() as f32;
        let mean = magnitudes.iter().sum::<f32>() / count;
        let (advance, mut angle) = (Complex32::cis(TAU / (count - 1.0)), Complex32::ONE);
        let mut spectrum = [Complex32::ZERO; SPAN];
        for (slot, magnitude) in spectrum.iter_mut().zip(magnitudes) {
            let hamming = 0.54 - 0.46 * angle.re;
            slot.re = (magnitude - mean) * hamming / count;
            angle *= advance;
        }
        FFT.process(&mut spectrum);
        let bin_after = |band: usize| (2 * band + 1) * SPAN / (2 * RATE) + 1;
        Self(std::array::from_fn(|band| {
            let bins = &spectrum[bin_after(band)..bin_after(band + 1)];
            bins.iter().map(Complex32::norm_sqr).fold(0.0, f32::max).sqrt()
        }))
    }

    pub fn mean(all: &[Self]) -> Self {
        let mean = |band: usize| all.iter().map(|peaks| peaks.0[band]).sum::<f32>() / all.len() as f32;
        Self(std::array::from_fn(mean))
    }

    /// Scores the signal before tick `end` by its Euclidean distance over the first `features` bands.
    /// Less than the full span blurs the peaks, and weighs less.
    pub fn score(&self, run: &Run, end: i64, features: u8) -> (f32, f32) {
        let pairs = Self::of(run, end).0.into_iter().zip(self.0).take(features.into());
        let spread = (pairs.map(|(own, enrolled)| (own - enrolled).powi(2)).sum::<f32>()
            * (BANDS as f32 / f32::from(features)))
        .sqrt();
        let span = (end - run.ticks().start).min(SPAN as i64) as f32 / SPAN as f32;
        (SCALE * (EVEN_ODDS / (spread + 0.02)).ln(), span.powi(4))
    }
}
