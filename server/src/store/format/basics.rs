//! The frozen types that several kinds of value share.

use serde::{Deserialize, Serialize};
use stridegate_engine::{BodyPart, Position, Side, signal::Origin, trust::Reason};

/// A frozen copy of an enum. A variant is stored as its place in the list, so new ones go at the end.
macro_rules! frozen_enum {
    ($frozen:ident = $live:ident { $($variant:ident),* $(,)? }) => {
        #[derive(Clone, Copy, Serialize, Deserialize)]
        pub(super) enum $frozen { $($variant),* }

        impl From<$live> for $frozen {
            fn from(live: $live) -> Self {
                match live { $($live::$variant => Self::$variant),* }
            }
        }

        impl From<$frozen> for $live {
            fn from(frozen: $frozen) -> Self {
                match frozen { $($frozen::$variant => Self::$variant),* }
            }
        }
    };
}

frozen_enum!(
    BodyPartV1 = BodyPart { Head, Chest, Back, Waist, UpperArm, Wrist, Pocket, Thigh, Shin, Ankle, Foot }
);
frozen_enum!(SideV1 = Side { Left, Right });
frozen_enum!(OriginV1 = Origin { Enrolled, Added, Vouched });
frozen_enum!(
    ReasonV1 = Reason {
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
);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct PositionV1(BodyPartV1, Option<SideV1>);

impl From<Position> for PositionV1 {
    fn from(position: Position) -> Self {
        Self(position.part().into(), position.side().map(Into::into))
    }
}

impl From<PositionV1> for Position {
    fn from(PositionV1(part, side): PositionV1) -> Self {
        Self::new(part.into(), side.map(Into::into))
    }
}
