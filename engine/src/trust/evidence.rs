//! The scored strides of one subject on one device.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Reason, StepPhase};
use crate::{Micros, Position, SECOND, signal::TICK, stride::WINDOW};

/// How far in the future a sample may lie.
pub const CLOCK_TOLERANCE: Micros = 10 * SECOND;

/// The movement that is kept. Time without movement does not push anything out.
const KEPT: Micros = 30 * SECOND;

/// How long a trail runs before it can be checked for a replay.
const TRAIL_START: Micros = 3 * SECOND / 2;

/// One scored window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoredWindow {
    /// When the window ended.
    pub at: Micros,
    /// The ticks before `at` that this window stands for, and no other.
    pub span: u8,
    /// The ticks of the window that no earlier one held.
    pub fresh: u8,
    /// The enrolled position that it was compared with.
    pub position: Position,
    pub score: f32,
    /// From zero to one: how much the score can be relied on.
    pub quality: f32,
    /// What was never enrolled about this way of moving, if anything.
    pub novelty: Option<Reason>,
    /// None where the movement was too short to tell.
    pub replayed: Option<bool>,
    pub phase: StepPhase,
}

/// What some samples showed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Observation {
    pub(super) windows: Vec<ScoredWindow>,
    /// When the last sample was taken.
    pub(super) heard: Micros,
    /// Why gait that was seen could not be scored.
    pub(super) obstacle: Option<Reason>,
    /// At each position, when the stream first looked more like a stranger's than the subject's.
    pub(super) first_doubts: Vec<(Position, Micros)>,
    /// Whether there was gait whose date cannot be trusted.
    pub(super) is_misdated: bool,
    /// Whether there was gait. It says nothing of whose, so a gateway may be told.
    pub usable: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// In order of time, then position.
    pub windows: Vec<ScoredWindow>,
    pub heard: Micros,
    pub obstacle: Option<Reason>,
}

impl ScoredWindow {
    fn covers(&self) -> Range<Micros> {
        self.at - Micros::from(self.span) * TICK..self.at
    }
}

impl Observation {
    /// `likeness` is the running mean of its sensor's scores. A window that is not trusted can speak
    /// against the subject, but not for them.
    pub(super) fn add(&mut self, window: ScoredWindow, likeness: f32, is_trusted: bool) {
        const STRANGER: f32 = -0.25;
        if likeness < 0.0 && self.first_doubts.iter().all(|(position, _)| *position != window.position) {
            self.first_doubts.push((window.position, window.at));
        }
        if is_trusted || (window.score < 0.0 && likeness < STRANGER) {
            self.windows.push(window);
        }
    }

    /// What would have been seen at the positions that `worn` allows, within `span`.
    pub fn subset(&self, worn: impl Fn(Position) -> bool, span: Range<Micros>) -> Self {
        let within = |window: &&ScoredWindow| worn(window.position) && span.contains(&window.at);
        let windows = self.windows.iter().filter(within).cloned().collect();
        Self { windows, heard: self.heard.min(span.end), first_doubts: Vec::new(), ..*self }
    }

    /// The seconds that were scored, at the position that has most.
    pub(super) fn seconds(&self) -> f32 {
        scored_seconds(self.windows.iter())
    }

    /// The same of the activities that were enrolled, at any pace and however the sensor is carried.
    pub(crate) fn comparable_seconds(&self) -> f32 {
        scored_seconds(
            self.windows.iter().filter(|window| window.novelty != Some(Reason::UnenrolledActivity)),
        )
    }

    pub(crate) fn has_windows(&self) -> bool {
        !self.windows.is_empty()
    }

    pub fn has_replay(&self) -> bool {
        self.windows.iter().any(|window| window.replayed == Some(true))
    }

    /// Puts one score from another matcher in place of every stride's; with none, nothing was scored.
    pub fn rescore(&mut self, score: Option<f32>) {
        self.windows.retain_mut(|window| score.map(|score| window.score = score).is_some());
    }

    /// Whether the movement is the subject's throughout: it matches on average, and no few seconds at
    /// any position are someone else's. None if some of it could not be compared.
    pub fn resembles(&self) -> Option<bool> {
        const STRETCH: usize = 6;
        const STRANGE: f32 = -0.3;
        let mean = |windows: &[&ScoredWindow]| {
            windows.iter().map(|window| window.score).sum::<f32>() / windows.len() as f32
        };
        let mut windows: Vec<_> = self.windows.iter().collect();
        windows.sort_by_key(|window| window.position);
        let positions = windows.chunk_by(|a, b| a.position == b.position);
        let mut stretches = positions.flat_map(|own| own.windows(STRETCH.min(own.len())));
        let matches = mean(&windows) > 0.0 && stretches.all(|stretch| mean(stretch) > STRANGE);
        let familiar = 2 * windows.iter().filter(|window| window.novelty.is_none()).count() > windows.len();
        (self.obstacle.is_none() && (matches || familiar)).then_some(matches)
    }
}

impl Evidence {
    pub fn absorb(&mut self, seen: Observation) {
        self.heard = self.heard.max(seen.heard);
        if seen.usable {
            self.obstacle = seen.obstacle;
        }
        for window in seen.windows {
            self.add(window);
        }
        let kept = self.ages().take_while(|(_, age)| *age <= KEPT).count();
        self.windows.drain(..self.windows.len() - kept);
    }

    /// Forgets what spoke for the subject, as when the model that scored it is replaced. The stumbles
    /// of a walk that matched go too, as on their own they would look like a stranger's.
    pub fn withdraw_trust(&mut self) {
        let latest = self.ages().take_while(|(_, age)| *age <= 4 * SECOND);
        let was_matching = latest.map(|(window, _)| window.score).sum::<f32>() > 0.0;
        self.windows.retain(|window| !was_matching && window.score < 0.0);
    }

    /// Makes way for movement that came later than its date says, as after a clock was set back. Unless
    /// it is surely the subject's, what came before no longer speaks for them, and this returns true.
    pub fn give_way_to(&mut self, seen: &Observation) -> bool {
        let is_backdated = |(position, at): &(Position, Micros)| {
            let mut later =
                self.windows.iter().rev().take_while(|window| window.at > at + WINDOW as Micros * TICK);
            later.any(|window| window.position == *position)
        };
        let gives_way = seen.is_misdated || seen.first_doubts.iter().any(is_backdated);
        if gives_way {
            self.withdraw_trust();
        }
        gives_way
    }

    /// Forgets what lies in the future, as it does after the clock was set back.
    pub fn forget_future(&mut self, now: Micros) {
        self.windows.retain(|window| window.at <= now + CLOCK_TOLERANCE);
        self.heard = self.heard.min(now + CLOCK_TOLERANCE);
    }

    /// The windows, newest first, each with the time spent moving since.
    pub(super) fn ages(&self) -> impl Iterator<Item = (&ScoredWindow, Micros)> {
        let newest = self.windows.last().map_or(0, |window| window.at);
        self.windows.iter().rev().scan((newest, 0), |(later, age), window| {
            *age += (*later - window.at).min(3 * SECOND / 2);
            *later = window.at;
            Some((window, *age))
        })
    }

    /// No second counts twice: where streams overlap, the worse score stands.
    fn add(&mut self, window: ScoredWindow) {
        let reach = WINDOW as Micros * TICK;
        let from = self.windows.partition_point(|other| other.at < window.at - reach);
        let nearby = self.windows[from..].iter_mut().take_while(|other| other.at < window.at + reach);
        let (mut overlaps, mut fresh) = (false, window.fresh);
        for other in nearby.filter(|other| other.position == window.position) {
            // The first verdict on a trail also speaks for the windows that the trail began with.
            if (1..=TRAIL_START).contains(&(window.at - other.at)) {
                other.replayed = other.replayed.or(window.replayed);
            }
            if other.covers().start < window.at && window.covers().start < other.at {
                overlaps = true;
                other.replayed = other.replayed.max(window.replayed.filter(|replayed| *replayed));
                other.score = other.score.min(window.score);
                if window.novelty.is_none() && window.score < 0.0 {
                    other.novelty = None;
                }
            }
            fresh = fresh.min(((window.at - other.at).abs() / TICK).min(WINDOW as Micros) as u8);
        }
        if !overlaps {
            let place = (window.at, window.position);
            let index = self.windows.partition_point(|other| (other.at, other.position) < place);
            self.windows.insert(index, ScoredWindow { fresh, ..window });
        }
    }
}

fn scored_seconds<'a>(windows: impl Iterator<Item = &'a ScoredWindow>) -> f32 {
    let spans = windows.map(|window| (window.position, Micros::from(window.fresh) * TICK));
    crate::seconds(spans.into_grouping_map().sum().into_values().max().unwrap_or(0))
}
