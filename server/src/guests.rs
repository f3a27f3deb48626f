//! A bounded room for those who have shown no valid token.
//!
//! A full room does not turn newcomers away, or a flood would keep out every caller who has yet to
//! show their token. It evicts the oldest guest of the address that has most.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    net::IpAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

/// Time for a guest to show a token, if newcomers wait for a [`GuestRoom::vacancy`].
const SHORTEST_STAY: Duration = Duration::from_millis(250);

pub struct GuestRoom {
    capacity: usize,
    guests: Mutex<Guests>,
}

/// A guest's place, until it is dropped.
pub struct Seat {
    room: Arc<GuestRoom>,
    address: IpAddr,
    number: u64,
    eviction: CancellationToken,
}

#[derive(Default)]
struct Guests {
    arrivals: u64,
    present: usize,
    by_address: HashMap<IpAddr, BTreeMap<u64, Guest>>,
}

struct Guest {
    since: Instant,
    eviction: CancellationToken,
}

impl GuestRoom {
    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, guests: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, address: IpAddr) -> Seat {
        let (address, mut guests) = (network(address), self.guests());
        if let Some((address, number, guest)) = guests.next_out(self.capacity) {
            guest.eviction.cancel();
            guests.remove(address, number);
        }
        guests.arrivals += 1;
        guests.present += 1;
        let (number, eviction) = (guests.arrivals, CancellationToken::new());
        let guest = Guest { since: Instant::now(), eviction: eviction.clone() };
        guests.by_address.entry(address).or_default().insert(number, guest);
        Seat { room: self.clone(), address, number, eviction }
    }

    /// Waits until entering would evict nobody who has only just come.
    pub async fn vacancy(&self) {
        let is_too_soon = || {
            self.guests()
                .next_out(self.capacity)
                .is_some_and(|(.., guest)| guest.since.elapsed() < SHORTEST_STAY)
        };
        while is_too_soon() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn guests(&self) -> MutexGuard<'_, Guests> {
        self.guests.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seat {
    pub fn evicted(&self) -> WaitForCancellationFutureOwned {
        self.eviction.clone().cancelled_owned()
    }

    pub fn evict(&self) {
        self.eviction.cancel();
    }

    /// Leaves the room, and so is never evicted from it.
    pub fn give_up(&self) {
        self.room.guests().remove(self.address, self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.give_up();
    }
}

impl Guests {
    /// Who must make way for a newcomer, if anyone.
    fn next_out(&self, capacity: usize) -> Option<(IpAddr, u64, &Guest)> {
        if self.present < capacity {
            return None;
        }
        let oldest_of_each = || {
            self.by_address
                .iter()
                .filter_map(|(address, own)| Some((own.len(), *address, own.first_key_value()?)))
        };
        let (count, address, (number, guest)) =
            oldest_of_each().max_by_key(|(count, _, (number, _))| (*count, Reverse(**number)))?;
        if count >= capacity / 2 || guest.since.elapsed() >= SHORTEST_STAY {
            return Some((address, *number, guest));
        }
        // A few newcomers from one address must not hold up the queue while others have long been here.
        let (_, address, (number, guest)) = oldest_of_each().min_by_key(|(.., (number, _))| **number)?;
        Some((address, *number, guest))
    }

    fn remove(&mut self, address: IpAddr, number: u64) {
        let Some(own) = self.by_address.get_mut(&address) else { return };
        if own.remove(&number).is_some() {
            self.present -= 1;
        }
        if own.is_empty() {
            self.by_address.remove(&address);
        }
    }
}

/// Whoever has one IPv6 address has its whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_address_evicts_only_its_own() {
        let (room, [quiet, loud]) = (GuestRoom::new(4), [1, 2].map(|host| IpAddr::from([127, 0, 0, host])));
        let first = room.enter(quiet);
        let flood: Vec<_> = (0..10).map(|_| room.enter(loud)).collect();
        let evicted: Vec<_> = flood.iter().map(|seat| seat.eviction.is_cancelled()).collect();
        assert!(!first.eviction.is_cancelled());
        assert_eq!(evicted, [[true; 7].as_slice(), &[false; 3]].concat());

        drop(flood);
        assert_eq!(room.guests().present, 1);
    }
}
