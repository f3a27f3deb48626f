//! Up to sixteen stride patterns side by side, one to a lane, so that a probe meets all at once.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::{
    lanes::{Lanes, WIDTH, vectorised},
    stride::{Harmonics, Projection, SHAPE_VALUES, Shape, TRAITS, Traits, raw_traits},
};

/// Stored units in one unit of a shape, and of a trait.
pub(super) const SHAPE_SCALE: f32 = 200.0;
const TRAIT_SCALE: f32 = 4.0;

/// All that the stride method compares.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub shape: Shape,
    /// In stored units.
    pub traits: Traits,
}

/// One pattern in a byte for each value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PackedPattern(#[serde(with = "serde_bytes")] Vec<u8>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PatternGroup {
    pub(super) shapes: Shapes,
    traits: Rows<TRAITS>,
}

pub(super) type Shapes = Rows<SHAPE_VALUES>;

/// `N` values of each of sixteen things.
#[derive(Clone, Debug)]
pub(super) struct Rows<const N: usize>(pub Box<[[i8; WIDTH]; N]>);

impl Pattern {
    pub fn of(stride: &Harmonics, projection: &Projection) -> Self {
        Self {
            shape: Shape::of(stride),
            traits: projection.apply(&raw_traits(stride)).map(|value| value * TRAIT_SCALE),
        }
    }
}

impl PackedPattern {
    pub fn of(pattern: &Pattern) -> Self {
        let shape = pattern.shape.values().map(|value| value * SHAPE_SCALE);
        Self(shape.into_iter().chain(pattern.traits).map(|value| byte(value).cast_unsigned()).collect())
    }

    pub fn unpacked(&self) -> Pattern {
        let value = |index: usize| self.0.get(index).map_or(0.0, |byte| f32::from(byte.cast_signed()));
        Pattern {
            shape: Shape::from_values(&std::array::from_fn(value)),
            traits: std::array::from_fn(|index| value(SHAPE_VALUES + index)),
        }
    }
}

fn byte(value: f32) -> i8 {
    (value + 0.5f32.copysign(value)) as i8
}

impl PatternGroup {
    pub fn all(patterns: &[Pattern]) -> Vec<Self> {
        let group = |patterns: &[Pattern]| Self {
            shapes: Shapes::of(patterns.iter().map(|pattern| &pattern.shape)),
            traits: Rows::new(patterns.iter().map(|pattern| pattern.traits), 1.0),
        };
        patterns.chunks(WIDTH).map(group).collect()
    }

    /// The mean squared difference between `traits` and the nearest pattern's.
    pub fn trait_distance(&self, traits: &Traits) -> f32 {
        nearest(&self.traits.0, traits) / (TRAITS as f32 * TRAIT_SCALE.powi(2))
    }

    pub fn pattern(&self, lane: usize) -> Pattern {
        Pattern {
            shape: Shape::from_values(&self.shapes.0.map(|row| f32::from(row[lane]))),
            traits: self.traits.0.map(|row| f32::from(row[lane])),
        }
    }
}

vectorised! {
    fn nearest(rows: &[[i8; WIDTH]; TRAITS], traits: &Traits) -> f32 {
        // Several sums, so that no addition waits for the one before.
        let mut sums = [Lanes::ZERO; 4];
        for (rows, values) in rows.as_chunks::<4>().0.iter().zip(traits.as_chunks::<4>().0) {
            for index in 0..4 {
                let gap = Lanes::widen(&rows[index]) - values[index];
                sums[index] = sums[index].plus_product(gap, gap);
            }
        }
        ((sums[0] + sums[1]) + (sums[2] + sums[3])).least()
    }
}

impl Shapes {
    pub fn of<'a>(shapes: impl Iterator<Item = &'a Shape>) -> Self {
        Self::new(shapes.map(Shape::values), SHAPE_SCALE)
    }
}

impl<const N: usize> Rows<N> {
    pub fn empty() -> Self {
        Self(Box::new([[0; WIDTH]; N]))
    }

    pub fn copy_lane(&mut self, lane: usize, from: &Self, from_lane: usize) {
        for (row, source) in self.0.iter_mut().zip(from.0.iter()) {
            row[lane] = source[from_lane];
        }
    }

    /// Lanes that `columns` do not fill repeat the first, so that no reader needs a count.
    fn new(columns: impl Iterator<Item = [f32; N]>, scale: f32) -> Self {
        let mut rows = Self::empty();
        for (lane, column) in columns.enumerate() {
            for (row, value) in rows.0.iter_mut().zip(column) {
                let byte = byte(value * scale);
                if lane == 0 { *row = [byte; WIDTH] } else { row[lane] = byte }
            }
        }
        rows
    }
}

impl<const N: usize> Serialize for Rows<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = self.0.as_flattened().iter().map(|byte| byte.cast_unsigned()).collect();
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de, const N: usize> Deserialize<'de> for Rows<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        if bytes.len() != N * WIDTH {
            return Err(D::Error::invalid_length(bytes.len(), &"a whole group"));
        }
        let mut rows = Self::empty();
        for (value, byte) in rows.0.as_flattened_mut().iter_mut().zip(bytes) {
            *value = byte.cast_signed();
        }
        Ok(rows)
    }
}
