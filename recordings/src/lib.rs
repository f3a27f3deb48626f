//! Reads accelerometer recordings as tools export them.
//!
//! There is one reader, which understands columns, units and time rather than particular tools.
//! Where a file is ambiguous, the error names the cause and the hint that settles it.

mod archive;
mod cells;
mod clock;
mod columns;
mod combine;
pub mod datasets;
mod error;
mod layout;
mod live;
mod manifest;
mod population;
mod rows;
pub mod sensor_logger;
mod source;
mod unit;

use std::{io::Read, path::Path};

pub use clock::TimeUnit;
pub use combine::combine;
pub use error::{Error, Problem};
pub use live::LiveReader;
pub use manifest::{Manifest, Row};
pub use population::read_population;
pub use stridegate_engine::signal::Unit;
use stridegate_engine::{Position, signal::Recording};

/// What the user says of a file. Each is needed only where the file does not say it.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub position: Option<Position>,
    pub unit: Option<Unit>,
    /// In Hz. The file's own times are then ignored.
    pub rate: Option<f64>,
    pub time_unit: Option<TimeUnit>,
    /// Names or numbers of the x, y and z columns, perhaps after that of the time.
    pub columns: Vec<String>,
}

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
}

/// Reads a text file, gzipped or not, or a zip of them.
pub fn read(path: &Path, hints: &Hints) -> Result<Reading, Error> {
    let read = || match source::open(path)? {
        source::Source::Zip(file) => archive::read(file, hints),
        source::Source::Text(_) if columns::names_other_sensor(path) => Err(Problem::OtherSensor),
        source::Source::Text(text) => read_text(text, hints),
    };
    read().map_err(|problem| problem.in_file(path))
}

/// Reads a table of samples.
pub fn read_text(text: impl Read, hints: &Hints) -> Result<Reading, Problem> {
    let (head, rest) = source::head(text)?;
    let mut layout = layout::Layout::of(&head, hints)?;
    let table = head[layout.start..].chain(rest);
    let samples = rows::read(&mut layout, table)?;
    layout.interpret(samples)
}
