//! What a token may take of one server. Each is a part of the whole, so that it leaves room for the rest.

use std::{num::NonZeroU32, sync::Arc};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::error::{Error, Result};

/// Samples that may wait to be scored. Every batch counts as at least [`SMALLEST_CHARGE`], so a full
/// queue is about half a second of work for two processors.
const SAMPLES_A_TOKEN: usize = 2_000_000;
const SAMPLES_IN_ALL: usize = 2 * SAMPLES_A_TOKEN;
const SMALLEST_CHARGE: usize = 2000;

/// Places, of which each is free again once its [`Place`] is dropped.
#[derive(Clone)]
pub struct Room(Arc<Semaphore>);

pub type Place = OwnedSemaphorePermit;

pub struct Allowance {
    rate: DefaultDirectRateLimiter,
    samples: Room,
    pub calls: Room,
    pub watches: Room,
    pub streams: Room,
    pub connections: Room,
    /// Of requests that are being read or worked on.
    pub bytes: Room,
}

/// The samples that wait for the engine, of all tokens.
#[derive(Clone)]
pub struct SampleRoom(Room);

impl Room {
    pub fn new(places: usize) -> Self {
        Self(Arc::new(Semaphore::new(places)))
    }

    /// Refuses at once if there are too few.
    pub fn take(&self, places: usize) -> Result<Place> {
        self.0.clone().try_acquire_many_owned(places as u32).map_err(|_| Error::Overloaded)
    }
}

impl Allowance {
    pub(super) fn new(calls_a_second: i32) -> Self {
        let rate = NonZeroU32::new(calls_a_second as u32).unwrap_or(NonZeroU32::MIN);
        Self {
            rate: RateLimiter::direct(Quota::per_second(rate)),
            samples: Room::new(SAMPLES_A_TOKEN),
            calls: Room::new(2048),
            watches: Room::new(64),
            streams: Room::new(20_000),
            connections: Room::new(8192),
            bytes: Room::new(48 << 20),
        }
    }

    /// Counts a call or a batch against the token's rate.
    pub fn spend(&self) -> Result<()> {
        self.rate.check().map_err(|wait| Error::RateLimited(wait.wait_time_from(self.rate.clock().now())))
    }
}

impl Default for SampleRoom {
    fn default() -> Self {
        Self(Room::new(SAMPLES_IN_ALL))
    }
}

impl SampleRoom {
    pub fn take(&self, allowance: &Allowance, samples: usize) -> Result<[Place; 2]> {
        let charge = samples.clamp(SMALLEST_CHARGE, SAMPLES_A_TOKEN);
        Ok([allowance.samples.take(charge)?, self.0.take(charge)?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_token_cannot_fill_the_room_for_samples() {
        let (room, greedy, modest) = (SampleRoom::default(), Allowance::new(1), Allowance::new(1));
        let taken: Vec<_> = std::iter::from_fn(|| room.take(&greedy, 1).ok()).collect();
        assert_eq!(taken.len(), 1000);
        assert!(room.take(&modest, 100_000).is_ok());
        drop(taken);
        assert!(room.take(&greedy, usize::MAX).is_ok());
    }
}
