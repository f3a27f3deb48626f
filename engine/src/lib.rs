//! Gait recognition: samples → strides → scores → evidence → decision.
//!
//! The engine does no I/O and reads no clock. The server, `eval` and `inspect` all run this code,
//! so a measured error rate is the server's.
//!
//! | module | turns | into |
//! |---|---|---|
//! | [`signal`] | samples as devices send them | an even 50 Hz signal |
//! | [`stride`] | windows of that signal | strides, where the gate sees gait |
//! | [`matching`] | strides | a model, and scores against one |
//! | [`trust`] | scores | evidence, and a decision under a policy |
//! | [`device`] | a device's batches, and the time | its answers |

pub mod device;
mod lanes;
pub mod matching;
mod network;
pub mod population;
mod position;
pub mod signal;
pub mod simulate;
pub mod stride;
mod tree;
pub mod trust;

pub use position::{BodyPart, Position, Side, UnknownPosition};

/// Raise this whenever a change makes stored models wrong, or alters the fields of a model or of an
/// open stream. Models are then rebuilt from their signals.
pub const VERSION: u32 = 2;

/// An instant or a length of time, in microseconds.
pub type Micros = i64;

/// One second, in [`Micros`].
pub const SECOND: Micros = 1_000_000;

pub const MINUTE: Micros = 60 * SECOND;
pub const HOUR: Micros = 60 * MINUTE;
pub const DAY: Micros = 24 * HOUR;

/// Standard gravity in m/s².
pub const GRAVITY: f32 = 9.806_65;

/// `micros` in seconds.
pub fn seconds(micros: Micros) -> f32 {
    (micros as f64 / SECOND as f64) as f32
}
