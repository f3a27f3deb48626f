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
type RecordingV2 = Vec<TrackV2>;

#[derive(Serialize, Deserialize)]
struct TakeV2 {
    origin: OriginV1,
    positions: Vec<(PositionV1, Vec<RunV2>)>,
}

/// The gyroscope's ticks are packed alike, in 0.002 rad/s, as far as it has any. Three times `i16::MIN` is a gap.
#[derive(Serialize, Deserialize)]
struct RunV2 {
    acceleration: RunV1,
    #[serde(with = "serde_bytes")]
    gyro: Vec<u8>,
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

/// The gyroscope's samples are in rad/s.
#[derive(Serialize, Deserialize)]
struct TrackV2 {
    acceleration: TrackV1,
    gyro: Vec<(i64, [f32; 3])>,
}

impl Stored for Signal {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&each::<_, TakeV2>(&self.takes), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        let takes: SignalV2 = match version {
            1 => each(read::<SignalV1>(bytes)?),
            2 => read(bytes)?,
            _ => return Err(Error::Unreadable),
        };
        Ok(Self { takes: each(takes) })
    }
}

impl Stored for Recording {
    const VERSION: u8 = 2;

    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        write(&each::<_, TrackV2>(self.tracks()), bytes)
    }

    fn decode(version: u8, bytes: &[u8]) -> Result<Self> {
        let without_gyro = |acceleration| TrackV2 { acceleration, gyro: Vec::new() };
        let tracks: RecordingV2 = match version {
            1 => read::<RecordingV1>(bytes)?.into_iter().map(without_gyro).collect(),
            2 => read(bytes)?,
            _ => return Err(Error::Unreadable),
        };
        Self::new(each(tracks)).map_err(|_| Error::Unreadable)
    }
}

impl From<Vec<RunsV1>> for TakeV2 {
    fn from(positions: Vec<RunsV1>) -> Self {
        let without_gyro = |acceleration| RunV2 { acceleration, gyro: Vec::new() };
        let positions =
            positions.into_iter().map(|own| (own.position, own.runs.into_iter().map(without_gyro).collect()));
        Self { origin: OriginV1::Enrolled, positions: positions.collect() }
    }
}

impl From<&Take> for TakeV2 {
    fn from(take: &Take) -> Self {
        let positions = take.positions().map(|(position, runs)| (position.into(), each(runs)));
        Self { origin: take.origin.into(), positions: positions.collect() }
    }
}

impl From<TakeV2> for Take {
    fn from(take: TakeV2) -> Self {
        let positions = take.positions.into_iter().map(|(position, runs)| (position.into(), each(runs)));
        Self { origin: take.origin.into(), is_cut: true, positions: positions.collect() }
    }
}

impl From<&Run> for RunV2 {
    fn from(run: &Run) -> Self {
        Self {
            acceleration: RunV1 { first_tick: run.first, packed: run.packed.clone() },
            gyro: run.gyro.clone(),
        }
    }
}

impl From<RunV2> for Run {
    fn from(RunV2 { acceleration, gyro }: RunV2) -> Self {
        Self { first: acceleration.first_tick, packed: acceleration.packed, gyro }
    }
}

impl From<&Track> for TrackV2 {
    fn from(track: &Track) -> Self {
        let frozen = |samples: &[Sample]| samples.iter().map(|sample| (sample.at, sample.value)).collect();
        Self {
            acceleration: TrackV1 { position: track.position().into(), samples: frozen(track.samples()) },
            gyro: frozen(track.gyro()),
        }
    }
}

impl From<TrackV2> for Track {
    fn from(TrackV2 { acceleration, gyro }: TrackV2) -> Self {
        let live = |samples: Vec<_>| samples.into_iter().map(|(at, value)| Sample { at, value }).collect();
        Self::restored(acceleration.position.into(), live(acceleration.samples), live(gyro))
    }
}
