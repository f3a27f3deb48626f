//! The recordings that a model is made from.

use serde::{Deserialize, Serialize};

use super::{
    grid::Grid,
    recording::Recording,
    run::{RATE, Run},
    track::Track,
};
use crate::Position;

/// A vouched take is kept until this much newer vouched movement has come.
const VOUCHED_TICKS: usize = 300 * RATE;

/// A resampled recording: positions on one clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Take {
    pub origin: Origin,
    /// Whether it has been cut to its gait. What was once let into a model stays in.
    pub is_cut: bool,
    pub positions: Vec<(Position, Vec<Run>)>,
}

/// On whose word a take is the subject's, which limits what a model may learn from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    /// An operator's first enrollment. It sets what must be worn.
    #[default]
    Enrolled,
    /// An operator added it later.
    Added,
    /// It matched after a vouch.
    Vouched,
}

/// The takes that a model is made from, oldest first. It is kept so that a later engine can
/// retrain without calling anyone back.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub takes: Vec<Take>,
}

impl Take {
    pub fn runs(&self, position: Position) -> Option<&[Run]> {
        self.positions().find(|(worn, _)| *worn == position).map(|(_, runs)| runs)
    }

    /// Of the position that has most.
    pub(crate) fn ticks(&self) -> usize {
        let length = |runs: &[Run]| runs.iter().map(|run| run.ticks().count()).sum();
        self.positions().map(|(_, runs)| length(runs)).max().unwrap_or(0)
    }

    pub fn positions(&self) -> impl Iterator<Item = (Position, &[Run])> {
        self.positions.iter().map(|(position, runs)| (*position, runs.as_slice()))
    }
}

impl Signal {
    /// Adds `takes`. Vouched ones push out older vouched ones, and nothing else.
    pub fn add(&mut self, takes: Vec<Take>, origin: Origin) {
        self.takes.extend(takes.into_iter().map(|take| Take { origin, ..take }));
        let mut newer_ticks = 0;
        for index in (0..self.takes.len()).rev() {
            if self.takes[index].origin == Origin::Vouched {
                let ticks = self.takes[index].ticks();
                if newer_ticks >= VOUCHED_TICKS {
                    self.takes.remove(index);
                }
                newer_ticks += ticks;
            }
        }
    }
}

impl From<&Recording> for Take {
    fn from(recording: &Recording) -> Self {
        let resampled = |track: &Track| {
            let mut runs = Vec::new();
            Grid::default().push(recording.start(), track, &mut runs);
            (track.position(), runs)
        };
        Self {
            origin: Origin::default(),
            is_cut: false,
            positions: recording.tracks().iter().map(resampled).collect(),
        }
    }
}

impl<'a> FromIterator<&'a Recording> for Signal {
    fn from_iter<I: IntoIterator<Item = &'a Recording>>(recordings: I) -> Self {
        Self { takes: recordings.into_iter().map(Take::from).collect() }
    }
}
