//! The server's time, which tests can move instead of sleeping.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use stridegate_engine::Micros;

#[derive(Clone, Debug, Default)]
pub struct Clock {
    offset: Arc<AtomicI64>,
}

impl Clock {
    /// Microseconds since 1970.
    pub fn now(&self) -> Micros {
        jiff::Timestamp::now().as_microsecond() + self.offset.load(Ordering::Relaxed)
    }

    /// Steps this clock and all its clones.
    pub fn step(&self, by: Micros) {
        self.offset.fetch_add(by, Ordering::Relaxed);
    }
}
