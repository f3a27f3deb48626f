//! Reads accelerometer and gyroscope recordings as tools export them.
//!
//! There is one reader, which understands columns, units and time rather than particular tools.
//! Where a file is ambiguous, the error names the cause and the hint that settles it.

mod archive;
mod cells;
mod clock;
mod columns;
mod combine;
pub mod datasets;
mod error;
mod file;
mod gyro;
mod gyro_table;
mod hints;
mod layout;
mod limits;
mod live;
mod manifest;
mod population;
mod reading;
mod rows;
pub mod sensor_logger;
mod source;
mod text;
mod unit;

pub use combine::combine;
pub use error::{Error, Problem};
pub use file::read;
pub use hints::{Hints, TimeUnit};
pub use live::LiveReader;
pub use manifest::{Manifest, Row};
pub use population::read_population;
pub use reading::{Gyro, Reading, Sensor, WornRow};
pub use stridegate_engine::signal::{GyroUnit, Unit};
pub use text::read_text;
