//! Slows down someone who tries again and again.
//!
//! Failures are counted until a success or an operator clears them. The fifth in a row locks for
//! 30 s, and each further one doubles that, up to an hour. The fiftieth locks until an operator
//! clears it. A success while locked changes nothing.
//!
//! A gateway names its own devices, and could try under a new name each time. So the failures of
//! all its devices for one subject are also counted together. That count locks only the names that
//! have never matched, so that one lost device does not lock the owner's others.

use crate::{Micros, SECOND};

const FIRST_LOCK: u32 = 5;
const LAST_LOCK: u32 = 50;
const SHORTEST: Micros = 30 * SECOND;
const LONGEST: Micros = 3600 * SECOND;

/// One device's failures, and the locks that they have set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lockout {
    pub failures: u32,
    pub has_matched: bool,
    /// The end of the lock on this device.
    pub own_until: Micros,
    /// The end of the lock on its gateway's names that have never matched.
    pub gateway_until: Micros,
}

/// The same of a gateway's other devices for the subject, taken together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GatewayLockout {
    failures: u32,
    until: Micros,
}

impl Lockout {
    /// The end of a lock that only an operator can clear.
    pub const FOR_GOOD: Micros = Micros::MAX;

    /// When the device's lock ends, if it is locked.
    pub fn locked_until(self, others: GatewayLockout, now: Micros) -> Option<Micros> {
        let shared = if self.has_matched { 0 } else { self.gateway_until.max(others.until) };
        Some(self.own_until.max(shared)).filter(|until| now < *until)
    }

    pub(super) fn count_failure(&mut self, others: GatewayLockout, now: Micros) {
        self.failures = self.failures.saturating_add(1);
        self.own_until = end_of_lock(self.failures, now);
        self.gateway_until =
            end_of_lock(self.failures.saturating_add(others.failures), now).max(self.gateway_until);
    }

    pub(super) fn count_success(&mut self, others: GatewayLockout, now: Micros) {
        if self.locked_until(others, now).is_none() {
            self.failures = 0;
            self.own_until = 0;
            self.has_matched = true;
        }
    }

    /// A strong login with the device clears all but a lock for good.
    pub(super) fn count_login(&mut self) {
        let for_good = |until| if until == Self::FOR_GOOD { until } else { 0 };
        *self = Self {
            failures: 0,
            has_matched: true,
            own_until: for_good(self.own_until),
            gateway_until: for_good(self.gateway_until),
        };
    }

    #[must_use]
    pub fn cleared(self) -> Self {
        Self { has_matched: self.has_matched, ..Self::default() }
    }
}

impl FromIterator<Lockout> for GatewayLockout {
    fn from_iter<I: IntoIterator<Item = Lockout>>(devices: I) -> Self {
        devices.into_iter().fold(Self::default(), |all, device| Self {
            failures: all.failures.saturating_add(device.failures),
            until: all.until.max(device.gateway_until),
        })
    }
}

fn end_of_lock(failures: u32, now: Micros) -> Micros {
    match failures {
        ..FIRST_LOCK => 0,
        LAST_LOCK.. => Lockout::FOR_GOOD,
        _ => now + (SHORTEST << (failures - FIRST_LOCK).min(10)).min(LONGEST),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALONE: GatewayLockout = GatewayLockout { failures: 0, until: 0 };

    fn after(failures: u32, others: GatewayLockout) -> Lockout {
        let mut lockout = Lockout::default();
        (0..failures).for_each(|_| lockout.count_failure(others, 0));
        lockout
    }

    #[test]
    fn the_lock_doubles_from_the_fifth_failure_and_holds_from_the_fiftieth() {
        let seconds = |failures| after(failures, ALONE).locked_until(ALONE, 0).map(|until| until / SECOND);
        assert_eq!([4, 5, 6, 7, 49].map(seconds), [None, Some(30), Some(60), Some(120), Some(3600)]);
        assert_eq!(after(50, ALONE).own_until, Lockout::FOR_GOOD);
    }

    #[test]
    fn a_success_counts_only_once_the_lock_is_over() {
        let mut lockout = after(5, ALONE);
        lockout.count_success(ALONE, 29 * SECOND);
        assert_eq!(lockout, after(5, ALONE));
        lockout.count_success(ALONE, 30 * SECOND);
        assert!(lockout.failures == 0 && lockout.has_matched);
    }

    #[test]
    fn a_gateways_failures_lock_only_the_names_that_never_matched() {
        let earlier = [after(1, ALONE); 4];
        let fifth = after(1, earlier.into_iter().collect());
        let all = earlier.into_iter().chain([fifth]).collect();
        assert_eq!(Lockout::default().locked_until(all, 0), Some(30 * SECOND));
        assert_eq!(Lockout { has_matched: true, ..Lockout::default() }.locked_until(all, 0), None);
    }
}
