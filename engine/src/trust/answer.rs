//! What Verify says.

use serde::{
    Deserialize, Serialize,
    de::value::{self, StrDeserializer},
};

use crate::{Micros, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decision {
    Accept,
    Reject,
    Inconclusive,
}

/// Why the answer is what it is. Each reason belongs to one [`Decision`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(deserialize = "snake_case"))]
pub enum Reason {
    Match,
    Mismatch,
    Locked,
    Suspended,
    NoEvidence,
    NoMovement,
    TooOld,
    TooLittle,
    Uncertain,
    TooFewPositions,
    OutOfStep,
    Replay,
    UnenrolledActivity,
    UnenrolledPosition,
    GravityMismatch,
    MatchesToday,
    StillWorn,
    NotWorn,
    UnenrolledPace,
    CarriedDifferently,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub reason: Reason,
    /// The probability that the wearer is the subject, at even prior odds.
    pub confidence: f32,
    /// The movement that the answer rests on, with older seconds counting less.
    pub seconds: f32,
    /// When that movement ended.
    pub newest: Option<Micros>,
    pub positions: Vec<PositionAnswer>,
    /// Of an accept: when its ground began.
    pub since: Option<Micros>,
    pub last_reject: Option<UnansweredReject>,
}

/// A device's last reject, while no match, login or operator has answered it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnansweredReject {
    pub at: Micros,
    /// The device had been with the subject earlier that day. If not, it may only be other clothes.
    pub is_takeover: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PositionAnswer {
    pub position: Position,
    pub confidence: f32,
    pub seconds: f32,
    /// Whether it speaks for the subject on its own.
    pub holds: bool,
}

impl Decision {
    pub fn name(self) -> &'static str {
        ["accept", "reject", "inconclusive"][self as usize]
    }
}

impl Reason {
    /// The reverse of [`Self::name`].
    pub fn named(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<value::Error>::new(name)).ok()
    }

    pub fn decision(self) -> Decision {
        match self {
            Self::Match | Self::MatchesToday | Self::StillWorn => Decision::Accept,
            Self::Mismatch | Self::Locked | Self::Suspended => Decision::Reject,
            _ => Decision::Inconclusive,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Match => "match",
            Self::Mismatch => "mismatch",
            Self::Locked => "locked",
            Self::Suspended => "suspended",
            Self::NoEvidence => "no_evidence",
            Self::NoMovement => "no_movement",
            Self::TooOld => "too_old",
            Self::TooLittle => "too_little",
            Self::Uncertain => "uncertain",
            Self::TooFewPositions => "too_few_positions",
            Self::OutOfStep => "out_of_step",
            Self::Replay => "replay",
            Self::UnenrolledActivity => "unenrolled_activity",
            Self::UnenrolledPosition => "unenrolled_position",
            Self::GravityMismatch => "gravity_mismatch",
            Self::MatchesToday => "matches_today",
            Self::StillWorn => "still_worn",
            Self::NotWorn => "not_worn",
            Self::UnenrolledPace => "unenrolled_pace",
            Self::CarriedDifferently => "carried_differently",
        }
    }
}

impl Answer {
    /// An answer that rests on no movement.
    pub fn bare(reason: Reason) -> Self {
        let confidence = if reason.decision() == Decision::Reject { 0.0 } else { 0.5 };
        Self {
            reason,
            confidence,
            seconds: 0.0,
            newest: None,
            positions: Vec::new(),
            since: None,
            last_reject: None,
        }
    }

    pub fn decision(&self) -> Decision {
        self.reason.decision()
    }
}
