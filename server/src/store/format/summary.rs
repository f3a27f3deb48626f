//! The summary of a device's evidence, which is all that Verify opens.

use serde::{Deserialize, Serialize};
use stridegate_engine::trust::{InStep, PositionEvidence, ScoreSum, Summary};

use super::{
    basics::{PositionV1, ReasonV1},
    stored::{Stored, each, read, write},
};
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct SummaryV2 {
    first: SummaryV1,
    /// For each of its positions.
    novelties: Vec<Option<ReasonV1>>,
    /// For each of its pairs in step.
    clock_offsets: Vec<i64>,
}

#[derive(Serialize, Deserialize)]
struct SummaryV1 {
    heard: i64,
    obstacle: Option<ReasonV1>,
    positions: Vec<PositionEvidenceV1>,
    in_step: Vec<[PositionV1; 2]>,
    positions_add_up: bool,
}

#[derive(Serialize, Deserialize)]
struct PositionEvidenceV1 {
    position: PositionV1,
    needs_companion: bool,
    newest: i64,
    all: ScoreSumV1,
    familiar: ScoreSumV1,
    latest: ScoreSumV1,
    replayed: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct ScoreSumV1 {
    sum: f32,
    weight: f32,
    seconds: f32,
}

impl Stored for Summary {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&SummaryV2::from(self), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        match version {
            1 => read::<SummaryV1>(bytes).map(Into::into),
            2 => read::<SummaryV2>(bytes).map(Into::into),
            _ => Err(Error::Unreadable),
        }
    }
}

impl From<&Summary> for SummaryV2 {
    fn from(live: &Summary) -> Self {
        Self {
            first: live.into(),
            novelties: live.positions.iter().map(|evidence| evidence.novelty.map(Into::into)).collect(),
            clock_offsets: live.in_step.iter().map(|pair| pair.clock_offset).collect(),
        }
    }
}

impl From<SummaryV2> for Summary {
    fn from(frozen: SummaryV2) -> Self {
        let mut live = Self::from(frozen.first);
        for (evidence, novelty) in live.positions.iter_mut().zip(frozen.novelties) {
            evidence.novelty = novelty.map(Into::into);
        }
        for (pair, offset) in live.in_step.iter_mut().zip(frozen.clock_offsets) {
            pair.clock_offset = offset;
        }
        live
    }
}

impl From<&Summary> for SummaryV1 {
    fn from(live: &Summary) -> Self {
        Self {
            heard: live.heard,
            obstacle: live.obstacle.map(Into::into),
            positions: each(&live.positions),
            in_step: live.in_step.iter().map(|pair| pair.positions.map(Into::into)).collect(),
            positions_add_up: live.positions_add_up,
        }
    }
}

impl From<SummaryV1> for Summary {
    fn from(frozen: SummaryV1) -> Self {
        Self {
            heard: frozen.heard,
            obstacle: frozen.obstacle.map(Into::into),
            positions: each(frozen.positions),
            in_step: frozen
                .in_step
                .iter()
                .map(|pair| InStep { positions: pair.map(Into::into), clock_offset: 0 })
                .collect(),
            positions_add_up: frozen.positions_add_up,
        }
    }
}

impl From<&PositionEvidence> for PositionEvidenceV1 {
    fn from(live: &PositionEvidence) -> Self {
        Self {
            position: live.position.into(),
            needs_companion: live.needs_companion,
            newest: live.newest,
            all: (&live.all).into(),
            familiar: (&live.familiar).into(),
            latest: (&live.latest).into(),
            replayed: live.replayed,
        }
    }
}

impl From<PositionEvidenceV1> for PositionEvidence {
    fn from(frozen: PositionEvidenceV1) -> Self {
        Self {
            position: frozen.position.into(),
            needs_companion: frozen.needs_companion,
            newest: frozen.newest,
            all: frozen.all.into(),
            familiar: frozen.familiar.into(),
            novelty: None,
            latest: frozen.latest.into(),
            replayed: frozen.replayed,
        }
    }
}

impl From<&ScoreSum> for ScoreSumV1 {
    fn from(live: &ScoreSum) -> Self {
        Self { sum: live.sum, weight: live.weight, seconds: live.seconds }
    }
}

impl From<ScoreSumV1> for ScoreSum {
    fn from(frozen: ScoreSumV1) -> Self {
        Self { sum: frozen.sum, weight: frozen.weight, seconds: frozen.seconds }
    }
}
