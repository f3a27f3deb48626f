//! The even signal, in the compact form in which it is also stored.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Micros, SECOND};

/// Ticks a second.
pub const RATE: usize = 50;

/// The length of one tick.
pub const TICK: Micros = SECOND / RATE as Micros;

/// m/s² in one stored unit.
pub(crate) const RESOLUTION: f32 = 0.01;

/// rad/s in one stored unit.
pub(crate) const GYRO_RESOLUTION: f32 = 0.002;

const TICK_BYTES: usize = 6;

/// A tick for which the gyroscope has no value.
const NO_GYRO: [u8; TICK_BYTES] = [0, 0x80, 0, 0x80, 0, 0x80];

/// An unbroken stretch of one position's signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The tick that it begins with.
    pub first: i64,
    /// Three little-endian `i16` a tick, in hundredths of m/s².
    #[serde(with = "serde_bytes")]
    pub packed: Vec<u8>,
    /// The gyroscope's ticks likewise, in 0.002 rad/s, as far as it has any.
    #[serde(with = "serde_bytes")]
    pub gyro: Vec<u8>,
}

impl Run {
    /// The ticks covered, counted from the start of the recording.
    pub fn ticks(&self) -> Range<i64> {
        self.first..self.first + (self.packed.len() / TICK_BYTES) as i64
    }

    /// Acceleration in m/s² at each of `ticks` that the run covers.
    pub fn values(&self, ticks: Range<i64>) -> impl ExactSizeIterator<Item = [f32; 3]> + '_ {
        unpacked(self.packed_bytes(ticks), RESOLUTION)
    }

    /// The rate of turn in rad/s at each of `ticks`, if the gyroscope has them all.
    pub fn rates(&self, ticks: Range<i64>) -> Option<impl Iterator<Item = [f32; 3]> + '_> {
        Some(unpacked(self.gyro_bytes(ticks)?, GYRO_RESOLUTION))
    }

    /// Those of `ticks`, as they are packed.
    pub(crate) fn packed_bytes(&self, ticks: Range<i64>) -> &[u8] {
        &self.packed[self.bytes(ticks)]
    }

    /// None unless the gyroscope has every one of `ticks`.
    pub(crate) fn gyro_bytes(&self, ticks: Range<i64>) -> Option<&[u8]> {
        self.gyro.get(self.bytes(ticks)).filter(|bytes| !bytes.as_chunks().0.contains(&NO_GYRO))
    }

    pub(crate) fn slice(&self, ticks: Range<i64>) -> Self {
        let bytes = self.bytes(ticks.clone());
        let gyro = self.gyro.get(bytes.start..bytes.end.min(self.gyro.len())).unwrap_or_default();
        Self { first: ticks.start.max(self.first), packed: self.packed[bytes].to_vec(), gyro: gyro.to_vec() }
    }

    /// Takes the ticks that it shares with `gyro`, which is a run of rates of turn.
    pub(super) fn add_gyro(&mut self, gyro: &Self) {
        let place = self.bytes(gyro.ticks());
        if place.is_empty() {
            return;
        }
        while self.gyro.len() < place.start {
            self.gyro.extend(NO_GYRO);
        }
        self.gyro.truncate(place.start);
        self.gyro.extend(gyro.packed_bytes(self.ticks()));
    }

    pub(super) fn reserve(&mut self, ticks: usize) {
        self.packed.reserve((ticks + 4) * TICK_BYTES);
    }

    /// Adds a tick to the last of `runs`, or starts a run if the tick does not follow on.
    #[inline]
    pub(super) fn append(runs: &mut Vec<Self>, tick: i64, value: [f32; 3]) {
        let [[a, b], [c, d], [e, f]] =
            value.map(|v| ((v * (1.0 / RESOLUTION) + 0.5f32.copysign(v)) as i16).to_le_bytes());
        match runs.last_mut() {
            Some(run) if run.ticks().end == tick => run.packed.extend_from_slice(&[a, b, c, d, e, f]),
            _ => runs.push(Self { first: tick, packed: vec![a, b, c, d, e, f], gyro: Vec::new() }),
        }
    }

    fn bytes(&self, ticks: Range<i64>) -> Range<usize> {
        let own = self.ticks();
        let offset = |tick: i64| (tick.clamp(own.start, own.end) - own.start) as usize * TICK_BYTES;
        offset(ticks.start)..offset(ticks.end.max(ticks.start))
    }
}

fn unpacked(bytes: &[u8], resolution: f32) -> impl ExactSizeIterator<Item = [f32; 3]> + '_ {
    let scaled = move |low, high| f32::from(i16::from_le_bytes([low, high])) * resolution;
    bytes.as_chunks().0.iter().map(move |&[a, b, c, d, e, f]| [scaled(a, b), scaled(c, d), scaled(e, f)])
}
