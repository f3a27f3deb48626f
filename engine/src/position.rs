//! Where on the body a sensor is worn.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A part of the body and, for limbs, perhaps its side. Written as `waist` or `left_wrist`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position {
    part: BodyPart,
    side: Option<Side>,
}

/// A part of the body. The two sides of a limb move as mirror images, so they compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum BodyPart {
    Head,
    Chest,
    Back,
    Waist,
    UpperArm,
    Wrist,
    Pocket,
    Thigh,
    Shin,
    Ankle,
    Foot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Side {
    Left,
    Right,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "unknown position {0:?}: use head, chest, back or waist, or (with an optional left_ or right_) \
     upper_arm, wrist, pocket, thigh, shin, ankle or foot"
)]
pub struct UnknownPosition(String);

const PARTS: [(BodyPart, &str); 11] = [
    (BodyPart::Head, "head"),
    (BodyPart::Chest, "chest"),
    (BodyPart::Back, "back"),
    (BodyPart::Waist, "waist"),
    (BodyPart::UpperArm, "upper_arm"),
    (BodyPart::Wrist, "wrist"),
    (BodyPart::Pocket, "pocket"),
    (BodyPart::Thigh, "thigh"),
    (BodyPart::Shin, "shin"),
    (BodyPart::Ankle, "ankle"),
    (BodyPart::Foot, "foot"),
];

impl Position {
    pub fn new(part: BodyPart, side: Option<Side>) -> Self {
        Self { part, side }
    }

    pub fn side(self) -> Option<Side> {
        self.side
    }

    pub fn part(self) -> BodyPart {
        self.part
    }

    /// One part for all that move so alike that one's signal could pass for another's.
    pub(crate) fn family(self) -> BodyPart {
        match self.part {
            BodyPart::Pocket => BodyPart::Thigh,
            BodyPart::Ankle => BodyPart::Shin,
            BodyPart::UpperArm => BodyPart::Wrist,
            part if part.is_trunk() => BodyPart::Waist,
            part => part,
        }
    }

    /// The same part on the other side, where a side is named.
    pub fn opposite(self) -> Option<Self> {
        let side = match self.side? {
            Side::Left => Side::Right,
            Side::Right => Side::Left,
        };
        Some(Self { side: Some(side), ..self })
    }
}

impl BodyPart {
    pub fn name(self) -> &'static str {
        PARTS[self as usize].1
    }

    pub(crate) fn is_arm(self) -> bool {
        matches!(self, Self::UpperArm | Self::Wrist)
    }

    pub(crate) fn is_lower_leg(self) -> bool {
        matches!(self, Self::Shin | Self::Ankle | Self::Foot)
    }

    pub(crate) fn is_trunk(self) -> bool {
        matches!(self, Self::Head | Self::Chest | Self::Back | Self::Waist)
    }
}

impl From<BodyPart> for Position {
    fn from(part: BodyPart) -> Self {
        Self { part, side: None }
    }
}

impl FromStr for Position {
    type Err = UnknownPosition;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = text.to_ascii_lowercase().replace([' ', '-'], "_");
        let (side, name) = match plain.split_once('_') {
            Some(("left", name)) => (Some(Side::Left), name),
            Some(("right", name)) => (Some(Side::Right), name),
            _ => (None, plain.as_str()),
        };
        PARTS
            .iter()
            .find(|(part, known)| *known == name && !(part.is_trunk() && side.is_some()))
            .map(|&(part, _)| Self { part, side })
            .ok_or_else(|| UnknownPosition(text.chars().take(40).collect()))
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = match self.side {
            Some(Side::Left) => "left_",
            Some(Side::Right) => "right_",
            None => "",
        };
        write!(f, "{side}{}", self.part.name())
    }
}
