//! Adds a gyroscope's samples to the accelerometer's. One that cannot be used is left out with the reason, and
//! never stands in the way of the accelerometer.

use stridegate_engine::signal::{GyroUnit, Sample, Track};

use crate::Gyro;

/// No gyroscope measures more than 2000 °/s, which is this many rad/s. A walk in °/s exceeds it at once.
const MOST_RADIANS: f32 = 35.0;

/// Samples beyond that which may be glitches.
const GLITCHES: usize = 5;

/// The columns of a gyroscope.
#[derive(Clone, Debug)]
pub(crate) struct GyroAxes {
    pub columns: [usize; 3],
    /// As the file or the user says, or as the values have shown.
    pub unit: Option<GyroUnit>,
    /// It is called `g`, which beside an acceleration without gravity may be that gravity.
    pub may_be_gravity: bool,
}

impl GyroAxes {
    /// `raw` is in the file's own unit, and `names` are those of its columns.
    pub fn add_to(&mut self, track: Track, mut raw: Vec<Sample>, names: &[String]) -> (Track, Gyro) {
        let beyond_radians =
            raw.iter().filter(|sample| sample.value.iter().any(|rate| rate.abs() > MOST_RADIANS));
        if self.unit.is_none() && beyond_radians.count() > GLITCHES {
            self.unit = Some(GyroUnit::DegreesPerSecond);
        }
        let unit = self.unit.unwrap_or(GyroUnit::RadiansPerSecond);
        for sample in &mut raw {
            sample.value = sample.value.map(|rate| rate * unit.in_radians_per_second());
        }
        let columns = self.columns.iter().map(|column| names[*column].clone()).collect();
        match track.clone().with_gyro(raw) {
            Ok(both) => (both, Gyro::Read { columns, unit }),
            Err(why) => (track, Gyro::LeftOut(why.to_string())),
        }
    }
}
