//! The flags that settle how recordings are read.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use stridegate_engine::{Position, signal::Recording};
use stridegate_recordings::{Gyro, GyroUnit, Hints, TimeUnit, Unit, combine};

use crate::output::{self, Output};

#[derive(Args)]
#[command(next_help_heading = "Reading files (needed only where a file does not say; each overrides it)")]
pub struct Reading {
    /// Where the sensor was worn, for plain x,y,z columns: once for all files, or once for each.
    /// head, chest, back, waist, or [left_|right_] upper_arm, wrist, pocket, thigh, shin, ankle, foot
    #[arg(long = "position", value_name = "P", value_delimiter = ',')]
    positions: Vec<Position>,

    /// g, mg or m/s2
    #[arg(long)]
    unit: Option<Unit>,

    /// Samples a second; the file's own times are then ignored
    #[arg(long, value_name = "HZ", value_parser = rate)]
    rate: Option<f64>,

    /// s, ms, us or ns
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<TimeUnit>,

    /// The columns to read, by name or number
    #[arg(long, value_name = "[TIME,]X,Y,Z", value_delimiter = ',')]
    columns: Vec<String>,

    /// The gyroscope's own file, on the same clock: once for each file
    #[arg(long = "gyro", value_name = "FILE")]
    gyro_files: Vec<PathBuf>,

    /// rad/s or deg/s
    #[arg(long, value_name = "UNIT")]
    gyro_unit: Option<GyroUnit>,

    /// The gyroscope's columns, by name or number
    #[arg(long, value_name = "X,Y,Z", value_delimiter = ',')]
    gyro_columns: Vec<String>,

    /// Leave gyroscopes out
    #[arg(long, conflicts_with_all = ["gyro_files", "gyro_unit", "gyro_columns"])]
    no_gyro: bool,
}

impl Reading {
    /// The hints for the file at `index`.
    pub fn hints(&self, index: usize) -> Hints {
        let position = self.positions.get(index).or(self.positions.first()).copied();
        Hints {
            position,
            unit: self.unit,
            rate: self.rate,
            time_unit: self.time_unit,
            columns: self.columns.clone(),
            gyro_columns: self.gyro_columns.clone(),
            gyro_unit: self.gyro_unit,
            gyro_file: self.gyro_files.get(index).cloned(),
            ignores_gyro: self.no_gyro,
        }
    }

    /// Files of sensors that were worn together come out as one recording.
    pub fn recordings(&self, files: &[PathBuf], out: Output) -> anyhow::Result<Vec<Recording>> {
        let given = self.positions.len();
        ensure!(
            given <= 1 || given == files.len(),
            "{given} positions for {} files; give --position once, or once for each file",
            files.len()
        );
        ensure!(
            [0, files.len()].contains(&self.gyro_files.len()),
            "give --gyro once for each file, or not at all"
        );
        let bar = output::progress(None).with_message("reading");
        let readings = files
            .iter()
            .enumerate()
            .map(|(index, file)| stridegate_recordings::read(file, &self.hints(index)));
        let readings: Vec<_> = readings.collect::<Result<_, _>>()?;
        drop(bar);
        Ok(combined(readings, out))
    }
}

/// Also tells of each gyroscope that could not be read.
pub fn combined(readings: Vec<stridegate_recordings::Reading>, out: Output) -> Vec<Recording> {
    for sensor in readings.iter().flat_map(|reading| &reading.sensors) {
        if let Gyro::LeftOut(why) = &sensor.gyro {
            out.note(format!("A gyroscope is left out: {why}."));
        }
    }
    combine(readings)
}

pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|hz| stridegate_engine::signal::RATES.contains(&(*hz as f32)))
        .ok_or("use a rate from 12 to 500")
}
