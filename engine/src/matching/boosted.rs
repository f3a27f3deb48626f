//! The method of "Improving Resilience of Behaviometric Based Continuous Authentication with
//! Multiple Accelerometers" (IFIP LNCS 10359): boosted trees on statistics of 128-tick windows.
//!
//! The statistics are taken along the sensor's own axes, as in the paper, so this method also
//! learns how the sensor sat.

use std::sync::{Arc, LazyLock};

use forust_ml::{GradientBooster, Matrix, errors::ForustError};
use rustfft::{Fft, FftPlanner, num_complex::Complex32};
use serde::{Deserialize, Serialize};

use crate::{
    signal::Run,
    tree::{Node, Tree},
};

/// Ticks in a window.
pub const SPAN: usize = 128;

/// Other people that the trees need to be trained against.
pub const FEWEST_OTHERS: usize = 2;

/// Windows of other people that one model is trained against, at most.
const NEGATIVES: usize = 600;

/// Put the trees' log odds on the scale that all methods share.
const EVEN_ODDS: f32 = 0.5;
const SCALE: f32 = 0.1;

/// Spectrum bins that are described: up to 16 Hz.
const BINS: usize = 40;

static FFT: LazyLock<Arc<dyn Fft<f32>>> = LazyLock::new(|| FftPlanner::new().plan_fft_forward(SPAN));

/// One subject's trees.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ensemble(Vec<Tree<f32>>);

impl Ensemble {
    /// Fits trees that tell rows of `own` from rows of `others`, the two weighing the same.
    pub fn fit(own: &[Vec<f32>], others: &[Vec<f32>]) -> Result<Self, ForustError> {
        let step = others.len().div_ceil(NEGATIVES).max(1);
        let rows: Vec<_> = own.iter().chain(others.iter().step_by(step)).collect();
        let width = rows.first().map_or(0, |row| row.len());
        let columns: Vec<f64> =
            (0..width).flat_map(|column| rows.iter().map(move |row| f64::from(row[column]))).collect();
        let is_own = |row: usize| row < own.len();
        let labels: Vec<f64> = (0..rows.len()).map(|row| f64::from(is_own(row))).collect();
        let class_size = |row| if is_own(row) { own.len() } else { rows.len() - own.len() };
        let weights: Vec<f64> =
            (0..rows.len()).map(|row| rows.len() as f64 / (2 * class_size(row)) as f64).collect();

        let mut booster = GradientBooster::default()
            .set_iterations(100)
            .set_learning_rate(0.1)
            .set_max_depth(3)
            .set_nbins(31)
            .set_colsample_bytree(0.1)
            .set_l2(0.01)
            .set_min_leaf_weight(0.001)
            .set_allow_missing_splits(false)
            .set_parallel(false);
        booster.fit(&Matrix::new(&columns, rows.len(), width), &labels, &weights, None)?;

        let trees = booster.trees.iter().map(|tree| {
            let nodes = tree.nodes.iter().map(|node| match node.is_leaf {
                true => Node::Leaf(node.weight_value),
                false => Node::Split {
                    feature: node.split_feature as u16,
                    threshold: node.split_value as f32,
                    below: node.left_child as u16,
                    above: node.right_child as u16,
                },
            });
            Tree(nodes.collect())
        });
        Ok(Self(trees.collect()))
    }

    /// How like the subject's `features` are, on the scale that all methods share.
    pub fn score(&self, features: &[f32]) -> f32 {
        let log_odds: f32 =
            self.0.iter().filter_map(|tree| tree.leaf(features)).map(|(_, weight)| weight).sum();
        SCALE * (log_odds - EVEN_ODDS)
    }
}

/// Time and frequency statistics of each axis and of the magnitude, over the window of `run` that
/// ends before tick `end`.
pub fn features(run: &Run, end: i64) -> Vec<f32> {
    let mut channels = [[0.0; SPAN]; 4];
    for (tick, [x, y, z]) in run.values(end - SPAN as i64..end).enumerate() {
        for (channel, value) in channels.iter_mut().zip([x, y, z, (x * x + y * y + z * z).sqrt()]) {
            channel[tick] = value;
        }
    }
    let mut features = Vec::with_capacity(4 * BINS + 4);
    for mut values in channels {
        let [mean, spread, ..] = push_moments(&mut features, &values);
        features.push(mean * mean + spread * spread);

        let mut spectrum = values.map(|value| Complex32::from(value - mean));
        FFT.process(&mut spectrum);
        let amplitudes: [f32; BINS] = std::array::from_fn(|bin| spectrum[bin + 1].norm_sqr().sqrt());
        push_moments(&mut features, &amplitudes);
        let strongest = (0..BINS).max_by(|a, b| amplitudes[*a].total_cmp(&amplitudes[*b]));
        features.push(strongest.unwrap_or(0) as f32);
        let (low, high) = amplitudes.split_at(16);
        features.extend(low);
        features.extend(high.chunks(4).map(|band| band.iter().sum::<f32>()));

        values.sort_unstable_by(f32::total_cmp);
        features.extend([0, 10, 25, 50, 75, 90, 100].map(|percent| values[percent * (SPAN - 1) / 100]));
    }
    features
}

/// Mean, standard deviation, mean absolute deviation, skewness and kurtosis.
fn push_moments(features: &mut Vec<f32>, values: &[f32]) -> [f32; 5] {
    let count = values.len() as f32;
    let mean = values.iter().sum::<f32>() / count;
    let sums = values
        .iter()
        .map(|value| value - mean)
        .fold([0.0; 4], |[a, b, c, d], gap| [a + gap.abs(), b + gap * gap, c + gap.powi(3), d + gap.powi(4)]);
    let [deviation, variance, third, fourth] = sums.map(|sum| sum / count);
    let spread = variance.sqrt() + 1e-6;
    let moments = [mean, spread, deviation, third / spread.powi(3), fourth / spread.powi(4)];
    features.extend(moments);
    moments
}
