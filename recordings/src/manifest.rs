//! Small tables with named columns that list people and their files.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use crate::{Error, Hints, Problem, Reading, cells, source};

pub struct Manifest {
    path: PathBuf,
    names: Vec<String>,
    rows: Vec<(u64, Vec<String>)>,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    manifest: &'a Manifest,
    line: u64,
    cells: &'a [String],
}

impl Manifest {
    /// Reads a table that has the `required` columns, filled in every row.
    pub fn read(path: &Path, required: &[&'static str]) -> Result<Self, Error> {
        Self::parse(path, required).map_err(|problem| problem.in_file(path))
    }

    pub fn columns(&self) -> &[String] {
        &self.names
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|(line, cells)| Row { manifest: self, line: *line, cells })
    }

    fn parse(path: &Path, required: &[&'static str]) -> Result<Self, Problem> {
        let (mut text, mut rest) = source::head(std::fs::File::open(path)?)?;
        rest.read_to_end(&mut text)?;
        let mut missing = required[0];
        for delimiter in cells::DELIMITERS {
            let records = cells::reader(&text[..], delimiter).into_byte_records().map_while(Result::ok);
            let mut rows = records
                .map(|record| {
                    (record.position().map_or(0, csv::Position::line), cells::texts(&record, delimiter))
                })
                .filter(|(_, cells)| cells.iter().any(|cell| !cell.is_empty()));
            let has =
                |names: &[String], wanted: &str| names.iter().any(|name| name.eq_ignore_ascii_case(wanted));
            let Some((_, names)) = rows.find(|(_, names)| has(names, required[0])) else { continue };
            match required.iter().find(|wanted| !has(&names, wanted)) {
                Some(wanted) => missing = wanted,
                None => return Self { path: path.to_owned(), names, rows: rows.collect() }.filled(required),
            }
        }
        Err(Problem::MissingColumn(missing))
    }

    fn filled(self, required: &[&'static str]) -> Result<Self, Problem> {
        let empty = |row: Row| Some((row.line, *required.iter().find(|name| row.get(name).is_empty())?));
        if self.rows.is_empty() {
            return Err(Problem::NoRows);
        }
        let first_empty = self.rows().find_map(empty);
        first_empty.map_or(Ok(self), |(line, name)| Err(Problem::EmptyCell(line, name)))
    }
}

impl<'a> Row<'a> {
    /// Empty if the table has no such column.
    pub fn get(&self, column: &str) -> &'a str {
        let index = self.manifest.names.iter().position(|name| name.eq_ignore_ascii_case(column));
        index.and_then(|index| self.cells.get(index)).map_or("", String::as_str)
    }

    /// Reads the file that `column` names, relative to the manifest, at the row's `position` and with
    /// the file in its `gyro`, if it has those.
    pub fn read(&self, column: &str, hints: &Hints) -> Result<Reading, Error> {
        let path = self.manifest.path.with_file_name("").join(self.get(column));
        let position = match self.get("position") {
            "" => hints.position,
            name => Some(name.parse().map_err(|error| Problem::from(error).in_file(&self.manifest.path))?),
        };
        let gyro_file = Some(self.get("gyro"))
            .filter(|name| !name.is_empty())
            .map(|name| self.manifest.path.with_file_name("").join(name));
        crate::read(&path, &Hints { position, gyro_file, ..hints.clone() })
    }
}
