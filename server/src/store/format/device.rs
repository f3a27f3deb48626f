//! A device's evidence, and what it knows of its streams, sensors and inline calls.

use serde::{Deserialize, Serialize};
use stridegate_engine::{
    device::{AnsweredCall, SensorReport, StreamLog},
    trust::{Answer, Evidence, PositionAnswer, Reason, ScoredWindow, StepPhase},
};

use super::{
    basics::{PositionV1, ReasonV1},
    stored::{Stored, each, read, write},
};
use crate::error::{Error, Result};

/// The fields of a device that are sealed together.
#[derive(Default)]
pub struct DeviceState {
    pub evidence: Evidence,
    pub sequences: Vec<StreamLog>,
    pub sensors: Vec<SensorReport>,
    pub inline_calls: Vec<AnsweredCall>,
}

#[derive(Serialize, Deserialize)]
struct DeviceStateV2 {
    first: DeviceStateV1,
    /// For each of its windows.
    novelties: Vec<Option<ReasonV1>>,
    /// For each of its sensors.
    gyro_rates: Vec<Option<f32>>,
}

#[derive(Serialize, Deserialize)]
struct DeviceStateV1 {
    evidence: EvidenceV1,
    sequences: Vec<StreamLogV1>,
    sensors: Vec<SensorReportV1>,
    inline_calls: Vec<AnsweredCallV1>,
}

#[derive(Serialize, Deserialize)]
struct EvidenceV1 {
    windows: Vec<ScoredWindowV1>,
    heard: i64,
    obstacle: Option<ReasonV1>,
}

#[derive(Serialize, Deserialize)]
struct ScoredWindowV1 {
    at: i64,
    span: u8,
    fresh: u8,
    position: PositionV1,
    score: f32,
    quality: f32,
    familiar: bool,
    replayed: Option<bool>,
    phase: StepPhaseV1,
}

#[derive(Serialize, Deserialize)]
struct StepPhaseV1 {
    period: f32,
    phases: [u8; 4],
}

#[derive(Serialize, Deserialize)]
struct StreamLogV1 {
    id: String,
    next: u64,
    end: i64,
    holes: Vec<std::ops::Range<u64>>,
    usable: u128,
}

#[derive(Serialize, Deserialize)]
struct SensorReportV1 {
    position: PositionV1,
    rate: f32,
    clipped_share: f32,
    last_sample: i64,
}

#[derive(Serialize, Deserialize)]
struct AnsweredCallV1 {
    key: [u8; 32],
    request: [u8; 32],
    answer: AnswerV1,
}

#[derive(Serialize, Deserialize)]
struct AnswerV1 {
    reason: ReasonV1,
    confidence: f32,
    seconds: f32,
    newest: Option<i64>,
    positions: Vec<PositionAnswerV1>,
}

#[derive(Serialize, Deserialize)]
struct PositionAnswerV1 {
    position: PositionV1,
    confidence: f32,
    seconds: f32,
    holds: bool,
}

impl Stored for DeviceState {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&DeviceStateV2::from(self), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        match version {
            1 => read::<DeviceStateV1>(bytes).map(Into::into),
            2 => read::<DeviceStateV2>(bytes).map(Into::into),
            _ => Err(Error::Unreadable),
        }
    }
}

impl From<&DeviceState> for DeviceStateV2 {
    fn from(live: &DeviceState) -> Self {
        Self {
            first: live.into(),
            novelties: live.evidence.windows.iter().map(|window| window.novelty.map(Into::into)).collect(),
            gyro_rates: live.sensors.iter().map(|sensor| sensor.gyro_rate).collect(),
        }
    }
}

impl From<DeviceStateV2> for DeviceState {
    fn from(frozen: DeviceStateV2) -> Self {
        let mut live = Self::from(frozen.first);
        for (window, novelty) in live.evidence.windows.iter_mut().zip(frozen.novelties) {
            window.novelty = novelty.map(Into::into);
        }
        for (sensor, rate) in live.sensors.iter_mut().zip(frozen.gyro_rates) {
            sensor.gyro_rate = rate;
        }
        live
    }
}

impl From<&DeviceState> for DeviceStateV1 {
    fn from(live: &DeviceState) -> Self {
        Self {
            evidence: (&live.evidence).into(),
            sequences: each(&live.sequences),
            sensors: each(&live.sensors),
            inline_calls: each(&live.inline_calls),
        }
    }
}

impl From<DeviceStateV1> for DeviceState {
    fn from(frozen: DeviceStateV1) -> Self {
        Self {
            evidence: frozen.evidence.into(),
            sequences: each(frozen.sequences),
            sensors: each(frozen.sensors),
            inline_calls: each(frozen.inline_calls),
        }
    }
}

impl From<&Evidence> for EvidenceV1 {
    fn from(live: &Evidence) -> Self {
        Self { windows: each(&live.windows), heard: live.heard, obstacle: live.obstacle.map(Into::into) }
    }
}

impl From<EvidenceV1> for Evidence {
    fn from(frozen: EvidenceV1) -> Self {
        Self { windows: each(frozen.windows), heard: frozen.heard, obstacle: frozen.obstacle.map(Into::into) }
    }
}

impl From<&ScoredWindow> for ScoredWindowV1 {
    fn from(live: &ScoredWindow) -> Self {
        Self {
            at: live.at,
            span: live.span,
            fresh: live.fresh,
            position: live.position.into(),
            score: live.score,
            quality: live.quality,
            familiar: live.novelty.is_none(),
            replayed: live.replayed,
            phase: (&live.phase).into(),
        }
    }
}

impl From<ScoredWindowV1> for ScoredWindow {
    fn from(frozen: ScoredWindowV1) -> Self {
        Self {
            at: frozen.at,
            span: frozen.span,
            fresh: frozen.fresh,
            position: frozen.position.into(),
            score: frozen.score,
            quality: frozen.quality,
            novelty: (!frozen.familiar).then_some(Reason::UnenrolledActivity),
            replayed: frozen.replayed,
            phase: frozen.phase.into(),
        }
    }
}

impl From<&StepPhase> for StepPhaseV1 {
    fn from(live: &StepPhase) -> Self {
        Self { period: live.period, phases: live.phases }
    }
}

impl From<StepPhaseV1> for StepPhase {
    fn from(frozen: StepPhaseV1) -> Self {
        Self { period: frozen.period, phases: frozen.phases }
    }
}

impl From<&StreamLog> for StreamLogV1 {
    fn from(live: &StreamLog) -> Self {
        Self {
            id: live.id.clone(),
            next: live.next,
            end: live.end,
            holes: live.holes.clone(),
            usable: live.usable,
        }
    }
}

impl From<StreamLogV1> for StreamLog {
    fn from(frozen: StreamLogV1) -> Self {
        Self { id: frozen.id, next: frozen.next, end: frozen.end, holes: frozen.holes, usable: frozen.usable }
    }
}

impl From<&SensorReport> for SensorReportV1 {
    fn from(live: &SensorReport) -> Self {
        Self {
            position: live.position.into(),
            rate: live.rate,
            clipped_share: live.clipped_share,
            last_sample: live.last_sample,
        }
    }
}

impl From<SensorReportV1> for SensorReport {
    fn from(frozen: SensorReportV1) -> Self {
        Self {
            position: frozen.position.into(),
            rate: frozen.rate,
            gyro_rate: None,
            clipped_share: frozen.clipped_share,
            last_sample: frozen.last_sample,
        }
    }
}

impl From<&AnsweredCall> for AnsweredCallV1 {
    fn from(live: &AnsweredCall) -> Self {
        Self { key: live.key, request: live.request, answer: (&live.answer).into() }
    }
}

impl From<AnsweredCallV1> for AnsweredCall {
    fn from(frozen: AnsweredCallV1) -> Self {
        Self { key: frozen.key, request: frozen.request, answer: frozen.answer.into() }
    }
}

impl From<&Answer> for AnswerV1 {
    fn from(live: &Answer) -> Self {
        Self {
            reason: live.reason.into(),
            confidence: live.confidence,
            seconds: live.seconds,
            newest: live.newest,
            positions: each(&live.positions),
        }
    }
}

impl From<AnswerV1> for Answer {
    fn from(frozen: AnswerV1) -> Self {
        Self {
            reason: frozen.reason.into(),
            confidence: frozen.confidence,
            seconds: frozen.seconds,
            newest: frozen.newest,
            positions: each(frozen.positions),
            since: None,
            last_reject: None,
        }
    }
}

impl From<&PositionAnswer> for PositionAnswerV1 {
    fn from(live: &PositionAnswer) -> Self {
        Self {
            position: live.position.into(),
            confidence: live.confidence,
            seconds: live.seconds,
            holds: live.holds,
        }
    }
}

impl From<PositionAnswerV1> for PositionAnswer {
    fn from(frozen: PositionAnswerV1) -> Self {
        Self {
            position: frozen.position.into(),
            confidence: frozen.confidence,
            seconds: frozen.seconds,
            holds: frozen.holds,
        }
    }
}
