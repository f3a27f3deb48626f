//! One reading of a sensor.

use serde::{Deserialize, Serialize};

use crate::{Micros, SECOND};

/// A longer step between samples is a gap, and nothing is interpolated across it.
pub const LONGEST_STEP: Micros = SECOND / 4;

/// Acceleration in m/s², or a rate of turn in rad/s, at an instant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub at: Micros,
    pub value: [f32; 3],
}
