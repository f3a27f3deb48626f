//! What a device says of being worn, its hold, and the summary of its evidence with today's template.

use serde::{Deserialize, Serialize};
use stridegate_engine::device::{Hold, Presence, Run, TodaysSummary, Wear};

use super::{
    stored::{Stored, read, write},
    summary::SummaryV2,
};
use crate::error::{Error, Result};

#[derive(Serialize, Deserialize)]
struct PresenceV1 {
    wear: WearV1,
    worn_from: i64,
    reported_at: i64,
    /// From and to.
    matching: Option<(i64, i64)>,
    matching_firmly: Option<(i64, i64)>,
    hold: Option<HoldV1>,
    /// With the time of the login.
    today: Option<(i64, SummaryV2)>,
}

#[derive(Serialize, Deserialize)]
enum WearV1 {
    Unknown,
    Off,
    Since(i64),
}

#[derive(Serialize, Deserialize)]
struct HoldV1 {
    began_at: i64,
    renewed_at: i64,
    confidence: f32,
    unmatched_seconds: f32,
}

impl Stored for Presence {
    const VERSION: u8 = 1;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let frozen = PresenceV1 {
            wear: match self.wear {
                Wear::Unknown => WearV1::Unknown,
                Wear::Off => WearV1::Off,
                Wear::Since(since) => WearV1::Since(since),
            },
            worn_from: self.worn_from,
            reported_at: self.reported_at,
            matching: self.matching.map(|run| (run.from, run.to)),
            matching_firmly: self.matching_firmly.map(|run| (run.from, run.to)),
            hold: self.hold.map(|Hold { began_at, renewed_at, confidence, unmatched_seconds }| HoldV1 {
                began_at,
                renewed_at,
                confidence,
                unmatched_seconds,
            }),
            today: self.today.as_ref().map(|today| (today.signed_in_at, (&today.summary).into())),
        };
        write(&frozen, bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        let frozen: PresenceV1 = match version {
            1 => read(bytes)?,
            _ => return Err(Error::Unreadable),
        };
        Ok(Self {
            wear: match frozen.wear {
                WearV1::Unknown => Wear::Unknown,
                WearV1::Off => Wear::Off,
                WearV1::Since(since) => Wear::Since(since),
            },
            worn_from: frozen.worn_from,
            reported_at: frozen.reported_at,
            matching: frozen.matching.map(|(from, to)| Run { from, to }),
            matching_firmly: frozen.matching_firmly.map(|(from, to)| Run { from, to }),
            hold: frozen.hold.map(|HoldV1 { began_at, renewed_at, confidence, unmatched_seconds }| Hold {
                began_at,
                renewed_at,
                confidence,
                unmatched_seconds,
            }),
            today: frozen
                .today
                .map(|(signed_in_at, summary)| TodaysSummary { signed_in_at, summary: summary.into() }),
        })
    }
}
