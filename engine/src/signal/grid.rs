//! Puts a position's accelerometer and gyroscope on one grid, although each has its own timestamps.

use serde::{Deserialize, Serialize};

use super::{
    resample::Resampler,
    run::{GYRO_RESOLUTION, RATE, RESOLUTION, Run},
    sample::Sample,
    track::Track,
};
use crate::Micros;

/// Ticks by which one of the two sensors may be delivered later than the other.
const LONGEST_LAG: i64 = RATE as i64;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Grid {
    accelerometer: Resampler,
    gyroscope: Resampler,
    /// The gyroscope's last run, from where the accelerometer has come to.
    gyro_ahead: Vec<Run>,
}

impl Grid {
    /// Appends to `runs` the ticks, counted from `origin`, that `track` completes.
    pub fn push(&mut self, origin: Micros, track: &Track, runs: &mut Vec<Run>) {
        self.accelerometer.push(origin, track.samples(), runs);
        let in_stored_units = |sample: &Sample| Sample {
            value: sample.value.map(|rate| rate * (RESOLUTION / GYRO_RESOLUTION)),
            ..*sample
        };
        let rates: Vec<_> = track.gyro().iter().map(in_stored_units).collect();
        self.gyroscope.push(origin, &rates, &mut self.gyro_ahead);

        for gyro in &self.gyro_ahead {
            let first = runs.partition_point(|run| run.ticks().end <= gyro.first);
            for run in runs[first..].iter_mut().take_while(|run| run.first < gyro.ticks().end) {
                run.add_gyro(gyro);
            }
        }
        if let Some(last) = self.gyro_ahead.pop() {
            let end = last.ticks().end;
            let placed = runs.last().map_or(i64::MIN, |run| run.ticks().end);
            self.gyro_ahead = vec![last.slice(placed.clamp(end - LONGEST_LAG, end)..end)];
        }
    }

    /// Of the ticks before `end`, the end of those to which the gyroscope will add nothing more.
    pub fn complete_until(&self, end: i64) -> i64 {
        let gyro_end = self.gyro_ahead.last().map(|run| run.ticks().end);
        gyro_end.filter(|gyro_end| (end - LONGEST_LAG..end).contains(gyro_end)).unwrap_or(end)
    }

    /// The accelerometer's.
    pub fn last_value(&self) -> Option<[f32; 3]> {
        self.accelerometer.last_value()
    }
}
