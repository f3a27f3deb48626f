//! What comes of reading a file.

use stridegate_engine::{
    Micros, Position,
    signal::{GyroUnit, Recording, Unit},
};

/// A recording, and what was understood of its file.
#[derive(Clone, Debug)]
pub struct Reading {
    pub recording: Recording,
    /// One for each track of the recording, in the same order.
    pub sensors: Vec<Sensor>,
    /// Where the times came from, in words.
    pub clock: String,
    /// Whether the times are a wall clock's, which other files can share.
    pub wall_clock: bool,
}

#[derive(Clone, Debug)]
pub struct Sensor {
    pub position: Position,
    pub columns: Vec<String>,
    pub unit: Unit,
    pub gravity: bool,
    pub gyro: Gyro,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gyro {
    Absent,
    Read {
        columns: Vec<String>,
        unit: GyroUnit,
    },
    /// With the reason.
    LeftOut(String),
}

/// What a row's `worn` cell said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WornRow {
    pub is_worn: bool,
    /// None if the row had no sample.
    pub at: Option<Micros>,
}
