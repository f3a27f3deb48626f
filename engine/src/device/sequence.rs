//! Remembers which batches of a stream have been stored, so that a retry is not a replay.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use stridegate_engine::{Micros, signal::Recording};

use crate::error::{Error, Result};

/// Streams that are remembered of one device.
pub(super) const MOST_STREAMS: usize = 16;

const MOST_HOLES: usize = 8;

/// A device's streams, the most recently used last.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger(Vec<Stream>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Stream {
    id: String,
    next: u64,
    /// When its newest sample was taken.
    end: Micros,
    /// Numbers below `next` that were skipped.
    holes: Vec<Range<u64>>,
    /// Bit n says whether batch `next - 1 - n` was usable.
    usable: u128,
}

#[derive(Debug, PartialEq)]
pub(super) enum Arrival {
    InOrder,
    /// It was overtaken by a later batch.
    Late,
    Resent {
        usable: bool,
    },
}

impl Ledger {
    pub fn arrival(&self, id: &str, sequence: u64, samples: &Recording) -> Result<Arrival> {
        let Some(stream) = self.0.iter().find(|stream| stream.id == id && sequence < stream.next) else {
            return Ok(Arrival::InOrder);
        };
        if samples.start() > stream.end {
            Err(Error::SequenceReused(sequence))
        } else if stream.holes.iter().any(|hole| hole.contains(&sequence)) {
            Ok(Arrival::Late)
        } else {
            Ok(Arrival::Resent { usable: stream.usable & stream.bit(sequence) != 0 })
        }
    }

    pub fn record(&mut self, id: &str, sequence: u64, end: Micros, usable: bool) {
        let mut stream = match self.0.iter().position(|stream| stream.id == id) {
            Some(index) => self.0.remove(index),
            None => Stream { id: id.to_owned(), ..Stream::default() },
        };
        if sequence >= stream.next {
            stream.holes.push(stream.next..sequence);
            stream.usable = stream.usable.unbounded_shl((sequence + 1 - stream.next).min(128) as u32);
            stream.next = sequence + 1;
        }
        let around =
            |hole: Range<u64>| [hole.start..hole.end.min(sequence), hole.start.max(sequence + 1)..hole.end];
        stream.holes = stream.holes.into_iter().flat_map(around).filter(|hole| !hole.is_empty()).collect();
        if stream.holes.len() > MOST_HOLES {
            // Scoring an old batch again is harmless, as no second counts twice. Dropping one is not.
            stream.holes[0].end = stream.holes.remove(1).end;
        }
        stream.usable |= if usable { stream.bit(sequence) } else { 0 };
        stream.end = stream.end.max(end);
        self.0.push(stream);
        self.0.drain(..self.0.len().saturating_sub(MOST_STREAMS));
    }
}

impl Stream {
    fn bit(&self, sequence: u64) -> u128 {
        1_u128.unbounded_shl((self.next - 1 - sequence).min(128) as u32)
    }
}
