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

const TICK_BYTES: usize = 6;

/// An unbroken stretch of one position's signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The tick that it begins with.
    pub first: i64,
    /// Three little-endian `i16` a tick, in hundredths of m/s².
    #[serde(with = "serde_bytes")]
    pub packed: Vec<u8>,
}

impl Run {
    /// The ticks covered, counted from the start of the recording.
    pub fn ticks(&self) -> Range<i64> {
        self.first..self.first + (self.packed.len() / TICK_BYTES) as i64
    }

    /// Acceleration in m/s² at each of `ticks` that the run covers.
    pub fn values(&self, ticks: Range<i64>) -> impl ExactSizeIterator<Item = [f32; 3]> + '_ {
        let scaled = |low, high| f32::from(i16::from_le_bytes([low, high])) * RESOLUTION;
        let (ticks, _) = self.packed[self.bytes(ticks)].as_chunks::<TICK_BYTES>();
        ticks.iter().map(move |&[a, b, c, d, e, f]| [scaled(a, b), scaled(c, d), scaled(e, f)])
    }

    /// Fills `stored` with x, y and z of each of `ticks`, in units of [`RESOLUTION`].
    pub(crate) fn copy_stored(&self, ticks: Range<i64>, stored: &mut [i16]) {
        for (value, bytes) in stored.iter_mut().zip(self.packed[self.bytes(ticks)].as_chunks().0) {
            *value = i16::from_le_bytes(*bytes);
        }
    }

    pub(crate) fn slice(&self, ticks: Range<i64>) -> Self {
        Self { first: ticks.start.max(self.first), packed: self.packed[self.bytes(ticks)].to_vec() }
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
            _ => runs.push(Self { first: tick, packed: vec![a, b, c, d, e, f] }),
        }
    }

    fn bytes(&self, ticks: Range<i64>) -> Range<usize> {
        let own = self.ticks();
        let offset = |tick: i64| (tick.clamp(own.start, own.end) - own.start) as usize * TICK_BYTES;
        offset(ticks.start)..offset(ticks.end.max(ticks.start))
    }
}
