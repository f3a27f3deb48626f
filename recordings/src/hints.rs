//! What a file may leave unsaid.

use std::{fmt, path::PathBuf, str::FromStr};

use stridegate_engine::{
    Position,
    signal::{GyroUnit, Unit},
};

/// What the user says of a file. Each is needed only where the file does not say it.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub position: Option<Position>,
    pub unit: Option<Unit>,
    /// In Hz. The file's own times are then ignored.
    pub rate: Option<f64>,
    pub time_unit: Option<TimeUnit>,
    /// Names or numbers of the x, y and z columns, perhaps after that of the time.
    pub columns: Vec<String>,
    /// The same of the gyroscope's x, y and z.
    pub gyro_columns: Vec<String>,
    pub gyro_unit: Option<GyroUnit>,
    /// The gyroscope's own file, on the same clock.
    pub gyro_file: Option<PathBuf>,
    pub ignores_gyro: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl TimeUnit {
    pub(crate) const ALL: [Self; 4] =
        [Self::Seconds, Self::Milliseconds, Self::Microseconds, Self::Nanoseconds];

    pub(crate) fn micros(self) -> f64 {
        [1e6, 1e3, 1.0, 1e-3][self as usize]
    }
}

impl FromStr for TimeUnit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "s" | "sec" | "secs" | "seconds" => Ok(Self::Seconds),
            "ms" | "millis" | "milliseconds" => Ok(Self::Milliseconds),
            "us" | "µs" | "μs" | "micros" | "microseconds" => Ok(Self::Microseconds),
            "ns" | "nanos" | "nanoseconds" => Ok(Self::Nanoseconds),
            _ => Err("use s, ms, us or ns"),
        }
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["s", "ms", "µs", "ns"][*self as usize])
    }
}
