//! The walk that ended in today's strong login, as a template beside the model's.
//!
//! Other trousers change a pocket's signal as much as another person does. So a device keeps the patterns
//! of its last minute of walking, and a login on that device says whose they were.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::replay::{PRINT_BYTES, Sketch};
use crate::{
    MINUTE, Micros, Position, SECOND,
    lanes::WIDTH,
    matching::{ENOUGH_SECONDS, PackedPattern, Typical},
    signal::TICK,
    stride::{OPEN_FOR, Pace},
};

/// A longer stop ends a walk.
const LONGEST_STOP: Micros = 20 * SECOND;

/// Between the strides that are kept, as nearer ones overlap too much to add anything.
const SPACING: Micros = 3 * SECOND / 2;

/// The model explains a stride with a higher score as well as a pattern of its own would.
pub(super) const WELL_KNOWN: f32 = 0.6;

/// Of a position's walk, against replays.
const SKETCH_BYTES: usize = 120 * PRINT_BYTES;

/// Of all the walks that were a day's templates.
const DAYS_SKETCH_BYTES: usize = 16 * SKETCH_BYTES;

/// A stride that was checked for a replay, and found new.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct WalkedStride {
    pub at: Micros,
    /// The enrolled position that it was compared with.
    pub position: Position,
    /// The seconds that it adds to the walk.
    pub seconds: f32,
    pub pace: Pace,
    /// None if it would add nothing to the model's.
    pub pattern: Option<PackedPattern>,
}

/// The end of a device's last walk, whoever's that was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LastWalk {
    ended_at: Option<Micros>,
    /// Its length at each position.
    seconds: Vec<(Position, f32)>,
    strides: Vec<WalkedStride>,
    /// The replay memory keeps only what is like the subject, which this walk may not be yet.
    sketch: Sketch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TodaysTemplate {
    positions: Vec<TodaysPosition>,
    sketch: Sketch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct TodaysPosition {
    position: Position,
    pub typical: Typical,
    pub paces: Vec<Pace>,
}

impl LastWalk {
    pub fn ended_at(&self) -> Option<Micros> {
        self.ended_at
    }

    pub(super) fn extend(&mut self, strides: Vec<WalkedStride>, prints: Sketch) {
        for stride in strides {
            match self.ended_at.map(|end| stride.at - end) {
                // What is dated back is not the last walk.
                Some(since) if since < -OPEN_FOR * TICK => continue,
                Some(since) if since > LONGEST_STOP => *self = Self::default(),
                _ => {}
            }
            self.add(stride);
        }
        self.sketch.continue_with(prints, SKETCH_BYTES);
    }

    fn add(&mut self, stride: WalkedStride) {
        self.ended_at = self.ended_at.max(Some(stride.at));
        match self.seconds.iter_mut().find(|(position, _)| *position == stride.position) {
            Some((_, seconds)) => *seconds += stride.seconds,
            None => self.seconds.push((stride.position, stride.seconds)),
        }
        self.strides.retain(|kept| stride.at - kept.at < MINUTE);
        let last = self.strides.iter().rfind(|kept| kept.position == stride.position);
        if stride.pattern.is_some() && last.is_none_or(|last| stride.at - last.at >= SPACING) {
            self.strides.push(stride);
        }
    }

    /// None if the walk was too short. The walk of an `earlier` template stays known as a replay.
    pub(crate) fn into_template(self, earlier: Option<&TodaysTemplate>) -> Option<TodaysTemplate> {
        let mut positions = Vec::new();
        for (position, _) in self.seconds.iter().filter(|(_, seconds)| *seconds >= ENOUGH_SECONDS) {
            let own = self.strides.iter().rev().filter(|stride| stride.position == *position);
            let patterns = own
                .clone()
                .filter_map(|stride| stride.pattern.as_ref())
                .map(PackedPattern::unpacked)
                .collect_vec();
            let mut typical = Typical::default();
            typical.learn(patterns, WIDTH);
            positions.push(TodaysPosition {
                position: *position,
                typical,
                paces: own.map(|stride| stride.pace).collect(),
            });
        }
        let mut sketch = earlier.map(|earlier| earlier.sketch.clone()).unwrap_or_default();
        sketch.append(self.sketch, DAYS_SKETCH_BYTES);
        (!positions.is_empty()).then_some(TodaysTemplate { positions, sketch })
    }
}

impl TodaysTemplate {
    pub(crate) fn sketch(&self) -> &Sketch {
        &self.sketch
    }

    pub(super) fn at(&self, position: Position) -> Option<&TodaysPosition> {
        self.positions.iter().find(|own| own.position == position)
    }
}
