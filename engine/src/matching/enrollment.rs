//! Finds the strides in an enrollment signal, and says what they cover.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use super::{
    Coverage, ENOUGH_SECONDS, GyroFault,
    found::{FoundStride, usable_seconds},
    gyro_check,
};
use crate::{
    BodyPart, Position,
    population::Population,
    signal::{Origin, RATE, Run, Signal, Take},
    stride::{Gate, Stride, WINDOW},
    trust::{Pairing, Sketch, StepPhase},
};

/// The usable movement that is kept of one position. More is thinned evenly.
pub const KEPT_SECONDS: f32 = 600.0;

/// The samples that one enrollment may bring, over all positions.
pub const MOST_SAMPLES: usize = 3_000_000;

/// Thinning may leave this much more, and must not thin that again when a model is rebuilt.
const THINNING_SLACK: f32 = 1.2;

/// Thinning keeps or drops blocks of this many ticks, at all positions together.
const BLOCK: i64 = 20 * RATE as i64;

/// An enrollment signal, cut down to its gait and analysed.
pub struct EnrolledStrides {
    signal: Signal,
    /// The strides that an operator enrolled.
    pub(super) positions: BTreeMap<Position, Vec<FoundStride>>,
    pub(super) vouched: BTreeMap<Position, Vec<FoundStride>>,
    unthinned: Option<Sketch>,
    /// Why a gyroscope was left out, at the positions where one was.
    gyro_faults: BTreeMap<Position, GyroFault>,
}

impl EnrolledStrides {
    pub fn new(signal: &Signal, population: &Population) -> Self {
        let mut positions = BTreeMap::<_, Vec<_>>::new();
        let mut vouched = BTreeMap::new();
        for (index, take) in signal.takes.iter().enumerate() {
            let found = if take.origin == Origin::Vouched { &mut vouched } else { &mut positions };
            for (position, runs) in take.positions() {
                let (part, gate) = (position.part(), &population.gate);
                let strides =
                    if take.is_cut { kept_strides(runs, part, gate) } else { Stride::gait(runs, part, gate) };
                let gait = strides.into_iter().map(|stride| FoundStride { take: index, stride });
                found.entry(position).or_default().extend(gait);
            }
        }
        let mut unthinned = None;
        if positions.values().any(|found| usable_seconds(found) > THINNING_SLACK * KEPT_SECONDS) {
            unthinned = Some(sketch(&positions));
            thin(&mut positions);
        }
        let signal = cut_to_strides(signal, [&positions, &vouched]);
        let mut gyro_faults = BTreeMap::new();
        for (position, found) in positions.iter_mut().chain(&mut vouched) {
            gyro_faults.extend(
                gyro_check::leave_out_faulty(&signal, *position, found).map(|fault| (*position, fault)),
            );
        }
        Self { signal, positions, vouched, unthinned, gyro_faults }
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
        let cover = |(position, found): (&Position, &Vec<FoundStride>)| {
            Coverage::of(*position, found, self.gyro_faults.get(position).copied())
        };
        self.positions.iter().map(cover).collect()
    }

    /// Whether part of the takes from `first_take` on is the very movement that `sketch` remembers.
    pub fn is_copy_of(&self, sketch: &Sketch, first_take: usize) -> bool {
        self.positions.values().any(|found| {
            sketch.knows(found.iter().filter(|found| found.take >= first_take).map(|found| &found.stride))
        })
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

/// Of runs that were cut to their gait, perhaps by another gate. What was let into a model stays in, so a window that
/// this gate doubts is left out only if others cover its ticks.
fn kept_strides(runs: &[Run], part: BodyPart, gate: &Gate) -> Vec<Stride> {
    let mut kept = Vec::new();
    for run in runs {
        let strides = Stride::all(std::slice::from_ref(run), part, gate).collect_vec();
        let passing =
            strides.iter().filter(|stride| stride.passes_gate()).map(|stride| stride.end).collect_vec();
        let is_covered = |stride: &Stride| {
            let next = passing.partition_point(|end| *end < stride.end);
            next > 0 && passing.get(next).is_some_and(|end| end - passing[next - 1] <= WINDOW as i64)
        };
        kept.extend(strides.into_iter().filter(|stride| stride.passes_gate() || !is_covered(stride)));
    }
    kept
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{simulate::Walker, stride::GateFeatures};

    #[test]
    fn a_stored_signal_stays_whole_under_a_gate_that_doubts_it() {
        let mut population = Population::clone(&Population::shipped());
        let whole = Signal::from_iter([&Walker::new(1, [BodyPart::Pocket]).walk(0.0..12.0)]);
        let first = EnrolledStrides::new(&whole, &population);
        let not_gait =
            |found: &FoundStride| GateFeatures::of(&found.stride.harmonics, BodyPart::Pocket).labelled(None);
        population.gate = Gate::fit(&first.positions.values().flatten().map(not_gait).collect_vec()).unwrap();
        let seconds = |signal| EnrolledStrides::new(signal, &population).coverage()[0].usable_seconds;
        assert_eq!(seconds(first.signal()), first.coverage()[0].usable_seconds);
        assert!(seconds(&whole) < ENOUGH_SECONDS);
    }
}
