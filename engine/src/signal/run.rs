//! The even signal, in the compact form in which it is also stored.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Recording, Resampler};
use crate::{Micros, Position, SECOND};

/// Ticks a second.
pub const RATE: usize = 50;

/// The length of one tick.
pub const TICK: Micros = SECOND / RATE as Micros;

/// m/s² in one stored unit.
pub(crate) const RESOLUTION: f32 = 0.01;

const TICK_BYTES: usize = 6;

/// A vouched take is kept until this much newer vouched movement has come.
const VOUCHED_TICKS: usize = 300 * RATE;

/// An unbroken stretch of one position's signal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The tick that it begins with.
    pub first: i64,
    /// Three little-endian `i16` a tick, in hundredths of m/s².
    #[serde(with = "serde_bytes")]
    pub packed: Vec<u8>,
}

/// A resampled recording: positions on one clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Take {
    pub origin: Origin,
    pub positions: Vec<(Position, Vec<Run>)>,
}

/// On whose word a take is the subject's, which limits what a model may learn from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// An operator's first enrollment. It sets what must be worn.
    #[default]
    Enrolled,
    /// An operator added it later.
    Added,
    /// It matched after a vouch.
    Vouched,
}

/// The takes that a model is made from, oldest first. It is kept so that a later engine can
/// retrain without calling anyone back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub takes: Vec<Take>,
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

impl Take {
    pub fn runs(&self, position: Position) -> Option<&[Run]> {
        self.positions().find(|(worn, _)| *worn == position).map(|(_, runs)| runs)
    }

    /// Of the position that has most.
    pub(crate) fn ticks(&self) -> usize {
        let length = |runs: &[Run]| runs.iter().map(|run| run.packed.len() / TICK_BYTES).sum();
        self.positions().map(|(_, runs)| length(runs)).max().unwrap_or(0)
    }

    pub fn positions(&self) -> impl Iterator<Item = (Position, &[Run])> {
        self.positions.iter().map(|(position, runs)| (*position, runs.as_slice()))
    }
}

impl Signal {
    /// Adds `takes`. Vouched ones push out older vouched ones, and nothing else.
    pub fn add(&mut self, takes: Vec<Take>, origin: Origin) {
        self.takes.extend(takes.into_iter().map(|take| Take { origin, ..take }));
        let mut newer_ticks = 0;
        for index in (0..self.takes.len()).rev() {
            if self.takes[index].origin == Origin::Vouched {
                let ticks = self.takes[index].ticks();
                if newer_ticks >= VOUCHED_TICKS {
                    self.takes.remove(index);
                }
                newer_ticks += ticks;
            }
        }
    }
}

impl From<&Recording> for Take {
    fn from(recording: &Recording) -> Self {
        let resampled = |track: &super::Track| {
            let mut runs = Vec::new();
            Resampler::default().push(recording.start(), track.samples(), &mut runs);
            (track.position(), runs)
        };
        Self { origin: Origin::default(), positions: recording.tracks().iter().map(resampled).collect() }
    }
}

impl<'a> FromIterator<&'a Recording> for Signal {
    fn from_iter<I: IntoIterator<Item = &'a Recording>>(recordings: I) -> Self {
        Self { takes: recordings.into_iter().map(Take::from).collect() }
    }
}
