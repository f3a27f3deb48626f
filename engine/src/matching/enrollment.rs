//! Finds the strides in an enrollment signal, and says what they cover.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    Position,
    population::Population,
    signal::{Origin, RATE, Run, Signal, Take},
    stride::{Activity, HOP, Stride, WINDOW},
    trust::{Pairing, Sketch, StepPhase},
};

/// The usable movement that a position needs to be enrolled.
pub const ENOUGH_SECONDS: f32 = 10.0;

/// The usable movement that is kept of one position. More is thinned evenly.
pub const KEPT_SECONDS: f32 = 600.0;

/// The samples that one enrollment may bring, over all positions.
pub const MOST_SAMPLES: usize = 3_000_000;

/// Thinning may leave this much more, and must not thin that again when a model is rebuilt.
const THINNING_SLACK: f32 = 1.2;

/// Thinning keeps or drops blocks of this many ticks, at all positions together.
const BLOCK: i64 = 20 * RATE as i64;

/// Of a gait, less than this is a passing moment or a mistake of the gate.
const COVERED_SECONDS: f32 = 5.0;

/// An enrollment signal, cut down to its gait and analysed.
pub struct EnrolledStrides {
    signal: Signal,
    /// The strides that an operator enrolled.
    pub(super) positions: BTreeMap<Position, Vec<FoundStride>>,
    pub(super) vouched: BTreeMap<Position, Vec<FoundStride>>,
    unthinned: Option<Sketch>,
}

/// A stride, and the take it is in.
pub(super) struct FoundStride {
    pub take: usize,
    pub stride: Stride,
}

/// What an enrollment holds of one position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub position: Position,
    pub usable_seconds: f32,
    pub gaits: Vec<Gait>,
}

/// Paces and activities, as they are named to the person who enrolls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gait {
    Slow,
    Usual,
    Brisk,
    Running,
    Stairs,
    Cycling,
}

impl EnrolledStrides {
    pub fn new(signal: &Signal, population: &Population) -> Self {
        let mut positions = BTreeMap::<_, Vec<_>>::new();
        let mut vouched = BTreeMap::new();
        for (index, take) in signal.takes.iter().enumerate() {
            let found = if take.origin == Origin::Vouched { &mut vouched } else { &mut positions };
            for (position, runs) in take.positions() {
                let (part, gate) = (position.part(), &population.gate);
                let strides = if take.is_cut {
                    Stride::all(runs, part, gate).filter(Stride::passes_gate).collect()
                } else {
                    Stride::gait(runs, part, gate)
                };
                let gait = strides.into_iter().map(|stride| FoundStride { take: index, stride });
                found.entry(position).or_default().extend(gait);
            }
        }
        let mut unthinned = None;
        if positions.values().any(|found| usable_seconds(found) > THINNING_SLACK * KEPT_SECONDS) {
            unthinned = Some(sketch(&positions));
            thin(&mut positions);
        }
        Self { signal: cut_to_strides(signal, [&positions, &vouched]), positions, vouched, unthinned }
    }

    /// If the signal was thinned, all of it as it was. A model knows only the rest as replays.
    pub fn unthinned(&self) -> Option<&Sketch> {
        self.unthinned.as_ref()
    }

    /// The part of the signal that is worth keeping.
    pub fn signal(&self) -> &Signal {
        &self.signal
    }

    pub fn coverage(&self) -> Vec<Coverage> {
        let cover = |(position, found): (&Position, &Vec<FoundStride>)| Coverage {
            position: *position,
            usable_seconds: usable_seconds(found),
            gaits: gaits(found),
        };
        self.positions.iter().map(cover).collect()
    }

    /// Whether the first enrollment had a position that was enough on its own.
    pub(super) fn began_with_a_lone_position(&self) -> bool {
        let is_first = |found: &&FoundStride| self.signal.takes[found.take].origin == Origin::Enrolled;
        let first = self
            .positions
            .iter()
            .map(|(position, found)| (*position, found.iter().take_while(is_first).count()));
        let first: Vec<_> = first
            .map(|(position, count)| (position, &self.positions[&position][..count]))
            .filter(|(_, found)| usable_seconds(found) >= ENOUGH_SECONDS)
            .collect();
        let pairs = first
            .iter()
            .array_combinations()
            .filter_map(|[(a, own), (b, other)]| pairing([*a, *b], own, other));
        let paired = pairs.flat_map(|pairing| pairing.positions).map(Position::family).collect_vec();
        first.iter().any(|(position, _)| !paired.contains(&position.family()))
    }

    /// Whether two positions were moved by one body at one time, as far as their timing shows.
    pub fn keep_step(&self, a: Position, b: Position) -> bool {
        self.pairing(a, b).is_some_and(|pairing| pairing.is_locked())
    }

    pub(super) fn pairing(&self, a: Position, b: Position) -> Option<Pairing> {
        pairing([a, b], self.positions.get(&a)?, self.positions.get(&b)?)
    }

    /// The run that holds `found`.
    pub(super) fn run(&self, position: Position, found: &FoundStride) -> Option<&Run> {
        let runs = self.signal.takes[found.take].runs(position)?;
        runs.get(runs.partition_point(|run| run.ticks().end < found.stride.end))
    }
}

impl Coverage {
    pub fn missing_seconds(&self) -> f32 {
        (ENOUGH_SECONDS - self.usable_seconds).max(0.0)
    }

    /// Walking paces that are not covered. A model that has all three holds up best on other days.
    pub fn missing_paces(&self) -> impl Iterator<Item = Gait> + '_ {
        [Gait::Slow, Gait::Usual, Gait::Brisk].into_iter().filter(|gait| !self.gaits.contains(gait))
    }
}

impl Gait {
    pub fn name(self) -> &'static str {
        ["slow", "usual", "brisk", "running", "stairs", "cycling"][self as usize]
    }
}

pub(super) fn usable_seconds(found: &[FoundStride]) -> f32 {
    let added = |(before, next): (&FoundStride, &FoundStride)| match before.take == next.take {
        true => (next.stride.end - before.stride.end).min(WINDOW as i64),
        false => WINDOW as i64,
    };
    let first = found.first().map_or(0, |_| WINDOW as i64);
    (first + found.iter().tuple_windows().map(added).sum::<i64>()) as f32 / RATE as f32
}

/// Slow and brisk are relative to the person's own median walk.
fn gaits(found: &[FoundStride]) -> Vec<Gait> {
    let strides = || found.iter().map(|f| (f.stride.votes.likeliest(), f.stride.harmonics.pace.period));
    let walks = strides().filter(|(activity, _)| *activity == Activity::Walking);
    let periods: Vec<f32> = walks.map(|(_, period)| period).sorted_by(f32::total_cmp).collect();
    let usual = periods.get(periods.len() / 2).copied().unwrap_or(1.0);
    let gait = |(activity, period): (Activity, f32)| match activity {
        Activity::Walking if period > 1.07 * usual => Gait::Slow,
        Activity::Walking if period < 0.94 * usual => Gait::Brisk,
        Activity::Walking => Gait::Usual,
        Activity::Running => Gait::Running,
        Activity::Stairs => Gait::Stairs,
        Activity::Cycling => Gait::Cycling,
    };
    let least = (COVERED_SECONDS * RATE as f32 / HOP as f32) as usize;
    let counted = strides().map(gait).sorted().dedup_with_count();
    counted.filter(|(count, _)| *count >= least).map(|(_, gait)| gait).collect()
}

fn pairing(positions: [Position; 2], first: &[FoundStride], second: &[FoundStride]) -> Option<Pairing> {
    let when = |found: &FoundStride| (found.take, found.stride.end);
    let phase = |found: &FoundStride| StepPhase::of(&found.stride.harmonics);
    let both = first.iter().merge_join_by(second, |a, b| when(a).cmp(&when(b)));
    let phases: Vec<_> = both.filter_map(|both| both.both()).map(|(a, b)| (phase(a), phase(b))).collect();
    Pairing::learn(positions, &phases)
}

fn sketch(positions: &BTreeMap<Position, Vec<FoundStride>>) -> Sketch {
    let mut sketch = Sketch::default();
    for (position, found) in positions {
        sketch.add_enrolled(*position, found.iter().map(|found| &found.stride));
    }
    sketch
}

fn thin(positions: &mut BTreeMap<Position, Vec<FoundStride>>) {
    let block = |found: &FoundStride| (found.take, found.stride.end.div_euclid(BLOCK));
    let blocks: BTreeSet<_> = positions.values().flatten().map(block).collect();
    // Positions that were worn together must stay so, or one of them would become enough.
    let counts = positions.values().map(|found| found.iter().counts_by(block)).collect_vec();
    let fullest_shared = |[a, b]: [&HashMap<_, usize>; 2]| {
        a.iter().filter_map(|(block, count)| Some((*count.min(b.get(block)?), *block))).max()
    };
    let shared: BTreeSet<_> =
        counts.iter().array_combinations().filter_map(fullest_shared).map(|(_, block)| block).collect();
    for found in positions.values_mut() {
        let share = KEPT_SECONDS / usable_seconds(found);
        if share < 1.0 {
            let kept_before = |index: usize| (index as f32 * share).ceil();
            let numbered = blocks.iter().enumerate();
            let kept: BTreeSet<_> =
                numbered.filter(|(n, _)| kept_before(n + 1) > kept_before(*n)).map(|(_, b)| b).collect();
            found.retain(|found| kept.contains(&block(found)) || shared.contains(&block(found)));
        }
    }
}

fn cut_to_strides(signal: &Signal, found: [&BTreeMap<Position, Vec<FoundStride>>; 2]) -> Signal {
    let cut = |index: usize, position: Position, runs: &[Run]| {
        let own = found
            .iter()
            .filter_map(|found| found.get(&position))
            .flatten()
            .filter(|found| found.take == index);
        own.map(|found| found.stride.end - WINDOW as i64..found.stride.end)
            .coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) })
            .map(|span| runs[runs.partition_point(|run| run.ticks().end < span.end)].slice(span))
            .collect()
    };
    let take = |(index, take): (usize, &Take)| Take {
        origin: take.origin,
        is_cut: true,
        positions: take.positions().map(|(position, runs)| (position, cut(index, position, runs))).collect(),
    };
    Signal { takes: signal.takes.iter().enumerate().map(take).collect() }
}
