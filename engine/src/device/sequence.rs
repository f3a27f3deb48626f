//! Remembers which batches of a stream have been stored, so that a retry is not a replay.

use std::ops::Range;

use crate::Micros;

/// Streams that are remembered of one device.
pub(super) const MOST_STREAMS: usize = 16;

const MOST_HOLES: usize = 8;

/// A device's streams, the most recently used last.
#[derive(Clone, Debug, Default)]
pub struct SequenceLog(pub Vec<StreamLog>);

#[derive(Clone, Debug, Default)]
pub struct StreamLog {
    pub id: String,
    pub next: u64,
    /// When its newest sample was taken.
    pub end: Micros,
    /// Numbers below `next` that were skipped.
    pub holes: Vec<Range<u64>>,
    /// Bit n says whether batch `next - 1 - n` was usable.
    pub usable: u128,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("sequence number {0} was used for earlier samples; use a new stream id when counting restarts")]
pub struct SequenceReused(pub u64);

#[derive(Debug, PartialEq)]
pub(super) enum Arrival {
    InOrder,
    /// It was overtaken by a later batch.
    Late,
    Resent {
        usable: bool,
    },
}

impl SequenceLog {
    pub(super) fn arrival(&self, id: &str, sequence: u64, start: Micros) -> Result<Arrival, SequenceReused> {
        let Some(stream) = self.0.iter().find(|stream| stream.id == id && sequence < stream.next) else {
            return Ok(Arrival::InOrder);
        };
        if start > stream.end {
            Err(SequenceReused(sequence))
        } else if stream.holes.iter().any(|hole| hole.contains(&sequence)) {
            Ok(Arrival::Late)
        } else {
            Ok(Arrival::Resent { usable: stream.usable & stream.bit(sequence) != 0 })
        }
    }

    pub(super) fn record(&mut self, id: &str, sequence: u64, end: Micros, usable: bool) {
        let mut stream = match self.0.iter().position(|stream| stream.id == id) {
            Some(index) => self.0.remove(index),
            None => StreamLog { id: id.to_owned(), ..StreamLog::default() },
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

impl StreamLog {
    fn bit(&self, sequence: u64) -> u128 {
        1_u128.unbounded_shl((self.next - 1 - sequence).min(128) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BodyPart, SECOND, signal::Recording, simulate::Walker};

    fn second(number: u64) -> Recording {
        Walker::new(1, [BodyPart::Pocket]).rest(number as f64..number as f64 + 1.0)
    }

    #[test]
    fn a_batch_is_new_late_resent_or_a_reused_number() {
        let mut log = SequenceLog::default();
        for (sequence, usable) in [(0, false), (1, true), (4, false)] {
            log.record("s", sequence, second(sequence).end(), usable);
        }
        let arrival = |stream, sequence| log.arrival(stream, sequence, second(sequence).start());
        assert_eq!(arrival("s", 0), Ok(Arrival::Resent { usable: false }));
        assert_eq!(arrival("s", 1), Ok(Arrival::Resent { usable: true }));
        assert_eq!(arrival("s", 3), Ok(Arrival::Late));
        assert_eq!(arrival("s", 5), Ok(Arrival::InOrder));
        assert_eq!(arrival("other", 0), Ok(Arrival::InOrder));
        assert_eq!(log.arrival("s", 0, second(9).start()), Err(SequenceReused(0)));
    }

    #[test]
    fn many_holes_are_merged_but_none_is_lost() {
        let mut log = SequenceLog::default();
        (0..40).for_each(|half| log.record("s", 2 * half, 100 * SECOND, false));
        assert_eq!(log.0[0].holes.len(), MOST_HOLES);
        assert!((0..39).all(|half| log.arrival("s", 2 * half + 1, 0) == Ok(Arrival::Late)));
    }
}
