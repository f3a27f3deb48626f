//! Samples that have been checked. Nothing else reaches the rest of the engine.

use std::ops::{Range, RangeInclusive};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    order::put_in_order,
    sample::{LONGEST_STEP, Sample},
};
use crate::{Micros, Position, SECOND, seconds};

/// Sample rates that are supported, in Hz.
pub const RATES: RangeInclusive<f32> = 12.0..=500.0;

/// A rate worked out from timestamps may miss [`RATES`] by this factor: device clocks are loose.
const RATE_SLACK: f32 = 1.15;

/// About 200 g, beyond any sensor that is worn.
const LARGEST_VALUE: f32 = 2000.0;

/// Keeps all arithmetic on times far from overflow; about the year 4250.
const LATEST: Micros = 1 << 56;

/// One position's samples: at least one, all finite, in order of time, at a supported rate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    position: Position,
    samples: Vec<Sample>,
}

/// Tracks of different positions on one clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    tracks: Vec<Track>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadSamples {
    #[error("{0} has no samples")]
    Empty(Position),
    #[error("{0}: sample {1} is NaN or infinite")]
    NotFinite(Position, usize),
    #[error("{0}: sample {1} is over {LARGEST_VALUE} m/s²; check the unit")]
    TooLarge(Position, usize),
    #[error("{0}: the time of sample {1} is out of range; check its unit")]
    TimeOutOfRange(Position, usize),
    #[error(
        "{0}: a rate of {1:.1} Hz is outside 12-500 Hz; check the rate, and the unit and rounding of the times"
    )]
    Rate(Position, f32),
    #[error("{0} is given twice")]
    RepeatedPosition(Position),
}

impl Track {
    /// Checks `samples`, and mends rows out of order, repeated rows and a clock that jumps back.
    pub fn new(position: Position, mut samples: Vec<Sample>) -> Result<Self, BadSamples> {
        if samples.is_empty() {
            return Err(BadSamples::Empty(position));
        }
        for (index, sample) in samples.iter().enumerate() {
            if !sample.value.iter().all(|value| value.abs() <= LARGEST_VALUE) {
                return Err(match sample.value.iter().all(|value| value.is_finite()) {
                    true => BadSamples::TooLarge(position, index),
                    false => BadSamples::NotFinite(position, index),
                });
            }
            if !(-LATEST..LATEST).contains(&sample.at) {
                return Err(BadSamples::TimeOutOfRange(position, index));
            }
        }
        put_in_order(&mut samples);
        let track = Self { position, samples };
        track.check_rate()?;
        Ok(track)
    }

    /// From the samples of an earlier track, which need no second check.
    pub fn restored(position: Position, samples: Vec<Sample>) -> Self {
        Self { position, samples }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    pub fn start(&self) -> Micros {
        self.samples.first().map_or(0, |sample| sample.at)
    }

    pub fn end(&self) -> Micros {
        self.samples.last().map_or(0, |sample| sample.at)
    }

    /// Samples a second, not counting gaps, nor rows in which a logger holds a slower sensor's
    /// last value.
    pub fn rate(&self) -> f32 {
        let rows = rate_of(self.samples.iter());
        let changes = rate_of(self.samples.iter().dedup_by(|a, b| a.value == b.value));
        if (*RATES.start() / RATE_SLACK..0.6 * rows).contains(&changes) { changes } else { rows }
    }

    pub fn gaps(&self) -> usize {
        let bursts = self.samples.iter().map(|sample| sample.at).dedup_with_count().tuple_windows();
        bursts.filter(|((_, before), (burst, at))| at - before > LONGEST_STEP * *burst as Micros).count()
    }

    /// The share of samples that sit at the limit of the sensor's range.
    pub fn clipped_share(&self) -> f32 {
        const SMALLEST_RANGE: f32 = 1.9 * crate::GRAVITY;
        let peak = |sample: &Sample| sample.value.iter().fold(0.0, |peak, v| v.abs().max(peak));
        let limit = self.samples.iter().map(peak).fold(0.0, f32::max);
        let clipped = self.samples.iter().filter(|sample| peak(sample) >= 0.999 * limit).count();
        if limit < SMALLEST_RANGE || clipped < 3 {
            return 0.0;
        }
        clipped as f32 / self.samples.len() as f32
    }

    /// The samples within `span`, if there are any.
    pub fn slice(&self, span: Range<Micros>) -> Option<Self> {
        let index = |at| self.samples.partition_point(|sample| sample.at < at);
        let samples = self.samples.get(index(span.start)..index(span.end))?;
        (!samples.is_empty()).then(|| Self { position: self.position, samples: samples.to_vec() })
    }

    fn check_rate(&self) -> Result<(), BadSamples> {
        // A few samples, or one burst under one timestamp, say nothing about the rate.
        let count = self.samples.len();
        let overall = (count - 1) as f32 / seconds(self.end() - self.start());
        let too_fast = count > 500 && overall > RATES.end() * RATE_SLACK;
        let slow = |rate: f32| rate < RATES.start() / RATE_SLACK;
        let too_slow = count > 12 && slow(overall) && slow(rate_of(self.samples.iter()));
        if too_fast || too_slow { Err(BadSamples::Rate(self.position, overall)) } else { Ok(()) }
    }
}

/// Samples a second over the steps that are no gaps. Samples that share a timestamp are one burst.
fn rate_of<'a>(samples: impl Iterator<Item = &'a Sample>) -> f32 {
    let (mut count, mut time) = (0, 0);
    for ((_, before), (burst, at)) in samples.map(|s| s.at).dedup_with_count().tuple_windows() {
        if at - before <= LONGEST_STEP * burst as Micros {
            count += burst;
            time += at - before;
        }
    }
    if time == 0 { 0.0 } else { count as f32 / seconds(time) }
}

impl Recording {
    pub fn new(mut tracks: Vec<Track>) -> Result<Self, BadSamples> {
        tracks.sort_by_key(Track::position);
        match tracks.windows(2).find(|pair| pair[0].position == pair[1].position) {
            Some(pair) => Err(BadSamples::RepeatedPosition(pair[0].position)),
            None => Ok(Self { tracks }),
        }
    }

    pub fn tracks(&self) -> &[Track] {
        &self.tracks
    }

    /// Over all tracks.
    pub fn sample_count(&self) -> usize {
        self.tracks.iter().map(|track| track.samples.len()).sum()
    }

    pub fn positions(&self) -> impl Iterator<Item = Position> + Clone + '_ {
        self.tracks.iter().map(Track::position)
    }

    pub fn start(&self) -> Micros {
        self.tracks.iter().map(Track::start).min().unwrap_or(0)
    }

    pub fn end(&self) -> Micros {
        self.tracks.iter().map(Track::end).max().unwrap_or(0)
    }

    /// The samples within `span`. Tracks with none there are left out.
    pub fn slice(&self, span: Range<Micros>) -> Self {
        Self { tracks: self.tracks.iter().filter_map(|track| track.slice(span.clone())).collect() }
    }

    /// Consecutive slices, each spanning less than `length`. Gaps yield none.
    pub fn pieces(&self, length: Micros) -> impl Iterator<Item = Self> + '_ {
        let mut from = Micros::MIN;
        std::iter::from_fn(move || {
            let next = |track: &Track| {
                let index = track.samples.partition_point(|sample| sample.at < from);
                track.samples.get(index).map(|sample| sample.at)
            };
            let start = self.tracks.iter().filter_map(next).min()?;
            from = start + length;
            Some(self.slice(start..from))
        })
    }

    /// The slices between the gaps that all tracks share.
    pub fn stretches(&self) -> impl Iterator<Item = Self> + '_ {
        let times = self.tracks.iter().map(|track| track.samples.iter().map(|sample| sample.at)).kmerge();
        let spans = times
            .map(|at| (at, at))
            .coalesce(|a, b| if b.0 - a.1 <= LONGEST_STEP { Ok((a.0, b.1)) } else { Err((a, b)) });
        spans.map(|(first, last)| self.slice(first..last + 1))
    }

    /// Only the tracks whose position `keep` allows.
    pub fn only(&self, keep: impl Fn(Position) -> bool) -> Self {
        Self { tracks: self.tracks.iter().filter(|track| keep(track.position)).cloned().collect() }
    }

    /// The same recording, moved in time to start at `start`.
    pub fn starting_at(mut self, start: Micros) -> Self {
        let shift = start - self.start();
        for sample in self.tracks.iter_mut().flat_map(|track| &mut track.samples) {
            sample.at += shift;
        }
        self
    }

    /// The same recording, moved in time to end at `end`.
    pub fn ending_at(self, end: Micros) -> Self {
        let length = self.end() - self.start();
        self.starting_at(end - length)
    }

    /// Whether every track of `later` reaches past its position's end here.
    pub fn is_continued_by(&self, later: &Self) -> bool {
        let goes_on = |track: &Track| {
            self.tracks.iter().all(|own| {
                own.position != track.position
                    || track.end() > own.end() && track.start() > own.end() - SECOND
            })
        };
        later.tracks.iter().all(goes_on)
    }

    /// Adds the samples of `later` that do not go back in time.
    pub fn extend(&mut self, later: Self) {
        for track in later.tracks {
            match self.tracks.binary_search_by_key(&track.position, Track::position) {
                Err(index) => self.tracks.insert(index, track),
                Ok(index) => {
                    let end = self.tracks[index].end();
                    let fresh = track.samples.into_iter().filter(|sample| sample.at >= end);
                    self.tracks[index].samples.extend(fresh);
                }
            }
        }
    }

    /// Separate recordings played one after the other, with a gap between them.
    pub fn in_sequence(recordings: impl IntoIterator<Item = Self>) -> Self {
        let join = |mut all: Self, next: Self| {
            all.extend(next.starting_at(all.end() + 2 * LONGEST_STEP));
            all
        };
        recordings.into_iter().reduce(join).unwrap_or_default()
    }
}
