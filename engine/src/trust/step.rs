//! Tells whether two sensors are on one body.
//!
//! On one body, each harmonic at one position keeps a fixed phase to the same harmonic at another:
//! the legs half a stride apart, the trunk in between. Two bodies, or two stretches of one walk,
//! meet at another phase and drift.

use std::{f32::consts::TAU, sync::LazyLock};

use rustfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};

use crate::{Position, stride::Harmonics};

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

/// Lags between two sensors' clocks that are forgiven, in seconds.
const CLOCK_LAGS: [f32; 5] = [-0.03, -0.015, 0.0, 0.015, 0.03];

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

/// The mean phase lead of one position over another at each harmonic. Its length is one where the
/// lead never varies.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Timing([[f32; 2]; ORDERS]);

impl StepPhase {
    pub(crate) fn of(stride: &Harmonics) -> Self {
        let phase = |k: usize| (stride.motion[2][k].arg() / TAU * 256.0 + 256.5) as u32 as u8;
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

    /// Whether simultaneous `phases` of the two positions keep step as they did at enrollment. Where
    /// they kept none then, one cadence has to do.
    pub fn keeps_step(&self, phases: &[(StepPhase, StepPhase)]) -> bool {
        let Some((first, _)) = phases.first() else { return false };
        if self.timings.is_empty() {
            return 2 * phases.iter().filter(|(a, b)| a.shares_cadence(*b)).count() > phases.len();
        }
        let timing = Timing::of(phases);
        let agrees = |enrolled: &Timing| {
            CLOCK_LAGS.iter().any(|lag| timing.agreement(enrolled, lag / first.period) > IN_STEP)
        };
        self.timings.iter().any(agrees)
    }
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
