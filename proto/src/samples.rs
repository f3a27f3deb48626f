//! Converts between samples on the wire and the engine's checked ones.

use stridegate_engine::{
    Micros, Position, SECOND, UnknownPosition, device,
    signal::{self, BadSamples, RATES, Sample, Track},
};

use crate::{Batch, Recording, Samples, Unit, Wear, wear::State};

#[derive(Debug, thiserror::Error)]
pub enum InvalidSamples {
    #[error("there are no samples")]
    Nothing,
    #[error(transparent)]
    Position(#[from] UnknownPosition),
    #[error("{0}: the unit is not given")]
    NoUnit(Position),
    #[error("{0}: x, y and z have {1}, {2} and {3} values; they must have the same number")]
    Axes(Position, usize, usize, usize),
    #[error("{0}: give either rate_hz, or offsets_micros with one value for each sample")]
    Timing(Position),
    #[error("wear must say either worn_since_unix_micros, or off")]
    Wear,
    #[error(transparent)]
    Values(#[from] BadSamples),
}

impl TryFrom<&Samples> for Track {
    type Error = InvalidSamples;

    fn try_from(wire: &Samples) -> Result<Self, InvalidSamples> {
        let position: Position = wire.position.parse()?;
        let unit = match wire.unit() {
            Unit::Unspecified => return Err(InvalidSamples::NoUnit(position)),
            Unit::MetersPerSecondSquared => signal::Unit::MetresPerSecondSquared,
            Unit::G => signal::Unit::G,
            Unit::MilliG => signal::Unit::MilliG,
        };
        let scale = unit.in_metres_per_second_squared();
        let count = wire.x.len();
        if wire.y.len() != count || wire.z.len() != count {
            return Err(InvalidSamples::Axes(position, count, wire.y.len(), wire.z.len()));
        }
        let even = wire.rate_hz != 0.0;
        if wire.offsets_micros.len() != if even { 0 } else { count } {
            return Err(InvalidSamples::Timing(position));
        }
        if even && !RATES.contains(&(wire.rate_hz as f32)) {
            return Err(BadSamples::Rate(position, wire.rate_hz as f32).into());
        }
        let step = SECOND as f64 / wire.rate_hz;
        let sample = |index: usize| {
            let offset =
                if even { (index as f64 * step + 0.5) as Micros } else { wire.offsets_micros[index] };
            let value = [wire.x[index], wire.y[index], wire.z[index]].map(|value| value * scale);
            Sample { at: wire.start_unix_micros.saturating_add(offset), value }
        };
        Ok(Self::new(position, (0..count).map(sample).collect())?)
    }
}

impl From<&Track> for Samples {
    fn from(track: &Track) -> Self {
        let samples = track.samples();
        let axis = |axis: usize| samples.iter().map(|sample| sample.value[axis]).collect();
        let step = samples.get(1).map_or(0, |second| second.at - track.start());
        let rate_hz = SECOND as f64 / step as f64;
        let even = RATES.contains(&(rate_hz as f32))
            && samples.windows(2).all(|pair| pair[1].at - pair[0].at == step);
        let offsets = samples.iter().map(|sample| sample.at - track.start());
        Self {
            position: track.position().to_string(),
            unit: Unit::MetersPerSecondSquared.into(),
            x: axis(0),
            y: axis(1),
            z: axis(2),
            start_unix_micros: track.start(),
            rate_hz: if even { rate_hz } else { 0.0 },
            offsets_micros: if even { Vec::new() } else { offsets.collect() },
        }
    }
}

impl TryFrom<&Recording> for signal::Recording {
    type Error = InvalidSamples;

    fn try_from(wire: &Recording) -> Result<Self, InvalidSamples> {
        if wire.samples.is_empty() {
            return Err(InvalidSamples::Nothing);
        }
        Ok(Self::new(wire.samples.iter().map(Track::try_from).collect::<Result<_, _>>()?)?)
    }
}

impl From<&signal::Recording> for Recording {
    fn from(recording: &signal::Recording) -> Self {
        Self { samples: recording.tracks().iter().map(Samples::from).collect() }
    }
}

impl TryFrom<&Batch> for device::Batch {
    type Error = InvalidSamples;

    fn try_from(wire: &Batch) -> Result<Self, InvalidSamples> {
        let (wear, wear_at) = match wire.wear.map(|wear| (wear.state, wear.time_unix_micros)) {
            None if wire.samples.is_empty() => return Err(InvalidSamples::Nothing),
            None => (device::Wear::Unknown, 0),
            Some((Some(State::WornSinceUnixMicros(since)), at)) => (device::Wear::Since(since), at),
            Some((Some(State::Off(true)), at)) => (device::Wear::Off, at),
            Some(_) => return Err(InvalidSamples::Wear),
        };
        let samples =
            signal::Recording::new(wire.samples.iter().map(Track::try_from).collect::<Result<_, _>>()?)?;
        Ok(Self { stream: wire.stream_id.clone(), sequence: wire.sequence, samples, wear, wear_at })
    }
}

impl Batch {
    pub fn new(subject: &str, device: &str, batch: &device::Batch) -> Self {
        let state = match batch.wear {
            device::Wear::Unknown => None,
            device::Wear::Off => Some(State::Off(true)),
            device::Wear::Since(since) => Some(State::WornSinceUnixMicros(since)),
        };
        Self {
            subject: subject.to_owned(),
            device: device.to_owned(),
            stream_id: batch.stream.clone(),
            sequence: batch.sequence,
            samples: Recording::from(&batch.samples).samples,
            wear: state.map(|state| Wear { time_unix_micros: batch.wear_at, state: Some(state) }),
        }
    }
}
