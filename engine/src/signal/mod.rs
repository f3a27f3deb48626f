//! From samples as devices send them to an even signal.
//!
//! A [`Track`] is one position's samples, checked and in order; a [`Recording`] is several tracks
//! on one clock. Resampling puts each on a 50 Hz grid as [`Run`]s, broken wherever samples stop.

mod grid;
mod order;
mod recording;
mod resample;
mod run;
mod sample;
mod take;
mod track;
mod unit;

pub(crate) use grid::Grid;
pub use recording::Recording;
pub(crate) use run::{GYRO_RESOLUTION, RESOLUTION};
pub use run::{RATE, Run, TICK};
pub use sample::{LONGEST_STEP, Sample};
pub use take::{Origin, Signal, Take};
pub use track::{BadSamples, RATES, Track};
pub use unit::{GyroUnit, Unit};
