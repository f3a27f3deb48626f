//! Several positions' samples on one clock.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{
    sample::{LONGEST_STEP, Sample},
    track::{BadSamples, Track},
};
use crate::{Micros, Position, SECOND};

/// Tracks of different positions on one clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    tracks: Vec<Track>,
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

    /// Over all tracks and sensors.
    pub fn sample_count(&self) -> usize {
        self.tracks.iter().map(|track| track.samples.len() + track.gyro.len()).sum()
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
            // It may begin with a gyroscope's sample.
            let span = from.max(start - LONGEST_STEP)..start + length;
            from = span.end;
            Some(self.slice(span))
        })
    }

    /// The slices between the gaps that all tracks share.
    pub fn stretches(&self) -> impl Iterator<Item = Self> + '_ {
        let times = self.tracks.iter().map(|track| track.samples.iter().map(|sample| sample.at)).kmerge();
        let spans = times
            .map(|at| (at, at))
            .coalesce(|a, b| if b.0 - a.1 <= LONGEST_STEP { Ok((a.0, b.1)) } else { Err((a, b)) });
        spans.map(|(first, last)| self.slice(first - LONGEST_STEP / 2..last + LONGEST_STEP / 2))
    }

    /// Only the tracks whose position `keep` allows.
    pub fn only(&self, keep: impl Fn(Position) -> bool) -> Self {
        Self { tracks: self.tracks.iter().filter(|track| keep(track.position)).cloned().collect() }
    }

    #[must_use]
    pub fn without_gyro(mut self) -> Self {
        self.tracks.iter_mut().for_each(|track| track.gyro.clear());
        self
    }

    /// The same recording, moved in time to start at `start`.
    pub fn starting_at(mut self, start: Micros) -> Self {
        let shift = start - self.start();
        for sample in self.tracks.iter_mut().flat_map(|track| track.samples.iter_mut().chain(&mut track.gyro))
        {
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
                    let own = &mut self.tracks[index];
                    append_fresh(&mut own.samples, track.samples);
                    append_fresh(&mut own.gyro, track.gyro);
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

fn append_fresh(samples: &mut Vec<Sample>, later: Vec<Sample>) {
    let end = samples.last().map_or(Micros::MIN, |sample| sample.at);
    samples.extend(later.into_iter().filter(|sample| sample.at >= end));
}
