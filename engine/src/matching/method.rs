//! The ways of matching that an operator can choose from.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    /// Stride shapes and traits, against a cohort.
    #[default]
    Stride,
    /// Gafurov and Snekkenes 2008: the spectrum's peak in each of the first few 1 Hz bands.
    ArmSwing { features: u8 },
    /// Gradient-boosted trees on statistics of short windows, against other enrolled subjects.
    BoostedTrees,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown method {0:?}: use stride, boosted-trees, arm-swing (6 features), arm-swing-4 or \
     arm-swing-2"
)]
pub struct UnknownMethod(String);

impl Method {
    /// The ticks of signal that scoring a stride looks back on.
    pub(crate) fn lookback(self) -> usize {
        match self {
            Self::ArmSwing { .. } => super::arm_swing::SPAN,
            Self::Stride | Self::BoostedTrees => crate::stride::WINDOW,
        }
    }
}

impl FromStr for Method {
    type Err = UnknownMethod;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "stride" => Ok(Self::Stride),
            "boosted-trees" => Ok(Self::BoostedTrees),
            "arm-swing" | "arm-swing-6" => Ok(Self::ArmSwing { features: 6 }),
            "arm-swing-4" => Ok(Self::ArmSwing { features: 4 }),
            "arm-swing-2" => Ok(Self::ArmSwing { features: 2 }),
            _ => Err(UnknownMethod(name.chars().take(40).collect())),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stride => f.write_str("stride"),
            Self::BoostedTrees => f.write_str("boosted-trees"),
            Self::ArmSwing { features: 6 } => f.write_str("arm-swing"),
            Self::ArmSwing { features } => write!(f, "arm-swing-{features}"),
        }
    }
}
