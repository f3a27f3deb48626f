//! The API's messages that several services give.

use stridegate_engine::{
    matching::{Coverage, Grade, GyroFault, Model},
    seconds,
    trust::{Decision, PositionAnswer, Reason},
};
use stridegate_proto::{self as api, timestamp};

use crate::{text::probability, verify::stored::Verdict};

pub(super) fn answer(verdict: &Verdict, policy: &str) -> api::Answer {
    let answer = &verdict.answer;
    api::Answer {
        decision: decision(answer.decision()).into(),
        confidence: probability(answer.confidence),
        reason: reason(answer.reason).into(),
        subject: verdict.subject.clone(),
        device: verdict.device_name(),
        policy: policy.to_owned(),
        evidence_seconds: tenths(answer.seconds),
        evidence_time: answer.newest.map(timestamp),
        evidence_age_seconds: answer.newest.map(|newest| tenths(seconds((verdict.at - newest).max(0)))),
        positions: answer.positions.iter().map(position_answer).collect(),
        model_version: verdict.model_version as u32,
        since: answer.since.map(timestamp),
        unanswered_reject: answer.last_reject.is_some(),
        takeover: answer.last_reject.is_some_and(|reject| reject.is_takeover),
    }
}

fn position_answer(answer: &PositionAnswer) -> api::PositionAnswer {
    api::PositionAnswer {
        position: answer.position.to_string(),
        confidence: probability(answer.confidence),
        evidence_seconds: tenths(answer.seconds),
        holds: answer.holds,
    }
}

pub(super) fn decision(decision: Decision) -> api::Decision {
    match decision {
        Decision::Accept => api::Decision::Accept,
        Decision::Reject => api::Decision::Reject,
        Decision::Inconclusive => api::Decision::Inconclusive,
    }
}

pub(super) fn reason(reason: Reason) -> api::Reason {
    match reason {
        Reason::Match => api::Reason::Match,
        Reason::Mismatch => api::Reason::Mismatch,
        Reason::Locked => api::Reason::Locked,
        Reason::Suspended => api::Reason::Suspended,
        Reason::NoEvidence => api::Reason::NoEvidence,
        Reason::NoMovement => api::Reason::NoMovement,
        Reason::TooOld => api::Reason::TooOld,
        Reason::TooLittle => api::Reason::TooLittle,
        Reason::Uncertain => api::Reason::Uncertain,
        Reason::TooFewPositions => api::Reason::TooFewPositions,
        Reason::OutOfStep => api::Reason::OutOfStep,
        Reason::Replay => api::Reason::Replay,
        Reason::UnenrolledActivity => api::Reason::UnenrolledActivity,
        Reason::UnenrolledPosition => api::Reason::UnenrolledPosition,
        Reason::GravityMismatch => api::Reason::GravityMismatch,
        Reason::MatchesToday => api::Reason::MatchesToday,
        Reason::StillWorn => api::Reason::StillWorn,
        Reason::NotWorn => api::Reason::NotWorn,
        Reason::UnenrolledPace => api::Reason::UnenrolledPace,
        Reason::CarriedDifferently => api::Reason::CarriedDifferently,
    }
}

pub(super) fn model(model: &Model, version: i32) -> api::Model {
    let (method_version, population) = model.made_by();
    let position = |own: &Coverage| api::Coverage {
        companions: model.companions(own.position).map(|other| other.to_string()).collect(),
        ..coverage(own)
    };
    api::Model {
        version: version as u32,
        method: model.method().to_string(),
        method_version,
        population: format!("{population:08x}"),
        positions: model.coverage().map(position).collect(),
        must_wear: model.must_wear(),
        grade: grade(model.grade()).into(),
        lacks: model.lacks(),
        unpaired: model.unpaired().map(|position| position.to_string()).collect(),
    }
}

pub(super) fn coverage(coverage: &Coverage) -> api::Coverage {
    api::Coverage {
        position: coverage.position.to_string(),
        usable_seconds: tenths(coverage.usable_seconds),
        covered: coverage.gaits.iter().map(|gait| gait.name().to_owned()).collect(),
        missing_paces: coverage.missing_paces().iter().map(|gait| gait.name().to_owned()).collect(),
        companions: Vec::new(),
        has_gyro: coverage.has_gyro,
        gyro_fault: coverage.gyro_fault.map_or("", GyroFault::advice).to_owned(),
        grade: grade(coverage.grade()).into(),
    }
}

fn grade(grade: Grade) -> api::Grade {
    match grade {
        Grade::Poor => api::Grade::Poor,
        Grade::Fair => api::Grade::Fair,
        Grade::Good => api::Grade::Good,
    }
}

pub(super) fn tenths(value: f32) -> f64 {
    (f64::from(value) * 10.0).round() / 10.0
}
