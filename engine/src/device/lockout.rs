//! Slows down someone who tries again and again.
//!
//! Failures are counted until a success or an operator clears them. The fifth in a row locks for
//! 30 s, and each further one doubles that, up to an hour. The fiftieth locks until an operator
//! clears it. A success while locked changes nothing.

use crate::{Micros, SECOND};

const FIRST_LOCK: u32 = 5;
const LAST_LOCK: u32 = 50;
const SHORTEST: Micros = 30 * SECOND;
const LONGEST: Micros = 3600 * SECOND;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lockout {
    pub failures: u32,
    /// [`Lockout::FOR_GOOD`] where only an operator can clear it.
    pub until: Micros,
}

impl Lockout {
    pub const FOR_GOOD: Micros = Micros::MAX;

    pub fn is_locked(self, now: Micros) -> bool {
        now < self.until
    }

    #[must_use]
    pub fn after_failure(self, now: Micros) -> Self {
        let failures = self.failures.saturating_add(1);
        let until = match failures {
            ..FIRST_LOCK => self.until,
            LAST_LOCK.. => Self::FOR_GOOD,
            _ => now + (SHORTEST << (failures - FIRST_LOCK).min(10)).min(LONGEST),
        };
        Self { failures, until }
    }

    #[must_use]
    pub fn after_success(self, now: Micros) -> Self {
        if self.is_locked(now) { self } else { Self::default() }
    }
}
