//! Reads a file of any kind.

use std::path::Path;

use crate::{Error, Hints, Problem, Reading, archive, columns, gyro_table, read_text, source};

/// Reads a text file, gzipped or not, or a zip of them.
pub fn read(path: &Path, hints: &Hints) -> Result<Reading, Error> {
    let read = || match source::open(path)? {
        source::Source::Zip(file) => archive::read(file, hints),
        source::Source::Text(_) if columns::names_other_sensor(path) => Err(Problem::OtherSensor),
        source::Source::Text(text) => read_text(text, hints),
    };
    let mut reading = read().map_err(|problem| problem.in_file(path))?;
    if let Some(file) = hints.gyro_file.as_ref().filter(|_| !hints.ignores_gyro) {
        let mut add = || match source::open(file)? {
            source::Source::Text(text) => gyro_table::add(&mut reading, text, hints),
            source::Source::Zip(_) => Err(Problem::Binary),
        };
        add().map_err(|problem| problem.in_file(file))?;
    }
    Ok(reading)
}
