//! The most that a file may hold.

/// Over all positions: a week of one sensor at 100 Hz.
pub(crate) const MOST_SAMPLES: usize = 64_000_000;

pub(crate) const LONGEST_LINE: usize = 1 << 16;
