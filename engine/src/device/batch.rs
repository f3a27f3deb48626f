//! What a gateway sends for a device, and what that is looked at with.

use super::Wear;
use crate::{
    Micros,
    matching::Matcher,
    population::Population,
    signal::Recording,
    trust::{Memory, Sketch},
};

/// Without samples it is a heartbeat.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub stream: String,
    pub sequence: u64,
    pub samples: Recording,
    pub wear: Wear,
    /// When the device last said that. Its samples count as saying it again.
    pub wear_at: Micros,
}

/// What movement is compared with.
pub struct Scoring<'a> {
    pub matcher: &'a Matcher,
    /// What is remembered of the subject, apart from this device's own sketch.
    pub remembered: &'a [&'a Sketch],
    /// The bytes that the device's sketch may grow to.
    pub room: usize,
}

/// How a batch is looked at.
pub enum Analysis<'a> {
    Score(Scoring<'a>),
    /// For a subject who has no model yet.
    OnlyFindGait(&'a Population),
}

/// What became of a batch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Receipt {
    /// It had been received before, and changed nothing.
    pub was_resent: bool,
    /// It held gait, whoever's. This alone may be told to the gateway.
    pub usable: bool,
    /// It held no replay, and left the device accepted.
    pub accepted: bool,
}

impl<'a> Scoring<'a> {
    /// With nothing remembered but the enrollment.
    pub fn alone(matcher: &'a Matcher) -> Self {
        Self { matcher, remembered: &[], room: usize::MAX }
    }

    pub(super) fn memory(&self, open: &'a mut Sketch) -> Memory<'a> {
        Memory { past: self.remembered, open, room: self.room }
    }
}

impl Batch {
    pub fn is_heartbeat(&self) -> bool {
        self.samples.tracks().is_empty()
    }

    pub fn start(&self) -> Micros {
        if self.is_heartbeat() { self.wear_at } else { self.samples.start() }
    }

    pub fn end(&self) -> Micros {
        self.samples.end().max(self.wear_at)
    }
}
