//! What the engine knows of people in general, which lets the first subject work alone.
//!
//! It holds fitted parameters, and typical strides that each average several people. It holds no
//! recording and no one person's template.

mod fit;

use std::sync::{Arc, LazyLock};

pub use fit::{CannotFit, Example};
use serde::{Deserialize, Serialize};

use crate::{
    matching::PatternGroup,
    stride::{Gate, Projection},
};

static SHIPPED: LazyLock<Arc<Population>> = LazyLock::new(|| {
    let shipped = Population::from_bytes(include_bytes!("population.bin"));
    Arc::new(shipped.expect("the shipped population model is checked by every test"))
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Population {
    id: u32,
    pub(crate) gate: Gate,
    pub(crate) projection: Projection,
    pub(crate) groups: Vec<PatternGroup>,
}

impl Population {
    pub fn shipped() -> Arc<Self> {
        SHIPPED.clone()
    }

    /// Changes whenever the content does.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn from_bytes(bytes: &[u8]) -> postcard::Result<Self> {
        postcard::from_bytes(bytes)
    }

    pub fn to_bytes(&self) -> postcard::Result<Vec<u8>> {
        postcard::to_stdvec(self)
    }
}
