//! `simulate`: a recording for those who have no sensor at hand.

use std::fmt::Write;

use clap::Args;
use itertools::Itertools;
use stridegate_engine::{Position, SECOND, simulate::Walker};

use crate::{files, output::Output};

/// Print a simulated walk as CSV, to try things out; it says nothing of accuracy
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate simulate --person 1 > first.csv
  stridegate simulate --person 1 --from 100 > later.csv")]
pub struct Simulate {
    /// The same number is the same person
    #[arg(long, value_name = "N", default_value_t = 1)]
    person: u64,
    /// Where the sensors are worn
    #[arg(long = "position", value_name = "P", default_value = "pocket", value_delimiter = ',')]
    positions: Vec<Position>,
    /// Seconds into the person's endless walk. A stretch that the server has seen is a replay
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    from: u32,
    /// The length of the walk
    #[arg(long, value_name = "N", default_value_t = 30)]
    seconds: u32,
    /// Samples a second
    #[arg(long, default_value = "50", value_parser = files::rate)]
    hz: f64,
    /// How fast they walk: 0.85 is slow, 1.15 brisk and 1.5 a run
    #[arg(long, default_value = "1", value_parser = pace)]
    pace: f64,
    /// With gyroscopes, in rad/s
    #[arg(long)]
    gyro: bool,
}

impl Simulate {
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let positions = self.positions.into_iter().sorted().dedup().collect_vec();
        let axes = &["x", "y", "z", "gyro_x", "gyro_y", "gyro_z"][..if self.gyro { 6 } else { 3 }];
        let columns = positions
            .iter()
            .cartesian_product(axes)
            .map(|(position, axis)| format!("{position}_{axis}"))
            .join(",");
        out.bytes(format!("time,{columns}\n").as_bytes())?;
        let walker = Walker::new(self.person, positions).at_rate(self.hz).at_pace(self.pace);
        let walker = if self.gyro { walker.with_gyro() } else { walker };
        for second in (0..self.seconds).map(|second| f64::from(self.from) + f64::from(second)) {
            let (walk, mut rows) = (walker.walk(second..second + 1.0), String::new());
            for (index, sample) in walk.tracks().iter().take(1).flat_map(|track| track.samples()).enumerate()
            {
                let sensors = walk.tracks().iter().flat_map(|track| [track.samples(), track.gyro()]);
                let values = sensors.filter_map(|samples| samples.get(index)).flat_map(|sample| sample.value);
                writeln!(rows, "{:.4},{:.3}", sample.at as f64 / SECOND as f64, values.format(","))?;
            }
            out.bytes(rows.as_bytes())?;
        }
        Ok(())
    }
}

fn pace(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|pace| (0.6..=1.8).contains(pace)).ok_or("use a number from 0.6 to 1.8")
}
