//! What the engine knows of people in general, which lets the first subject work alone.
//!
//! It holds fitted parameters, and typical strides that each average several people. It holds no
//! recording and no one person's template.

mod calibration;
mod discriminant;
mod fit;

use std::{
    hash::{DefaultHasher, Hasher},
    sync::{Arc, LazyLock},
};

pub use calibration::{Calibration, Scale};
pub use fit::{CannotFit, Example};
use serde::{Deserialize, Serialize};

use crate::{
    matching::{BySensor, Pattern, Typical},
    stride::{Carriage, Gate, Projection, Stride},
};

/// Begins a population model. Another layout needs another one.
const MAGIC: &[u8] = b"stridegate population 2\n";

static SHIPPED: LazyLock<Arc<Population>> = LazyLock::new(|| {
    let shipped = Population::from_bytes(include_bytes!("population.bin"));
    Arc::new(shipped.expect("the shipped population model is checked by every test"))
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Population {
    id: u32,
    pub(crate) gate: Gate,
    pub(crate) carriage: Carriage,
    projections: BySensor<Projection>,
    /// Once with the gyroscope and once without.
    pub(crate) crowd: Typical,
    pub(crate) calibration: Calibration,
}

impl Population {
    pub fn shipped() -> Arc<Self> {
        SHIPPED.clone()
    }

    /// Changes whenever the content does.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// None unless this release's `to_bytes` made them.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes.strip_prefix(MAGIC)?).ok()
    }

    pub fn to_bytes(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_extend(self, MAGIC.to_vec())
    }

    pub fn calibrated(self, calibration: Calibration) -> postcard::Result<Self> {
        let unnamed = Self { id: 0, calibration, ..self };
        let mut hasher = DefaultHasher::new();
        hasher.write(&unnamed.to_bytes()?);
        Ok(Self { id: hasher.finish() as u32, ..unnamed })
    }

    pub(crate) fn pattern(&self, stride: &Stride) -> Pattern {
        Pattern::of(
            &stride.harmonics,
            stride.rotation.as_ref().filter(|_| self.calibration.with_gyro.is_some()),
            &self.projections,
        )
    }
}
