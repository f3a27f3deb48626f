//! Bounds what is remembered of a subject, and forgets no faster than real time passes.
//!
//! Remembered movement is kept in pages. Each new page pushes out the oldest, but only once the time
//! has passed that it takes to walk a page. Pages that came faster are a backlog, and while that is
//! at its limit nothing more is remembered, and so nothing more is accepted.

use super::PRINT_BYTES;
use crate::{Micros, seconds};

pub const PAGE_BYTES: usize = 2048;

/// Pages that are kept of a subject who has no backlog.
const USUAL_PAGES: usize = 32;

const LARGEST_BACKLOG: f32 = 96.0;

/// Pages that are remembered ahead of real time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Backlog {
    pub pages: f32,
    pub at: Micros,
}

impl Backlog {
    /// What is left by `now`, for a subject who is enrolled at so many `positions`.
    #[must_use]
    pub fn at(self, now: Micros, positions: usize) -> Self {
        let walked_bytes = seconds((now - self.at).max(0)) * (positions * PRINT_BYTES) as f32;
        Self { pages: (self.pages - walked_bytes / PAGE_BYTES as f32).max(0.0), at: now }
    }

    #[must_use]
    pub fn plus(self, pages: usize) -> Self {
        Self { pages: self.pages + pages as f32, ..self }
    }

    /// The bytes that can still be remembered. Less than a page counts as none, as a walk that was
    /// let in second by second would never be checked for long enough.
    pub fn room(self) -> usize {
        let pages = (LARGEST_BACKLOG - self.pages).max(0.0) as usize;
        pages * PAGE_BYTES
    }

    /// The newest pages that must be kept, just after one was added.
    pub fn pages_to_keep(self) -> usize {
        USUAL_PAGES - 1 + (self.pages.round() as usize).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SECOND;

    /// The pages that are forgotten while 90 arrive at this interval, on top of a usual memory.
    fn forgotten(interval: Micros, positions: usize) -> usize {
        let backlog =
            (1..=90).fold(Backlog::default(), |backlog, page| backlog.at(page * interval, positions).plus(1));
        USUAL_PAGES + 90 - backlog.pages_to_keep()
    }

    #[test]
    fn pages_are_forgotten_as_fast_as_they_could_be_walked_and_no_faster() {
        assert_eq!(forgotten(128 * SECOND, 1), 90);
        assert_eq!(forgotten(64 * SECOND, 2), 90);
        assert_eq!(forgotten(16 * SECOND, 1), 12);
        assert_eq!(forgotten(0, 9), 1);
    }

    #[test]
    fn a_full_backlog_has_no_room_until_time_has_passed() {
        let full = Backlog::default().plus(96);
        assert_eq!((full.room(), full.at(-3600 * SECOND, 1).room()), (0, 0));
        assert_eq!(full.at(256 * SECOND, 1).room(), 2 * PAGE_BYTES);
    }
}
