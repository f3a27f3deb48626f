//! Up to sixteen stride patterns side by side, one to a lane, so that a probe meets all at once.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use super::BySensor;
use crate::{
    lanes::{WIDTH, vectorised, whole_sum},
    stride::{
        Harmonics, Projection, SHAPE_VALUES, Shape, Spectra, TRAIT_SPREAD, TRAITS, Traits,
        add_rotation_traits, raw_traits,
    },
};

/// Stored units in one unit of a shape.
pub(super) const SHAPE_SCALE: f32 = 200.0;

/// All that the stride method compares.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    pub shapes: BySensor<Shape>,
    /// The gyroscope's take in the accelerometer's.
    pub traits: BySensor<Traits>,
}

/// One pattern in a byte for each value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PackedPattern(BySensor<serde_bytes::ByteBuf>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PatternGroup {
    pub(super) shapes: BySensor<Shapes>,
    /// One pattern's after another's.
    traits: BySensor<serde_bytes::ByteBuf>,
}

/// The values of sixteen shapes.
#[derive(Clone, Debug)]
pub(super) struct Shapes(pub Box<[[i8; WIDTH]; SHAPE_VALUES]>);

impl Pattern {
    pub fn of(stride: &Harmonics, rotation: Option<&Spectra>, projections: &BySensor<Projection>) -> Self {
        let mut raw = raw_traits(stride);
        let mut pattern = Self {
            shapes: BySensor { acceleration: Shape::of(&stride.acceleration), rotation: None },
            traits: BySensor { acceleration: projections.acceleration.apply(&raw), rotation: None },
        };
        if let (Some(rotation), Some(projection)) = (rotation, &projections.rotation) {
            add_rotation_traits(&mut raw, stride, rotation);
            pattern.shapes.rotation = Some(Shape::of_rotation(rotation));
            pattern.traits.rotation = Some(projection.apply(&raw));
        }
        pattern
    }

    pub fn has_gyro(&self) -> bool {
        self.shapes.rotation.is_some()
    }

    #[must_use]
    pub fn without_gyro(&self) -> Self {
        Self {
            shapes: BySensor { acceleration: self.shapes.acceleration.clone(), rotation: None },
            traits: BySensor { rotation: None, ..self.traits },
        }
    }
}

impl PackedPattern {
    pub fn of(pattern: &Pattern) -> Self {
        let pack = |(shape, traits): (&Shape, Traits)| {
            let shape = shape.values().map(|value| shape_byte(value).cast_unsigned());
            [&shape[..], &traits.map(trait_byte)].concat().into()
        };
        Self(pattern.shapes.each_ref().zip(pattern.traits).map(pack))
    }

    pub fn unpacked(&self) -> Pattern {
        let value = |bytes: &[u8], index: usize| bytes.get(index).map_or(0, |byte| byte.cast_signed());
        let packed = self.0.each_ref();
        Pattern {
            shapes: packed
                .map(|bytes| Shape::from_values(&std::array::from_fn(|index| value(bytes, index).into()))),
            traits: packed
                .map(|bytes| std::array::from_fn(|index| value(bytes, SHAPE_VALUES + index).into())),
        }
    }
}

fn shape_byte(value: f32) -> i8 {
    (value * SHAPE_SCALE + 0.5f32.copysign(value)) as i8
}

fn trait_byte(value: i16) -> u8 {
    value.clamp(-127, 127) as u8
}

impl PatternGroup {
    /// It has the gyroscope if all of `patterns` have.
    pub fn new(patterns: &[Pattern]) -> Self {
        let traits = BySensor::gather(patterns.iter().map(|pattern| pattern.traits));
        Self {
            shapes: BySensor::gather(patterns.iter().map(|pattern| pattern.shapes.each_ref()))
                .map(Shapes::of),
            traits: traits.map(|all| all.into_iter().flatten().map(trait_byte).collect::<Vec<_>>().into()),
        }
    }

    pub fn has_gyro(&self) -> bool {
        self.shapes.rotation.is_some()
    }

    /// The mean squared difference between the probe's traits and the nearest pattern's.
    pub fn trait_distance(&self, probe: &BySensor<Traits>) -> f32 {
        let (stored, traits) = self.traits.each_ref().zip(probe.each_ref()).fullest();
        nearest(stored.as_chunks().0, traits) as f32 / (TRAITS as f32 * TRAIT_SPREAD.powi(2))
    }

    /// The accelerometer's, of the most typical pattern.
    pub fn first_traits(&self) -> BySensor<Traits> {
        let acceleration = std::array::from_fn(|index| {
            self.traits.acceleration.get(index).map_or(0, |byte| byte.cast_signed().into())
        });
        BySensor { acceleration, rotation: None }
    }
}

vectorised! {
    fn nearest(patterns: &[[u8; TRAITS]], traits: &Traits) -> i32 {
        let mut least = i32::MAX;
        for stored in patterns {
            let gap_twice = |stored: u8, own: i16| (own - i16::from(stored.cast_signed()), own - i16::from(stored.cast_signed()));
            least = least.min(whole_sum(stored, traits, gap_twice));
        }
        least
    }
}

impl Shapes {
    pub fn empty() -> Self {
        Self(Box::new([[0; WIDTH]; SHAPE_VALUES]))
    }

    pub fn copy_lane(&mut self, lane: usize, from: &Self, from_lane: usize) {
        for (row, source) in self.0.iter_mut().zip(from.0.iter()) {
            row[lane] = source[from_lane];
        }
    }

    /// Lanes that `shapes` do not fill repeat the first, so that no reader needs a count.
    fn of(shapes: Vec<&Shape>) -> Self {
        let mut rows = Self::empty();
        for (lane, shape) in shapes.into_iter().enumerate() {
            for (row, value) in rows.0.iter_mut().zip(shape.values()) {
                if lane == 0 { *row = [shape_byte(value); WIDTH] } else { row[lane] = shape_byte(value) }
            }
        }
        rows
    }
}

impl Serialize for Shapes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes: Vec<u8> = self.0.as_flattened().iter().map(|byte| byte.cast_unsigned()).collect();
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Shapes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = <&[u8]>::deserialize(deserializer)?;
        if bytes.len() != SHAPE_VALUES * WIDTH {
            return Err(D::Error::invalid_length(bytes.len(), &"a whole group"));
        }
        let mut rows = Self::empty();
        for (value, byte) in rows.0.as_flattened_mut().iter_mut().zip(bytes) {
            *value = byte.cast_signed();
        }
        Ok(rows)
    }
}
