//! A small classifier: one hidden layer of rectified units, and a softmax.

use nalgebra::{DMatrix, DVector};
use rand::{RngExt, SeedableRng, distr::weighted::WeightedIndex};
use rand_pcg::Pcg64;
use serde::{Deserialize, Serialize};

const HIDDEN: usize = 32;

const STEPS: usize = 3000;
const EXAMPLES_A_STEP: usize = 128;
const LEARNING_RATE: f32 = 0.004;
const WEIGHT_DECAY: f32 = 0.1;

/// Inputs are cut off this many standard deviations from their mean, so that a strange one cannot decide alone.
const WIDEST: f32 = 3.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Network {
    mean: DVector<f32>,
    scale: DVector<f32>,
    hidden: Layer,
    output: Layer,
}

pub(crate) struct Labelled {
    pub inputs: Vec<f32>,
    pub class: usize,
    /// How often it is drawn, beside the others.
    pub weight: f32,
}

/// The last column holds the biases.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Layer(DMatrix<f32>);

/// The running means of a layer's gradient and of its square, for AdamW.
struct Moments(DMatrix<f32>, DMatrix<f32>);

impl Network {
    /// The probability of each class.
    pub fn classify(&self, inputs: &[f32]) -> DMatrix<f32> {
        let inputs = DMatrix::from_column_slice(inputs.len(), 1, self.standardised(inputs).as_slice());
        self.forward(&inputs).1
    }

    /// `noise`, in standard deviations, is added to every input, so that no one of them is relied on.
    /// None without examples.
    pub fn fit(examples: &[Labelled], classes: usize, noise: f32) -> Option<Self> {
        let draw = WeightedIndex::new(examples.iter().map(|example| example.weight)).ok()?;
        let mut random = Pcg64::seed_from_u64(1);
        let width = examples[0].inputs.len();
        let all =
            DMatrix::from_iterator(width, examples.len(), examples.iter().flat_map(|one| one.inputs.clone()));
        let mut network = Self {
            mean: all.column_mean(),
            scale: all.column_variance().map(|variance| 1.0 / (variance.max(0.0).sqrt() + 1e-3)),
            hidden: Layer::new(width, HIDDEN, &mut random),
            output: Layer::new(HIDDEN, classes, &mut random),
        };
        let mut moments = [Moments::of(&network.hidden), Moments::of(&network.output)];
        for step in 0..STEPS {
            let drawn: Vec<_> = (0..EXAMPLES_A_STEP).map(|_| &examples[random.sample(&draw)]).collect();
            let columns: Vec<_> = drawn.iter().map(|example| network.standardised(&example.inputs)).collect();
            let inputs = DMatrix::from_columns(&columns).map(|value| value + jitter(noise, &mut random));

            let (hidden, mut error) = network.forward(&inputs);
            for (column, example) in drawn.iter().enumerate() {
                error[(example.class, column)] -= 1.0;
            }
            let back = network.output.0.columns(0, HIDDEN).transpose() * &error;
            let hidden_error = back.zip_map(&hidden, |error, unit| if unit > 0.0 { error } else { 0.0 });
            let rate = LEARNING_RATE * (1.0 - step as f32 / STEPS as f32);
            network.hidden.descend(&inputs, &hidden_error, &mut moments[0], rate);
            network.output.descend(&hidden, &error, &mut moments[1], rate);
        }
        Some(network)
    }

    fn standardised(&self, inputs: &[f32]) -> DVector<f32> {
        let scaled = (DVector::from_column_slice(inputs) - &self.mean).component_mul(&self.scale);
        scaled.map(|value| value.clamp(-WIDEST, WIDEST))
    }

    /// The hidden units and the probabilities, for each column of `inputs`.
    fn forward(&self, inputs: &DMatrix<f32>) -> (DMatrix<f32>, DMatrix<f32>) {
        let hidden = self.hidden.apply(inputs).map(|value| value.max(0.0));
        let mut odds = self.output.apply(&hidden);
        for mut column in odds.column_iter_mut() {
            let highest = column.max();
            column.apply(|value| *value = (*value - highest).exp());
            column /= column.sum();
        }
        (hidden, odds)
    }
}

impl Layer {
    fn new(inputs: usize, outputs: usize, random: &mut Pcg64) -> Self {
        Self(DMatrix::from_fn(outputs, inputs + 1, |_, _| jitter((inputs as f32).powf(-0.5), random)))
    }

    fn apply(&self, inputs: &DMatrix<f32>) -> DMatrix<f32> {
        &self.0 * with_ones(inputs)
    }

    fn descend(&mut self, inputs: &DMatrix<f32>, error: &DMatrix<f32>, moments: &mut Moments, rate: f32) {
        let gradient = error * with_ones(inputs).transpose() / inputs.ncols() as f32;
        let Moments(mean, square) = moments;
        mean.zip_apply(&gradient, |mean, new| *mean += 0.1 * (new - *mean));
        square.zip_apply(&gradient, |square, new| *square += 0.01 * (new * new - *square));
        self.0.zip_zip_apply(mean, square, |weight, mean, square| {
            *weight -= rate * (mean / (square.sqrt() + 1e-6) + WEIGHT_DECAY * *weight);
        });
    }
}

impl Moments {
    fn of(layer: &Layer) -> Self {
        Self(&layer.0 * 0.0, &layer.0 * 0.0)
    }
}

fn with_ones(inputs: &DMatrix<f32>) -> DMatrix<f32> {
    inputs.clone().insert_row(inputs.nrows(), 1.0)
}

/// Even noise with this standard deviation.
fn jitter(deviation: f32, random: &mut Pcg64) -> f32 {
    deviation * 3f32.sqrt() * random.random_range(-1.0..1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_learns_what_no_straight_line_divides() {
        let corners = [([0.0, 0.0], 0), ([0.0, 1.0], 1), ([1.0, 0.0], 1), ([1.0, 1.0], 0)];
        let examples =
            corners.map(|(inputs, class)| Labelled { inputs: inputs.to_vec(), class, weight: 1.0 });
        let network = Network::fit(&examples, 2, 0.2).unwrap();
        for (inputs, class) in corners {
            assert!(network.classify(&inputs)[class] > 0.95);
        }
    }
}
