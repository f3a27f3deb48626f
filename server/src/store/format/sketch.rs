//! Remembered movement: a device's newest, a page of a subject's, or what left their enrollment.

use serde::{Deserialize, Serialize};
use stridegate_engine::trust::{Sketch, Strand};

use super::{
    basics::PositionV1,
    stored::{Stored, read, write},
};
use crate::error::{Error, Result};

/// Sixteen bytes a second: the vertical and the level amplitude of each of eight harmonics.
#[derive(Serialize, Deserialize)]
struct StrandV1 {
    position: PositionV1,
    #[serde(with = "serde_bytes")]
    prints: Vec<u8>,
}

impl Stored for Sketch {
    const VERSION: u8 = 1;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let frozen =
            |strand: &Strand| StrandV1 { position: strand.position.into(), prints: strand.prints.clone() };
        write(&self.0.iter().map(frozen).collect::<Vec<_>>(), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        let strands: Vec<StrandV1> = match version {
            1 => read(bytes)?,
            _ => return Err(Error::Unreadable),
        };
        let live = |strand: StrandV1| Strand { position: strand.position.into(), prints: strand.prints };
        Ok(Self(strands.into_iter().map(live).collect()))
    }
}
