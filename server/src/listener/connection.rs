//! Bounds connections in number and in time.
//!
//! A connection is a guest's until a valid token is shown on it. Guests share a small room, stay
//! for seconds, and make few calls. Every other connection counts against its token.

use std::{
    net::IpAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{sync::Notify, time::sleep};

use crate::{
    auth::quotas::{Place, Room},
    guests::{GuestRoom, Seat},
};

const MOST_CONNECTIONS: u64 = 20_000;
const MOST_GUESTS: u64 = 1024;

/// Open files that are left for the database and the rest.
const RESERVED_FILES: u64 = 512;

/// After this time, or these calls, a guest is asked to leave. It is cut off a little later.
const GUEST_TIME: Duration = Duration::from_secs(10);
const GUEST_CALLS: u32 = 100;
const GRACE: Duration = Duration::from_secs(2);

/// A connection on which no valid call has begun for this long is closed once its calls have ended.
const IDLE: Duration = Duration::from_secs(300);

/// The connections of all listeners.
pub struct Connections {
    guests: Arc<GuestRoom>,
    callers: Room,
}

pub struct Connection {
    pub peer: IpAddr,
    seat: Seat,
    guest_calls: AtomicU32,
    asked_to_leave: Notify,
    callers: Room,
    /// Its place among the server's connections, and among its token's.
    places: OnceLock<[Place; 2]>,
    was_used: AtomicBool,
}

impl Connections {
    /// Raises the limit of open files as far as it may go, and stays well within it.
    pub fn new() -> std::io::Result<Self> {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
        let files = maximum.unwrap_or(u64::MAX);
        let all = files.saturating_sub(RESERVED_FILES).max(files / 2).min(MOST_CONNECTIONS);
        let guests = (all / 2).min(MOST_GUESTS);
        Ok(Self { guests: GuestRoom::new(guests as usize), callers: Room::new((all - guests) as usize) })
    }

    /// Waits until another connection can be taken.
    pub(super) async fn vacancy(&self) {
        self.guests.vacancy().await;
    }

    pub(super) fn open(&self, peer: IpAddr) -> Arc<Connection> {
        Arc::new(Connection {
            peer,
            seat: self.guests.enter(peer),
            guest_calls: AtomicU32::new(0),
            asked_to_leave: Notify::new(),
            callers: self.callers.clone(),
            places: OnceLock::new(),
            was_used: AtomicBool::new(false),
        })
    }
}

impl Connection {
    /// Notes a call with a valid token. Past the token's share of connections, or the server's, this
    /// one stays a guest: its calls are answered, but it does not last.
    pub fn count_valid_call(&self, share: &Room) {
        self.was_used.store(true, Relaxed);
        if self.is_guest()
            && let Ok(of_server) = self.callers.take(1)
            && let Ok(of_token) = share.take(1)
        {
            drop(self.places.set([of_server, of_token]));
            self.seat.give_up();
        }
    }

    /// Behind a proxy, guests share a connection with valid callers, and must not get it closed.
    pub fn count_guest_call(&self) {
        if self.is_guest() {
            match self.guest_calls.fetch_add(1, Relaxed) {
                GUEST_CALLS => self.asked_to_leave.notify_one(),
                calls if calls > 3 * GUEST_CALLS => self.seat.evict(),
                _ => {}
            }
        }
    }

    /// Waits until the connection should take no further calls.
    pub(super) async fn should_close(&self) {
        drop(tokio::time::timeout(GUEST_TIME, self.asked_to_leave.notified()).await);
        while !self.is_guest() && self.was_used.swap(false, Relaxed) {
            sleep(IDLE).await;
        }
    }

    /// Waits until the connection must end, whatever it is doing.
    pub(super) async fn must_be_cut(&self) {
        drop(tokio::time::timeout(GUEST_TIME + GRACE, self.seat.evicted()).await);
        if !self.is_guest() {
            std::future::pending::<()>().await;
        }
    }

    fn is_guest(&self) -> bool {
        self.places.get().is_none()
    }
}
