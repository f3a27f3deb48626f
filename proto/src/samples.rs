//! Converts between samples on the wire and the engine's checked ones.

use stridegate_engine::{
    Micros, Position, SECOND, UnknownPosition, device,
    signal::{self, BadSamples, RATES, Sample, Track},
};

use crate::{Batch, Gyro, GyroUnit, Recording, Samples, Unit, Wear, wear::State};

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
    #[error("the gyroscope at {0}")]
    Gyro(Box<Self>),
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
        let times =
            times(position, wire.x.len(), wire.start_unix_micros, wire.rate_hz, &wire.offsets_micros)?;
        let track = Self::new(
            position,
            samples(position, &times, [&wire.x, &wire.y, &wire.z], unit.in_metres_per_second_squared())?,
        )?;
        let Some(gyro) = &wire.gyro else { return Ok(track) };
        let rates = rates(position, gyro, wire.start_unix_micros, times)
            .map_err(|why| InvalidSamples::Gyro(Box::new(why)))?;
        Ok(track.with_gyro(rates)?)
    }
}

/// `shared` are the accelerometer's times, which begin at `start`.
fn rates(
    position: Position,
    gyro: &Gyro,
    start: Micros,
    shared: Vec<Micros>,
) -> Result<Vec<Sample>, InvalidSamples> {
    let unit = match gyro.unit() {
        GyroUnit::Unspecified => return Err(InvalidSamples::NoUnit(position)),
        GyroUnit::RadiansPerSecond => signal::GyroUnit::RadiansPerSecond,
        GyroUnit::DegreesPerSecond => signal::GyroUnit::DegreesPerSecond,
    };
    let times = if gyro.rate_hz == 0.0 && gyro.offsets_micros.is_empty() && gyro.x.len() == shared.len() {
        shared.iter().map(|at| at.saturating_add(gyro.start_offset_micros)).collect()
    } else {
        times(
            position,
            gyro.x.len(),
            start.saturating_add(gyro.start_offset_micros),
            gyro.rate_hz,
            &gyro.offsets_micros,
        )?
    };
    samples(position, &times, [&gyro.x, &gyro.y, &gyro.z], unit.in_radians_per_second())
}

fn times(
    position: Position,
    count: usize,
    start: Micros,
    rate_hz: f64,
    offsets: &[Micros],
) -> Result<Vec<Micros>, InvalidSamples> {
    let is_even = rate_hz != 0.0;
    if offsets.len() != if is_even { 0 } else { count } {
        return Err(InvalidSamples::Timing(position));
    }
    if is_even && !RATES.contains(&(rate_hz as f32)) {
        return Err(BadSamples::Rate(position, rate_hz as f32).into());
    }
    let step = SECOND as f64 / rate_hz;
    let offset = |index: usize| if is_even { (index as f64 * step + 0.5) as Micros } else { offsets[index] };
    Ok((0..count).map(|index| start.saturating_add(offset(index))).collect())
}

fn samples(
    position: Position,
    times: &[Micros],
    [x, y, z]: [&[f32]; 3],
    scale: f32,
) -> Result<Vec<Sample>, InvalidSamples> {
    if y.len() != x.len() || z.len() != x.len() {
        return Err(InvalidSamples::Axes(position, x.len(), y.len(), z.len()));
    }
    let sample = |(index, at): (usize, &Micros)| Sample {
        at: *at,
        value: [x[index], y[index], z[index]].map(|value| value * scale),
    };
    Ok(times.iter().enumerate().map(sample).collect())
}

impl From<&Track> for Samples {
    fn from(track: &Track) -> Self {
        let gyro = track.gyro().first().map(|first| {
            let ([x, y, z], (rate_hz, offsets_micros)) = (axes(track.gyro()), timing(track.gyro()));
            let (unit, start_offset_micros) = (GyroUnit::RadiansPerSecond.into(), first.at - track.start());
            Gyro { unit, x, y, z, rate_hz, offsets_micros, start_offset_micros }
        });
        let ([x, y, z], (rate_hz, offsets_micros)) = (axes(track.samples()), timing(track.samples()));
        let (position, unit) = (track.position().to_string(), Unit::MetersPerSecondSquared.into());
        Self { position, unit, x, y, z, start_unix_micros: track.start(), rate_hz, offsets_micros, gyro }
    }
}

fn axes(samples: &[Sample]) -> [Vec<f32>; 3] {
    [0, 1, 2].map(|axis| samples.iter().map(|sample| sample.value[axis]).collect())
}

/// The rate if the steps are even, and otherwise the offsets from the first sample.
fn timing(samples: &[Sample]) -> (f64, Vec<Micros>) {
    let step = samples.get(1).map_or(0, |second| second.at - samples[0].at);
    let rate_hz = SECOND as f64 / step as f64;
    if RATES.contains(&(rate_hz as f32)) && samples.windows(2).all(|pair| pair[1].at - pair[0].at == step) {
        (rate_hz, Vec::new())
    } else {
        (0.0, samples.iter().map(|sample| sample.at - samples[0].at).collect())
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
