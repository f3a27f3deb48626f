//! Reads a file of any kind.

use std::path::Path;

use crate::{Error, Hints, Problem, Reading, archive, columns, read_text, source};

/// Reads a text file, gzipped or not, or a zip of them.
pub fn read(path: &Path, hints: &Hints) -> Result<Reading, Error> {
    let read = || match source::open(path)? {
        source::Source::Zip(file) => archive::read(file, hints),
        source::Source::Text(_) if columns::names_other_sensor(path) => Err(Problem::OtherSensor),
        source::Source::Text(text) => read_text(text, hints),
    };
    read().map_err(|problem| problem.in_file(path))
}
