//! Recognises movement that has been seen before.
//!
//! One person's strides are alike, but how each differs from the last never repeats. A print holds
//! sixteen amplitudes of two strides, which survive turning, rescaling and noise. A replay is a
//! trail of prints that follows a remembered one far more closely than it follows its own past.

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

use crate::{
    Position,
    stride::{HOP, Harmonics, Stride},
};

/// Bytes that remember one second of one position.
pub const PRINT_BYTES: usize = 16;

/// Prints in a trail, two a second.
const TRAIL: usize = 10;

/// A trail is a replay if its distance to a remembered one is under this share of its own change
/// in a second, by the number of seconds compared. Short trails meet more often by chance.
const CLOSE: [f32; TRAIL / 2 + 1] = [0.0, 0.0, 0.33, 0.45, 0.53, 0.57];

/// More change than this comes from a start, a stop or a turn, and makes no match likelier.
const USUAL_CHANGE: f32 = 175.0;

/// A trail that changes less than this in a second is one stride in a loop.
const LIFELESS: f32 = 16.0;

/// Where a remembered window may lie, in quarters of the step from the newest one to the one before.
const OFFSETS: [i16; 7] = [-1, 0, 1, 2, 3, 4, 5];

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Print([u8; PRINT_BYTES]);

/// The prints of a sensor's last consecutive windows, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Trail {
    end: i64,
    /// Each is the mean of two windows' prints, which depends little on where the windows fall.
    prints: Vec<Print>,
    last_window: Option<Print>,
    /// How many of the newest prints have not been offered to the memory.
    unremembered: usize,
    /// Whether the last check found it new. Nothing else is worth remembering.
    is_new: bool,
}

/// Remembered movement: one print a second for each position. No signal can be rebuilt from it,
/// as it has no phases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sketch(pub Vec<Strand>);

/// One position's prints, oldest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Strand {
    pub position: Position,
    #[serde(with = "serde_bytes")]
    pub prints: Vec<u8>,
}

/// All that is remembered of a subject besides their enrollment.
pub struct Memory<'a> {
    pub past: &'a [&'a Sketch],
    /// Takes the prints of what is observed now.
    pub open: &'a mut Sketch,
    /// The bytes that `open` may grow to.
    pub room: usize,
}

impl Print {
    fn of(stride: &Harmonics) -> Self {
        let (vertical, level, total) = stride.acceleration.amplitudes();
        // The root keeps the weak harmonics from being lost to rounding.
        let byte = |amplitude: f32| ((amplitude / total + 0.02).sqrt() * 250.0 + 0.5) as u8;
        Self(std::array::from_fn(|i| byte(if i % 2 == 0 { vertical[i / 2] } else { level[i / 2] })))
    }
}

impl Trail {
    pub fn push(&mut self, end: i64, stride: &Harmonics) {
        if end != self.end + HOP {
            *self = Self::default();
        }
        if self.prints.len() == TRAIL {
            self.prints.remove(0);
        }
        let print = Print::of(stride);
        let before = self.last_window.replace(print).unwrap_or(print);
        self.prints.push(Print(std::array::from_fn(|index| print.0[index].midpoint(before.0[index]))));
        self.end = end;
        self.unremembered = (self.unremembered + 1).min(TRAIL);
    }

    /// The print `back` windows before the newest.
    fn back(&self, back: usize) -> &[u8; PRINT_BYTES] {
        &self.prints[self.prints.len() - 1 - back].0
    }

    /// Every other print is, which makes one a second.
    fn is_remembered(&self, back: usize) -> bool {
        (self.end.div_euclid(HOP) - back as i64).rem_euclid(2) == 1
    }

    /// The median distance between prints a second apart, which one stop or turn does not raise.
    fn change(&self) -> f32 {
        let (mut changes, count) = ([u32::MAX; TRAIL], self.prints.len() - 2);
        for (change, (a, b)) in changes.iter_mut().zip(self.prints.iter().zip(&self.prints[2..])) {
            *change = distance(&a.0, &b.0);
        }
        *changes[..count].select_nth_unstable((count - 1) / 2).1 as f32
    }

    /// Whether it repeats any of `remembered`, or itself; none if it is too short to say.
    fn follows_any<'a>(&self, mut remembered: impl Iterator<Item = &'a [[u8; PRINT_BYTES]]>) -> Option<bool> {
        let seconds = self.prints.len() / 2;
        if seconds < 2 {
            return None;
        }
        let change = self.change().min(USUAL_CHANGE);
        let close = |seconds: usize| CLOSE[seconds] * change;
        let roughly = (0.8 * change) as u32;
        let near = |known: &[u8; PRINT_BYTES], back| {
            distance(known, self.back(back)).min(distance(known, self.back(back + 1))) <= roughly
        };
        // Every length is tried, as the movement may have been remembered with a break in it.
        let follows = |known: &[[u8; PRINT_BYTES]], last: usize| {
            near(&known[last], 0)
                && near(&known[last - 1], 2)
                && (2..=seconds.min(last + 1))
                    .any(|length| self.distance_to(&known[last + 1 - length..=last]) < close(length))
        };
        Some(change < LIFELESS || remembered.any(|known| (1..known.len()).any(|last| follows(known, last))))
    }

    /// The mean distance to `known` at the best offset between the two grids of windows.
    fn distance_to(&self, known: &[[u8; PRINT_BYTES]]) -> f32 {
        let mut sums = [0; OFFSETS.len()];
        for (second, known) in known.iter().rev().enumerate() {
            let (newer, older) = (self.back(2 * second), self.back(2 * second + 1));
            let gap: [i16; PRINT_BYTES] =
                std::array::from_fn(|i| 4 * (i16::from(newer[i]) - i16::from(known[i])));
            let slope: [i16; PRINT_BYTES] =
                std::array::from_fn(|i| i16::from(older[i]) - i16::from(newer[i]));
            for (sum, quarters) in sums.iter_mut().zip(OFFSETS) {
                *sum += i32::from(
                    gap.iter()
                        .zip(slope)
                        .map(|(gap, slope)| (gap + quarters * slope).unsigned_abs())
                        .sum::<u16>(),
                );
            }
        }
        sums.into_iter().min().unwrap_or(i32::MAX) as f32 / (4 * known.len()) as f32
    }
}

impl Sketch {
    pub fn bytes(&self) -> usize {
        self.0.iter().map(|strand| strand.prints.len()).sum()
    }

    /// Splits off up to `bytes` of the oldest prints.
    pub fn take_page(&mut self, bytes: usize) -> Self {
        // The longest strands go first and whole, so that few trails are cut in two.
        self.0.sort_by_key(|strand| std::cmp::Reverse(strand.prints.len()));
        let mut room = bytes / PRINT_BYTES * PRINT_BYTES;
        let take = |strand: &mut Strand| {
            let prints: Vec<u8> = strand.prints.drain(..room.min(strand.prints.len())).collect();
            room -= prints.len();
            (!prints.is_empty()).then_some(Strand { position: strand.position, prints })
        };
        Self(self.0.iter_mut().filter_map(take).collect())
    }

    /// Adds all of `later`, and drops the oldest strands beyond `most_bytes`.
    pub fn append(&mut self, later: Self, most_bytes: usize) {
        self.0.extend(later.0);
        while self.0.len() > 1 && self.bytes() > most_bytes {
            self.0.remove(0);
        }
    }

    /// Adds `later` to each position's prints, and keeps the newest `most_bytes` of each.
    pub(super) fn continue_with(&mut self, later: Self, most_bytes: usize) {
        for strand in later.0 {
            self.add(strand.position, &strand.prints);
        }
        for strand in &mut self.0 {
            strand.prints.drain(..strand.prints.len().saturating_sub(most_bytes));
        }
    }

    /// Takes the newest print of `trail`, if it is one of those that are remembered.
    pub(super) fn note(&mut self, position: Position, trail: &Trail) {
        if trail.is_remembered(0) {
            self.add(position, trail.back(0));
        }
    }

    pub(crate) fn add_enrolled(&mut self, position: Position, strides: impl Iterator<Item: Borrow<Stride>>) {
        let mut trail = Trail::default();
        for stride in strides {
            trail.push(stride.borrow().end, &stride.borrow().harmonics);
            self.catch_up(position, &mut trail);
        }
    }

    /// Whether some seconds of `strides` are remembered here, at any position.
    pub(crate) fn knows<'a>(&self, strides: impl Iterator<Item = &'a Stride>) -> bool {
        // More than meet by chance, and fewer than the shortest enrollment has.
        const IN_A_ROW: usize = 3;
        let (mut trail, mut in_a_row) = (Trail::default(), 0);
        for stride in strides {
            trail.push(stride.end, &stride.harmonics);
            let strands = self.0.iter().map(|strand| strand.prints.as_chunks().0);
            in_a_row = if trail.follows_any(strands) == Some(true) { in_a_row + 1 } else { 0 };
            if in_a_row == IN_A_ROW {
                return true;
            }
        }
        false
    }

    /// Takes every other print of those that are new in `trail`.
    fn catch_up(&mut self, position: Position, trail: &mut Trail) {
        for back in (0..std::mem::take(&mut trail.unremembered)).rev() {
            if trail.is_remembered(back) {
                self.add(position, trail.back(back));
            }
        }
    }

    fn add(&mut self, position: Position, print: &[u8]) {
        match self.0.iter_mut().find(|strand| strand.position == position) {
            Some(strand) => strand.prints.extend(print),
            None => self.0.push(Strand { position, prints: print.to_vec() }),
        }
    }
}

impl<'a> Memory<'a> {
    /// A memory of nothing but what is observed now.
    pub fn only(open: &'a mut Sketch) -> Self {
        Self { past: &[], open, room: usize::MAX }
    }

    /// Whether `trail` is a replay. None if it is too short to say, or is new but cannot be
    /// remembered, as it could then be played again.
    pub(super) fn check(&self, position: Position, trail: &mut Trail, enrolled: &Sketch) -> Option<bool> {
        let replayed = self.recognises(position, trail, enrolled)?;
        trail.is_new = !replayed && self.open.bytes() < self.room;
        if !trail.is_new {
            trail.unremembered = 0;
        }
        (replayed || trail.is_new).then_some(replayed)
    }

    /// Remembers `trail` as far as it has come, once a check has found it new.
    pub(super) fn remember(&mut self, position: Position, trail: &mut Trail) {
        if trail.is_new {
            self.open.catch_up(position, trail);
        }
    }

    /// Whether `trail` was seen before, here or at a like position; none if it is too short to say.
    fn recognises(&self, position: Position, trail: &Trail, enrolled: &Sketch) -> Option<bool> {
        let earlier = [enrolled].into_iter().chain(self.past.iter().copied()).flat_map(|sketch| &sketch.0);
        // A trail must not meet its own head. It may meet another position's, which is then a copy.
        let open = self.open.0.iter().map(|strand| (strand, usize::from(strand.position == position)));
        let strands = earlier.map(|strand| (strand, 0)).chain(open);
        let remembered = strands.filter(|(strand, _)| strand.position.family() == position.family()).map(
            |(strand, head)| {
                let prints = strand.prints.as_chunks().0;
                &prints[..prints.len().saturating_sub(head)]
            },
        );
        trail.follows_any(remembered)
    }
}

#[inline(always)]
fn distance(a: &[u8; PRINT_BYTES], b: &[u8; PRINT_BYTES]) -> u32 {
    let mut sum = 0;
    for index in 0..PRINT_BYTES {
        sum += (i32::from(a[index]) - i32::from(b[index])).unsigned_abs();
    }
    sum
}
