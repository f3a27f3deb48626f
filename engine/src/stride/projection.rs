//! Turns raw traits to the directions, learned from the population, in which people differ most from
//! each other and least from themselves.

use serde::{Deserialize, Serialize};

use crate::lanes::{vectorised, whole_sum};

/// Traits left after projection.
pub(crate) const TRAITS: usize = 192;

/// Projected traits. One person's strides vary by about [`TRAIT_SPREAD`] in every direction.
pub(crate) type Traits = [i16; TRAITS];

pub(crate) const TRAIT_SPREAD: f32 = 4.0;

/// Whole numbers multiply several times as fast as floats. The limits keep every sum within 32 bits.
const STEPS_A_RAW_UNIT: f32 = 512.0;
const LARGEST_RAW: f32 = 16_000.0;
const LARGEST_TRAIT: f32 = 2000.0;

/// Raw traits are taken this many at a time.
const BLOCK: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Projection {
    mean: Vec<f32>,
    directions: Vec<Direction>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Direction {
    scale: f32,
    /// Padded to whole blocks.
    weights: Vec<i8>,
}

impl Projection {
    /// Each of `directions` has a weight for each raw trait.
    pub fn new(mean: Vec<f32>, directions: impl Iterator<Item = Vec<f32>>) -> Self {
        let direction = |exact: Vec<f32>| {
            let step = exact.iter().fold(1e-9, |most, weight| weight.abs().max(most)) / 127.0;
            let mut weights: Vec<_> = exact.iter().map(|weight| (weight / step).round() as i8).collect();
            weights.resize(exact.len().next_multiple_of(BLOCK), 0);
            Direction { scale: step * TRAIT_SPREAD / STEPS_A_RAW_UNIT, weights }
        };
        Self { mean, directions: directions.map(direction).collect() }
    }

    pub fn apply(&self, raw: &[f32]) -> Traits {
        project(self, raw)
    }
}

vectorised! {
    fn project(projection: &Projection, raw: &[f32]) -> Traits {
        let mut centred = vec![0; raw.len().next_multiple_of(BLOCK)];
        for ((centred, value), mean) in centred.iter_mut().zip(raw).zip(&projection.mean) {
            *centred = whole((value - mean) * STEPS_A_RAW_UNIT, LARGEST_RAW);
        }
        let mut traits = [0; TRAITS];
        for (projected, direction) in traits.iter_mut().zip(&projection.directions) {
            let mut sum = 0;
            for (weights, values) in direction.weights.as_chunks::<BLOCK>().0.iter().zip(centred.as_chunks::<BLOCK>().0) {
                sum += whole_sum(weights, values, |weight, value| (weight.into(), value));
            }
            *projected = whole(sum as f32 * direction.scale, LARGEST_TRAIT);
        }
        traits
    }
}

#[inline(always)]
fn whole(value: f32, limit: f32) -> i16 {
    value.clamp(-limit, limit).round_ties_even() as i16
}
