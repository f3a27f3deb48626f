//! A stride's shape: its harmonics, evened out so that the weak ones count too.

use nalgebra::Matrix2;
use rustfft::num_complex::Complex32;

use super::harmonics::{HARMONICS, Spectra, Spectrum};

/// Two level axes, the vertical, and the two jolts.
pub(crate) const CHANNELS: usize = 5;

pub(crate) const SHAPE_VALUES: usize = 2 * CHANNELS * HARMONICS;

/// Each harmonic's number to the power 0.3.
const TILT: [f32; HARMONICS] = [1.0, 1.23, 1.39, 1.52, 1.62, 1.71, 1.79, 1.87, 1.93, 2.0];

/// Has length one, so the dot product of two shapes is their correlation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shape(pub [Spectrum; CHANNELS]);

impl Shape {
    pub fn of(acceleration: &Spectra) -> Self {
        // Vertical jolts mark the footfalls; level ones also depend on how loosely the sensor sits.
        Self::weighed(acceleration, [1.0, 1.0, 0.7, 0.3])
    }

    pub fn of_rotation(rotation: &Spectra) -> Self {
        Self::weighed(rotation, [1.0, 0.6, 0.3, 0.3])
    }

    /// `lengths` are those of the level axes together, the vertical, and each jolt.
    fn weighed(spectra: &Spectra, lengths: [f32; 4]) -> Self {
        let [mut x, mut y, mut z] = spectra.softened.map(|axis| std::array::from_fn(|k| axis[k] * TILT[k]));
        even_out_axes(&mut x, &mut y);
        for k in 0..HARMONICS {
            let level = (x[k].norm_sqr() + y[k].norm_sqr() + 1e-12).sqrt().sqrt().sqrt();
            x[k] /= level;
            y[k] /= level;
            z[k] /= (z[k].norm_sqr() + 1e-12).sqrt().sqrt();
        }
        let mut channels = [x, y, z, spectra.jolts[0], spectra.jolts[1]];
        for (part, length) in [0..2, 2..3, 3..4, 4..5].into_iter().zip(lengths) {
            scale_to(channels[part].as_flattened_mut(), length);
        }
        Self(channels).normalised()
    }

    pub fn normalised(mut self) -> Self {
        scale_to(self.0.as_flattened_mut(), 1.0);
        self
    }

    /// The real and the imaginary part of each harmonic, channel by channel.
    #[inline(always)]
    pub fn values(&self) -> [f32; SHAPE_VALUES] {
        let mut values = [0.0; SHAPE_VALUES];
        for (pair, number) in values.as_chunks_mut().0.iter_mut().zip(self.0.as_flattened()) {
            *pair = [number.re, number.im];
        }
        values
    }

    pub fn from_values(values: &[f32; SHAPE_VALUES]) -> Self {
        let mut shape = Self::default();
        for (number, [re, im]) in shape.0.as_flattened_mut().iter_mut().zip(values.as_chunks().0) {
            *number = Complex32::new(*re, *im);
        }
        shape.normalised()
    }
}

/// The covariance of the two level axes.
pub(super) fn level_covariance(x: &Spectrum, y: &Spectrum) -> Matrix2<f32> {
    let dot = |a: &Spectrum, b: &Spectrum| a.iter().zip(b).map(|(a, b)| (a * b.conj()).re).sum();
    let mixed = dot(x, y);
    Matrix2::new(dot(x, x), mixed, mixed, dot(y, y))
}

/// Halves, in decibels, the lead of the forward axis over the sideways one.
fn even_out_axes(x: &mut Spectrum, y: &mut Spectrum) {
    let covariance = level_covariance(x, y);
    let mut root = covariance / (covariance.trace() + 1e-12) + Matrix2::identity() * 0.02;
    for _ in 0..2 {
        // The square root of a 2×2 matrix, up to scale.
        root += Matrix2::identity() * root.determinant().sqrt();
    }
    for (x, y) in x.iter_mut().zip(y) {
        (*x, *y) = (*x * root.m22 - *y * root.m12, *y * root.m11 - *x * root.m12);
    }
}

fn scale_to(numbers: &mut [Complex32], length: f32) {
    let factor = length / (numbers.iter().map(Complex32::norm_sqr).sum::<f32>().sqrt() + 1e-12);
    numbers.iter_mut().for_each(|number| *number *= factor);
}
