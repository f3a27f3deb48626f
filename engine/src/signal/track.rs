//! Samples that have been checked. Nothing else reaches the rest of the engine.

use std::ops::{Range, RangeInclusive};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    order::put_in_order,
    sample::{LONGEST_STEP, Sample},
};
use crate::{Micros, Position, SECOND, seconds};

/// Sample rates that are supported, in Hz.
pub const RATES: RangeInclusive<f32> = 12.0..=500.0;

/// A rate worked out from timestamps may miss [`RATES`] by this factor: device clocks are loose.
const RATE_SLACK: f32 = 1.15;

/// About 200 g, beyond any sensor that is worn.
const LARGEST_VALUE: f32 = 2000.0;

/// Keeps all arithmetic on times far from overflow; about the year 4250.
const LATEST: Micros = 1 << 56;

/// One position's samples: at least one, all finite, in order of time, at a supported rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub(super) position: Position,
    pub(super) samples: Vec<Sample>,
    /// On the same axes and clock, at times of its own. Empty if there is no gyroscope.
    pub(super) gyro: Vec<Sample>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSamples {
    #[error("{0} has no samples")]
    Empty(Position),
    #[error("{0}: sample {1} is NaN or infinite")]
    NotFinite(Position, usize),
    #[error("{0}: sample {1} is beyond any sensor's range; check the unit")]
    TooLarge(Position, usize),
    #[error("{0}: the time of sample {1} is out of range; check its unit")]
    TimeOutOfRange(Position, usize),
    #[error(
        "{0}: a rate of {1:.1} Hz is outside 12-500 Hz; check the rate, and the unit and rounding of the times"
    )]
    Rate(Position, f32),
    #[error("{0} is given twice")]
    RepeatedPosition(Position),
    #[error("the gyroscope at {0}")]
    Gyro(Box<Self>),
    #[error("the gyroscope at {0} has no sample within a second of the accelerometer's; they need one clock")]
    GyroApart(Position),
}

impl Track {
    /// Checks `samples`, and mends rows out of order, repeated rows and a clock that jumps back.
    pub fn new(position: Position, mut samples: Vec<Sample>) -> Result<Self, BadSamples> {
        if samples.is_empty() {
            return Err(BadSamples::Empty(position));
        }
        for (index, sample) in samples.iter().enumerate() {
            if !sample.value.iter().all(|value| value.abs() <= LARGEST_VALUE) {
                return Err(match sample.value.iter().all(|value| value.is_finite()) {
                    true => BadSamples::TooLarge(position, index),
                    false => BadSamples::NotFinite(position, index),
                });
            }
            if !(-LATEST..LATEST).contains(&sample.at) {
                return Err(BadSamples::TimeOutOfRange(position, index));
            }
        }
        put_in_order(&mut samples);
        let track = Self::restored(position, samples, Vec::new());
        track.check_rate()?;
        Ok(track)
    }

    /// Adds rates of turn, which are checked and mended as the samples were. Those far from any are dropped.
    pub fn with_gyro(self, rates: Vec<Sample>) -> Result<Self, BadSamples> {
        if rates.is_empty() {
            return Ok(self);
        }
        let checked = Self::new(self.position, rates).map_err(|why| BadSamples::Gyro(Box::new(why)))?;
        let near = checked
            .slice(self.start() - SECOND..self.end() + SECOND)
            .ok_or(BadSamples::GyroApart(self.position))?;
        Ok(Self { gyro: near.samples, ..self })
    }

    /// From the samples of an earlier track, which need no second check.
    pub fn restored(position: Position, samples: Vec<Sample>, gyro: Vec<Sample>) -> Self {
        Self { position, samples, gyro }
    }

    pub fn gyro(&self) -> &[Sample] {
        &self.gyro
    }

    /// The gyroscope's samples a second, if there is one.
    pub fn gyro_rate(&self) -> Option<f32> {
        (!self.gyro.is_empty()).then(|| rate_of(self.gyro.iter()))
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn start(&self) -> Micros {
        self.samples.first().map_or(0, |sample| sample.at)
    }

    pub fn end(&self) -> Micros {
        self.samples.last().map_or(0, |sample| sample.at)
    }

    /// Samples a second, not counting gaps, nor rows in which a logger holds a slower sensor's
    /// last value.
    pub fn rate(&self) -> f32 {
        let rows = rate_of(self.samples.iter());
        let changes = rate_of(self.samples.iter().dedup_by(|a, b| a.value == b.value));
        if (*RATES.start() / RATE_SLACK..0.6 * rows).contains(&changes) { changes } else { rows }
    }

    pub fn gaps(&self) -> usize {
        let bursts = self.samples.iter().map(|sample| sample.at).dedup_with_count().tuple_windows();
        bursts.filter(|((_, before), (burst, at))| at - before > LONGEST_STEP * *burst as Micros).count()
    }

    /// The share of samples that sit at the limit of the sensor's range.
    pub fn clipped_share(&self) -> f32 {
        const SMALLEST_RANGE: f32 = 1.9 * crate::GRAVITY;
        let peak = |sample: &Sample| sample.value.iter().fold(0.0, |peak, v| v.abs().max(peak));
        let limit = self.samples.iter().map(peak).fold(0.0, f32::max);
        let clipped = self.samples.iter().filter(|sample| peak(sample) >= 0.999 * limit).count();
        if limit < SMALLEST_RANGE || clipped < 3 {
            return 0.0;
        }
        clipped as f32 / self.samples.len() as f32
    }

    /// The samples within `span`, if there are any.
    pub fn slice(&self, span: Range<Micros>) -> Option<Self> {
        let within = |samples: &[Sample]| {
            let index = |at| samples.partition_point(|sample| sample.at < at);
            samples.get(index(span.start)..index(span.end)).unwrap_or_default().to_vec()
        };
        let samples = within(&self.samples);
        (!samples.is_empty()).then(|| Self::restored(self.position, samples, within(&self.gyro)))
    }

    fn check_rate(&self) -> Result<(), BadSamples> {
        // A few samples, or one burst under one timestamp, say nothing about the rate.
        let count = self.samples.len();
        let overall = (count - 1) as f32 / seconds(self.end() - self.start());
        let too_fast = count > 500 && overall > RATES.end() * RATE_SLACK;
        let slow = |rate: f32| rate < RATES.start() / RATE_SLACK;
        let too_slow = count > 12 && slow(overall) && slow(rate_of(self.samples.iter()));
        if too_fast || too_slow { Err(BadSamples::Rate(self.position, overall)) } else { Ok(()) }
    }
}

/// Samples a second over the steps that are no gaps. Samples that share a timestamp are one burst.
fn rate_of<'a>(samples: impl Iterator<Item = &'a Sample>) -> f32 {
    let (mut count, mut time) = (0, 0);
    for ((_, before), (burst, at)) in samples.map(|s| s.at).dedup_with_count().tuple_windows() {
        if at - before <= LONGEST_STEP * burst as Micros {
            count += burst;
            time += at - before;
        }
    }
    if time == 0 { 0.0 } else { count as f32 / seconds(time) }
}
