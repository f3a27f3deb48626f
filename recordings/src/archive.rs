//! Picks the accelerometer's and the gyroscope's tables out of a zip, as phyphox and Sensor Logger write them.

use std::io::{Read, Seek};

use stridegate_engine::signal::{Recording, Sample, Track};
use zip::ZipArchive;

use crate::{Gyro, Hints, Problem, Reading, gyro_table, read_text};

/// Tables that are tried, at most.
const MOST_TABLES: usize = 6;

pub(crate) fn read(file: impl Read + Seek, hints: &Hints) -> Result<Reading, Problem> {
    let mut archive = ZipArchive::new(file)?;
    let mut tables = Vec::new();
    for index in 0..archive.len() {
        let path = archive.by_index_raw(index)?.enclosed_name().unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if !name.starts_with('.') && [".csv", ".tsv", ".txt"].iter().any(|ending| name.ends_with(ending)) {
            tables.push((name, index));
        }
    }
    // The shortest name is that of the calibrated values.
    let gyro = tables
        .iter()
        .filter(|(name, _)| name.starts_with("gyroscope"))
        .min_by_key(|(name, _)| name.len())
        .cloned();
    let mut reading = read_acceleration(&mut archive, tables, hints)?;
    if let Some((name, index)) =
        gyro.filter(|_| !hints.ignores_gyro && reading.sensors[0].gyro == Gyro::Absent)
    {
        match gyro_table::add(&mut reading, archive.by_index(index)?, hints) {
            Ok(()) | Err(Problem::NoSamples) => {}
            Err(problem) => reading.sensors[0].gyro = Gyro::LeftOut(format!("{name:?}: {problem}")),
        }
    }
    Ok(reading)
}

/// Each of `tables` is a name in lower case, and its index in `archive`.
fn read_acceleration(
    archive: &mut ZipArchive<impl Read + Seek>,
    mut tables: Vec<(String, usize)>,
    hints: &Hints,
) -> Result<Reading, Problem> {
    let gravity = tables.iter().find(|(name, _)| name == "gravity.csv").map(|(_, index)| *index);
    if tables.len() > 1 {
        tables.retain(|(name, _)| name.contains("acc") || name.starts_with("raw data"));
    }
    // The phone's own sensor before a watch's or a headphone's, and calibrated values first.
    tables.sort_by_key(|(name, _)| (!name.starts_with("total"), !name.starts_with("acc"), name.len()));

    let mut outcome = Err(Problem::EmptyArchive);
    for (name, index) in tables.into_iter().take(MOST_TABLES) {
        let mut reading = read_text(archive.by_index(index)?, hints);
        if let (Ok(linear), Some(gravity), "accelerometer.csv") = (&mut reading, gravity, name.as_str()) {
            add_gravity(linear, &read_text(archive.by_index(gravity)?, hints)?)?;
        }
        if reading.as_ref().is_ok_and(|reading| reading.sensors[0].gravity) {
            return reading;
        }
        if matches!(outcome, Err(Problem::EmptyArchive)) || (outcome.is_err() && reading.is_ok()) {
            outcome = reading;
        }
    }
    outcome
}

fn add_gravity(linear: &mut Reading, gravity: &Reading) -> Result<(), Problem> {
    if let ([track], [pull], false) =
        (linear.recording.tracks(), gravity.recording.tracks(), linear.sensors[0].gravity)
    {
        let total =
            Track::new(track.position(), with_gravity(track, pull))?.with_gyro(track.gyro().to_vec())?;
        linear.recording = Recording::new(vec![total])?;
        linear.sensors[0].gravity = true;
    }
    Ok(())
}

/// Adds to each of `linear` the sample of `gravity` that is next in time, or else its last.
pub(crate) fn with_gravity(linear: &Track, gravity: &Track) -> Vec<Sample> {
    let gravity = gravity.samples();
    let total = |sample: &Sample| {
        let next = gravity.partition_point(|pull| pull.at < sample.at);
        let pull = gravity.get(next).or(gravity.last())?.value;
        Some(Sample { value: std::array::from_fn(|axis| sample.value[axis] + pull[axis]), ..*sample })
    };
    linear.samples().iter().filter_map(total).collect()
}
