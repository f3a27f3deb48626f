//! Units of acceleration, and of rates of turn.

use std::{fmt, str::FromStr};

use crate::GRAVITY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    MetresPerSecondSquared,
    G,
    MilliG,
}

impl Unit {
    pub const ALL: [Self; 3] = [Self::MetresPerSecondSquared, Self::G, Self::MilliG];

    pub fn in_metres_per_second_squared(self) -> f32 {
        match self {
            Self::MetresPerSecondSquared => 1.0,
            Self::G => GRAVITY,
            Self::MilliG => GRAVITY / 1000.0,
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let letters: String = name.chars().filter(char::is_ascii_alphabetic).collect();
        match letters.to_ascii_lowercase().as_str() {
            "g" | "gs" => Some(Self::G),
            "mg" | "millig" => Some(Self::MilliG),
            "mps" | "mss" => Some(Self::MetresPerSecondSquared),
            "ms" if name.contains(['/', '2', '²']) => Some(Self::MetresPerSecondSquared),
            _ => None,
        }
    }
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::named(name).ok_or("use g, mg or m/s2")
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["m/s2", "g", "mg"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GyroUnit {
    RadiansPerSecond,
    DegreesPerSecond,
}

impl GyroUnit {
    pub fn in_radians_per_second(self) -> f32 {
        match self {
            Self::RadiansPerSecond => 1.0,
            Self::DegreesPerSecond => 1f32.to_radians(),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let letters: String = name.replace('°', "deg").chars().filter(char::is_ascii_alphabetic).collect();
        match letters.to_ascii_lowercase().as_str() {
            "rads" | "radsec" | "radps" | "radianss" => Some(Self::RadiansPerSecond),
            "degs" | "degsec" | "degps" | "degreess" | "dps" => Some(Self::DegreesPerSecond),
            _ => None,
        }
    }
}

impl FromStr for GyroUnit {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::named(name).ok_or("use rad/s or deg/s")
    }
}

impl fmt::Display for GyroUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["rad/s", "deg/s"][*self as usize])
    }
}
