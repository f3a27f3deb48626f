//! Tells whether two sensors are on one body.
//!
//! On one body, each harmonic at one position keeps a fixed phase to the same harmonic at another:
//! the legs half a stride apart, the trunk in between. Two bodies, or two stretches of one walk,
//! meet at another phase and drift.
//!
//! A phone and a watch have clocks of their own, so two different parts may keep their timing at any steady
//! offset. Left and right may not: a mirrored copy of one would pass for the other.

use std::{f32::consts::TAU, sync::LazyLock};

use rustfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};

use crate::{Micros, Position, SECOND, seconds, stride::Harmonics};

const ORDERS: usize = 4;

/// Simultaneous windows, two a second, that one timing is learned from, and that make a pairing.
const STRETCH: usize = 16;
const FEWEST: usize = 4;

const MOST_TIMINGS: usize = 6;

/// Periods that differ by more than this factor are not one body's.
const SAME_CADENCE: f32 = 1.08;

/// Below this strength a timing is noise.
const LOCKED: f32 = 1.0;

/// The agreement with an enrolled timing that counts as keeping step.
const IN_STEP: f32 = 0.75;

/// Lags are tried in these steps, and two either way are forgiven between any two sensors.
const LAG_STEP: Micros = 15_000;
const FORGIVEN_STEPS: Micros = 2;

const LARGEST_OFFSET: Micros = SECOND;

/// With fewer windows, some offset would fit by chance.
const FEWEST_FOR_OFFSET: usize = 4;

static TURNS: LazyLock<[Complex32; 256]> =
    LazyLock::new(|| std::array::from_fn(|phase| Complex32::cis(TAU * phase as f32 / 256.0)));

/// The period of a window, and the phases of its vertical movement in 256ths of a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepPhase {
    pub period: f32,
    pub phases: [u8; ORDERS],
}

/// Two positions that were enrolled together, and how they kept step in each way of moving.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pairing {
    pub positions: [Position; 2],
    timings: Vec<Timing>,
}

/// Two positions that move as one body does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct InStep {
    pub positions: [Position; 2],
    /// How far the second one's clock is ahead of the first one's, beyond what it was at enrollment.
    pub clock_offset: Micros,
}

/// One position's phases, each with when its window ended.
pub(super) type Phases = [(Micros, StepPhase)];

/// The mean phase lead of one position over another at each harmonic. Its length is one where the
/// lead never varies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Timing([[f32; 2]; ORDERS]);

impl StepPhase {
    pub(crate) fn of(stride: &Harmonics) -> Self {
        let phase = |k: usize| (stride.acceleration.motion[2][k].arg() / TAU * 256.0 + 256.5) as u32 as u8;
        Self { period: stride.pace.period, phases: std::array::from_fn(phase) }
    }

    /// The phase as it would be found `seconds` later.
    pub(crate) fn after(self, seconds: f32) -> Self {
        let turn = |k: usize| (256.0 * (k + 1) as f32 * seconds / self.period) as i32 as u8;
        Self { phases: std::array::from_fn(|k| self.phases[k].wrapping_add(turn(k))), ..self }
    }

    fn shares_cadence(self, other: Self) -> bool {
        self.period.max(other.period) < SAME_CADENCE * self.period.min(other.period)
    }
}

impl InStep {
    pub fn has(&self, position: Position) -> bool {
        self.positions.contains(&position)
    }
}

impl Pairing {
    /// None if the two were hardly worn at the same time.
    pub fn learn(positions: [Position; 2], phases: &[(StepPhase, StepPhase)]) -> Option<Self> {
        let mut groups: Vec<Vec<(StepPhase, StepPhase)>> = Vec::new();
        for stretch in phases.chunks(STRETCH).filter(|stretch| stretch.len() >= FEWEST) {
            let timing = Timing::of(stretch);
            if timing.strength() >= LOCKED {
                let like = |group: &&mut Vec<_>| timing.agreement(&Timing::of(group), 0.0) > IN_STEP;
                match groups.iter_mut().find(like) {
                    Some(group) => group.extend(stretch),
                    None => groups.push(stretch.to_vec()),
                }
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let timings = groups.iter().take(MOST_TIMINGS).map(|group| Timing::of(group)).collect();
        (phases.len() >= FEWEST).then_some(Self { positions, timings })
    }

    /// Whether the two kept one timing throughout, as they do in one walk of one body.
    pub fn is_locked(&self) -> bool {
        matches!(self.timings[..], [timing] | [timing, _] if timing.strength() >= 2.0 * LOCKED)
    }

    pub fn other_than(&self, position: Position) -> Option<Position> {
        let [a, b] = self.positions;
        [(a, b), (b, a)].into_iter().find(|(own, _)| *own == position).map(|(_, other)| other)
    }

    /// Left and right of one part, or parts so alike that one's signal could pass for the other's.
    pub fn is_one_family(&self) -> bool {
        self.positions[0].family() == self.positions[1].family()
    }

    /// Whether the two positions keep step as they did at enrollment. Where they kept none then, one cadence
    /// has to do.
    pub(super) fn in_step(&self, first: &Phases, second: &Phases) -> Option<InStep> {
        let at_offset = |clock_offset| InStep { positions: self.positions, clock_offset };
        let phases = simultaneous(first, second, 0);
        if phases.len() < 2 {
            return None;
        }
        if self.timings.is_empty() {
            let shared = phases.iter().filter(|(a, b)| a.shares_cadence(*b)).count();
            return (2 * shared > phases.len()).then_some(at_offset(0));
        }
        if self.best_lag(&phases, FORGIVEN_STEPS).agreement > IN_STEP {
            return Some(at_offset(0));
        }
        if self.is_one_family() || phases.len() < FEWEST_FOR_OFFSET {
            return None;
        }

        // Phases tell the offset only to within whole strides. Each stride is a little early or late, and
        // at the true offset both positions are so together.
        let stride = (mean_period(&phases) * SECOND as f32) as Micros;
        let within_a_stride = self.best_lag(&phases, stride / 2 / LAG_STEP).lag;
        let tried = [0, -1, 1].map(|strides| within_a_stride + strides * stride).into_iter();
        let refined =
            tried.filter(|offset| offset.abs() <= LARGEST_OFFSET + FORGIVEN_STEPS * LAG_STEP).map(|offset| {
                let fit = self.best_lag(&simultaneous(first, second, offset), FORGIVEN_STEPS);
                Lag { lag: offset + fit.lag, ..fit }
            });
        let best = refined.max_by(|a, b| a.agreement.total_cmp(&b.agreement))?;
        (best.agreement > IN_STEP).then_some(at_offset(best.lag))
    }

    /// Within so many steps either way.
    fn best_lag(&self, phases: &[(StepPhase, StepPhase)], steps: Micros) -> Lag {
        let mut best = Lag { lag: 0, agreement: 0.0 };
        let (timing, period) = (Timing::of(phases), mean_period(phases));
        for lag in (-steps..=steps).map(|step| step * LAG_STEP) {
            for enrolled in &self.timings {
                let agreement = timing.agreement(enrolled, -seconds(lag) / period);
                if agreement > best.agreement {
                    best = Lag { lag, agreement };
                }
            }
        }
        best
    }
}

struct Lag {
    lag: Micros,
    agreement: f32,
}

/// Each of `first` with the phase that `second` had then, if its clock is `offset` ahead.
fn simultaneous(first: &Phases, second: &Phases, offset: Micros) -> Vec<(StepPhase, StepPhase)> {
    let with_nearest = |(at, phase): &(Micros, StepPhase)| {
        let (other_at, other) = second.iter().min_by_key(|(other_at, _)| (at + offset - other_at).abs())?;
        let lag = at + offset - other_at;
        (lag.abs() <= 3 * SECOND / 4).then(|| (*phase, other.after(seconds(lag))))
    };
    first.iter().filter_map(with_nearest).collect()
}

fn mean_period(phases: &[(StepPhase, StepPhase)]) -> f32 {
    phases.iter().map(|(first, _)| first.period).sum::<f32>() / phases.len() as f32
}

impl Timing {
    fn of(phases: &[(StepPhase, StepPhase)]) -> Self {
        Self(std::array::from_fn(|k| {
            let together = phases.iter().filter(|(a, b)| a.shares_cadence(*b));
            let leads = together.map(|(a, b)| TURNS[usize::from(a.phases[k].wrapping_sub(b.phases[k]))]);
            let mean = leads.sum::<Complex32>() / phases.len() as f32;
            [mean.re, mean.im]
        }))
    }

    fn strength(&self) -> f32 {
        self.0.as_flattened().iter().map(|value| value * value).sum()
    }

    /// One where `self`, delayed by `lag` strides, repeats `enrolled`; near zero by chance.
    fn agreement(&self, enrolled: &Self, lag: f32) -> f32 {
        let along = |k: usize| {
            let [own, known] = [self.0[k], enrolled.0[k]].map(|[re, im]| Complex32::new(re, im));
            let delay = TURNS[usize::from((256.0 * (k + 1) as f32 * lag) as i32 as u8)];
            (own * delay * known.conj()).re
        };
        (0..ORDERS).map(along).sum::<f32>() / enrolled.strength()
    }
}
