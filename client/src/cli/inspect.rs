//! `inspect`: says what was understood of a file.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use serde_json::{Value, json};
use stridegate_engine::{
    BodyPart, Micros, SECOND,
    matching::{EnrolledStrides, GyroFault},
    population::Population,
    signal::{Signal, Take},
    stride::{Bout, bouts},
};
use stridegate_recordings::{Error, Gyro, Hints, Problem};

use crate::{
    files::Reading,
    output::{self, Output},
};

/// Say what is understood of a recording, and how much of it is usable; needs no server
#[derive(Args)]
#[command(after_help = "Example:\n  stridegate inspect walk.csv --position pocket --plot walk.svg")]
pub struct Inspect {
    file: PathBuf,

    /// Draw the signal, with usable stretches and strides marked; to plot.svg if no name is given
    #[arg(long, value_name = "FILE.svg", num_args = 0..=1, default_missing_value = "plot.svg", value_parser = svg)]
    plot: Option<PathBuf>,

    #[command(flatten)]
    reading: Reading,
}

impl Inspect {
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let (hints, bar) = (self.reading.hints(0), output::progress(None).with_message("reading"));
        let reading = match stridegate_recordings::read(&self.file, &hints) {
            Err(Error { problem: Problem::NoPosition | Problem::UnknownPosition(_), .. })
                if hints.position.is_none() =>
            {
                let reading = stridegate_recordings::read(
                    &self.file,
                    &Hints { position: Some(BodyPart::Pocket.into()), ..hints },
                )?;
                bar.suspend(|| {
                    out.note(
                        "The file names no position, so pocket is assumed. Other commands need --position.",
                    )
                });
                reading
            }
            reading => reading?,
        };
        let (recording, population) = (&reading.recording, Population::shipped());
        let take = Take::from(recording);
        let found = take.positions().map(|(position, runs)| bouts(runs, position.part(), &population));
        let tracks: Vec<_> = recording.tracks().iter().zip(found).collect();
        let has_gyro = recording.tracks().iter().any(|track| !track.gyro().is_empty());
        let coverage = if has_gyro {
            EnrolledStrides::new(&Signal { takes: vec![take] }, &population).coverage()
        } else {
            Vec::new()
        };
        drop(bar);

        let seconds = |micros: Micros| (micros as f64 / SECOND as f64 * 100.0).round() / 100.0;
        let usable = |bouts: &[Bout]| seconds(bouts.iter().map(|bout| bout.span.end - bout.span.start).sum());
        let describe = |((track, bouts), sensor): (
            &(&stridegate_engine::signal::Track, Vec<Bout>),
            &stridegate_recordings::Sensor,
        )| {
            let fault = coverage
                .iter()
                .find(|own| own.position == sensor.position)
                .and_then(|own| own.gyro_fault.map(GyroFault::advice));
            let gyro = match (&sensor.gyro, track.gyro_rate()) {
                (Gyro::Read { columns, unit }, Some(rate)) => {
                    json!({ "rate_hz": tenths(rate), "unit": unit.to_string(), "columns": columns.join(", "), "fault": fault })
                }
                (Gyro::LeftOut(why), _) => json!({ "fault": why }),
                _ => Value::Null,
            };
            json!({
                "gyro": gyro,
                "position": sensor.position.to_string(),
                "seconds": seconds(track.end() - track.start()),
                "rate_hz": tenths(track.rate()),
                "unit": sensor.unit.to_string(),
                "gravity": sensor.gravity,
                "usable_seconds": usable(bouts),
                "strides": bouts.iter().map(|bout| bout.strides.len()).sum::<usize>(),
                "gaps": track.gaps(),
                "clipped_percent": tenths(100.0 * track.clipped_share()),
                "columns": sensor.columns.join(", "),
            })
        };
        let positions: Vec<_> = tracks.iter().zip(&reading.sensors).map(describe).collect();
        let fields = [
            "position",
            "seconds",
            "usable_seconds",
            "rate_hz",
            "unit",
            "gravity",
            "gaps",
            "clipped_percent",
            "columns",
        ];
        let table = output::listing(
            ["position", "seconds", "usable", "Hz", "unit", "gravity", "gaps", "clipped %", "columns"],
            &positions,
            |position| {
                fields.map(|field| {
                    position[field].as_str().map_or_else(|| position[field].to_string(), str::to_owned)
                })
            },
        );

        if let Some(file) = &self.plot {
            std::fs::write(file, stridegate_lab::plot::signal(&tracks, recording.start())?)
                .with_context(|| format!("cannot write {}", file.display()))?;
            out.note(format!("Drew {}.", file.display()));
        }
        out.result(
            json!({ "positions": positions, "time": reading.clock }),
            format!(
                "{table}\nTime: {}.{}",
                reading.clock,
                positions.iter().map(describe_gyro).collect::<String>()
            ),
        )
    }
}

fn tenths(value: f32) -> f64 {
    (f64::from(value) * 10.0).round() / 10.0
}

fn describe_gyro(sensor: &Value) -> String {
    let (position, gyro) = (sensor["position"].as_str().unwrap_or_default(), &sensor["gyro"]);
    let mut text = String::new();
    if let (Some(unit), Some(columns)) = (gyro["unit"].as_str(), gyro["columns"].as_str()) {
        text += &format!("\nGyroscope at {position}: {} Hz, {unit}, from {columns}.", gyro["rate_hz"]);
    }
    if let Some(fault) = gyro["fault"].as_str() {
        text += &format!("\nThe gyroscope at {position} would be left out: {fault}.");
    }
    text
}

/// The ending guards against a recording being taken for the plot's name, and overwritten.
fn svg(name: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(name))
        .filter(|_| Path::new(name).extension() == Some("svg".as_ref()))
        .ok_or("the plot's name must end in .svg")
}
