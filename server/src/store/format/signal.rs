//! A model's enrollment signal, and a recording in an open enrollment.

use serde::{Deserialize, Serialize};
use stridegate_engine::signal::{Recording, Run, Sample, Signal, Take, Track};

use super::{
    basics::{OriginV1, PositionV1},
    stored::{Stored, each, read, write},
};
use crate::error::{Error, Result};

type SignalV1 = Vec<Vec<RunsV1>>;
type SignalV2 = Vec<TakeV2>;
type RecordingV1 = Vec<TrackV1>;

#[derive(Serialize, Deserialize)]
struct TakeV2 {
    origin: OriginV1,
    positions: Vec<RunsV1>,
}

#[derive(Serialize, Deserialize)]
struct RunsV1 {
    position: PositionV1,
    runs: Vec<RunV1>,
}

/// At 50 Hz: three little-endian `i16` a tick, in hundredths of m/s².
#[derive(Serialize, Deserialize)]
struct RunV1 {
    first_tick: i64,
    #[serde(with = "serde_bytes")]
    packed: Vec<u8>,
}

/// Microseconds, and m/s².
#[derive(Serialize, Deserialize)]
struct TrackV1 {
    position: PositionV1,
    samples: Vec<(i64, [f32; 3])>,
}

impl Stored for Signal {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&each::<_, TakeV2>(&self.takes), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        let enrolled = |positions| TakeV2 { origin: OriginV1::Enrolled, positions };
        let takes: SignalV2 = match version {
            1 => read::<SignalV1>(bytes)?.into_iter().map(enrolled).collect(),
            2 => read(bytes)?,
            _ => return Err(Error::Unreadable),
        };
        Ok(Self { takes: each(takes) })
    }
}

impl Stored for Recording {
    const VERSION: u8 = 1;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&each::<_, TrackV1>(self.tracks()), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        match version {
            1 => Self::new(each(read::<RecordingV1>(bytes)?)).map_err(|_| Error::Unreadable),
            _ => Err(Error::Unreadable),
        }
    }
}

impl From<&Take> for TakeV2 {
    fn from(take: &Take) -> Self {
        let run = |run: &Run| RunV1 { first_tick: run.first, packed: run.packed.clone() };
        let positions = take.positions().map(|(position, runs)| RunsV1 {
            position: position.into(),
            runs: runs.iter().map(run).collect(),
        });
        Self { origin: take.origin.into(), positions: positions.collect() }
    }
}

impl From<TakeV2> for Take {
    fn from(take: TakeV2) -> Self {
        let run = |run: RunV1| Run { first: run.first_tick, packed: run.packed };
        let positions = take
            .positions
            .into_iter()
            .map(|own| (own.position.into(), own.runs.into_iter().map(run).collect()));
        Self { origin: take.origin.into(), is_cut: true, positions: positions.collect() }
    }
}

impl From<&Track> for TrackV1 {
    fn from(track: &Track) -> Self {
        let samples = track.samples().iter().map(|sample| (sample.at, sample.value));
        Self { position: track.position().into(), samples: samples.collect() }
    }
}

impl From<TrackV1> for Track {
    fn from(track: TrackV1) -> Self {
        let samples = track.samples.into_iter().map(|(at, value)| Sample { at, value });
        Self::restored(track.position.into(), samples.collect())
    }
}
