//! Weighs a device's evidence into the few numbers that a policy needs.
//!
//! Evidence fades in two ways. What speaks for the subject fades with the clock, so an earlier walk
//! cannot carry whoever picks the device up later. What speaks against fades only with further
//! movement, so a thief gains nothing by standing still.

use serde::{Deserialize, Serialize};

use super::{Beat, Evidence, Pairing, Reason, evidence::Mark};
use crate::{
    Micros, Position, SECOND,
    matching::{Method, Model},
    seconds,
    signal::RATE,
};

/// Evidence counts in full for this many seconds, and then fades with these time constants. Doubt
/// lasts longer, so that a stranger who keeps trying cannot wait for a lucky stretch.
const FULL_WEIGHT: f32 = 7.0;
const TRUST_FADES: f32 = 6.0;
const DOUBT_FADES: f32 = 11.0;

/// The last seconds, which must not speak against an accept however good the earlier ones were.
const LATEST: Micros = 4 * SECOND;

/// Two positions must have kept step within this time of the newest evidence.
const STEP_SPAN: Micros = 10 * SECOND;

/// A position counts as replayed when this share of its evidence is.
const REPLAYED_SHARE: f32 = 0.3;

/// Small enough to read for every Verify, and complete without the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub(super) heard: Micros,
    pub(super) obstacle: Option<Reason>,
    pub(super) positions: Vec<Standing>,
    pub(super) in_step: Vec<[Position; 2]>,
    /// Whether more positions make the method surer. The published ones err alike at all of them.
    positions_add_up: bool,
}

/// One position's evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub position: Position,
    pub needs_companion: bool,
    pub newest: Micros,
    pub all: Tally,
    /// Only the activities and paces that were enrolled.
    pub familiar: Tally,
    pub latest: Tally,
    /// None until there is enough unbroken movement to tell.
    pub replayed: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tally {
    sum: f32,
    weight: f32,
    pub seconds: f32,
}

/// Tallies of one or more positions, taken together.
#[derive(Clone, Copy)]
pub(super) struct Fused {
    pub score: f32,
    /// Of the position that has most.
    pub seconds: f32,
    positions: f32,
}

impl Evidence {
    pub fn summary(&self, model: &Model) -> Summary {
        let newest = self.marks.last().map_or(0, |mark| mark.at);
        let standing = |position| self.standing(position, newest, model);
        let recent = &self.marks[self.marks.partition_point(|mark| mark.at <= newest - STEP_SPAN)..];
        let in_step = model.pairings.iter().filter(|pairing| keeps_step(pairing, recent));
        Summary {
            positions_add_up: model.method() == Method::Stride,
            heard: self.heard,
            obstacle: self.obstacle,
            positions: model.coverage().map(|coverage| coverage.position).filter_map(standing).collect(),
            in_step: in_step.map(|pairing| pairing.positions).collect(),
        }
    }

    fn standing(&self, position: Position, newest: Micros, model: &Model) -> Option<Standing> {
        let mut marks = self.ages().filter(|(mark, _)| mark.position == position).peekable();
        let own_newest = marks.peek()?.0.at;
        let [mut all, mut familiar, mut latest] = [Tally::default(); 3];
        let (mut checked_ticks, mut checked, mut replayed) = (0.0, 0.0, 0.0);
        // Pieces too short to check for a replay may speak against the subject, but not tip an accept.
        let any_checked = self.marks.iter().any(|mark| mark.position == position && mark.replayed.is_some());
        for (mark, moved_since) in
            marks.filter(|(mark, _)| mark.replayed.is_some() || mark.score <= 0.0 || !any_checked)
        {
            let is_replay = mark.replayed == Some(true);
            let by_clock = fading(newest - mark.at, TRUST_FADES);
            let faded =
                if mark.score > 0.0 && !is_replay { by_clock } else { fading(moved_since, DOUBT_FADES) };
            all.add(mark, faded);
            if mark.familiar {
                familiar.add(mark, faded);
            }
            if newest - mark.at < LATEST {
                latest.add(mark, 1.0);
            }
            if mark.replayed.is_some() {
                // Weighed as scores are, or a few stumbles that match nothing would dilute a replay.
                let ticks = f32::from(mark.span) * if is_replay { faded } else { by_clock };
                checked_ticks += ticks;
                checked += ticks * mark.quality;
                replayed += ticks * mark.quality * f32::from(is_replay);
            }
        }
        Some(Standing {
            position,
            needs_companion: !model.is_enough_alone(position),
            newest: own_newest,
            all,
            familiar,
            latest,
            replayed: (checked_ticks > 1.0).then_some(replayed > REPLAYED_SHARE * checked),
        })
    }
}

fn fading(age: Micros, time_constant: f32) -> f32 {
    let past_full = seconds(age) - FULL_WEIGHT;
    if past_full > 0.0 { (-past_full / time_constant).exp() } else { 1.0 }
}

fn keeps_step(pairing: &Pairing, marks: &[Mark]) -> bool {
    let [first, second] = pairing.positions;
    let others: Vec<_> = marks.iter().filter(|mark| mark.position == second).collect();
    let with_nearest = |mark: &Mark| -> Option<(Beat, Beat)> {
        let nearest = others.iter().min_by_key(|other| (other.at - mark.at).abs())?;
        let lag = mark.at - nearest.at;
        (lag.abs() <= 3 * SECOND / 4).then(|| (mark.beat, nearest.beat.after(seconds(lag))))
    };
    let own = marks.iter().filter(|mark| mark.position == first);
    let beats: Vec<_> = own.filter_map(with_nearest).collect();
    beats.len() >= 2 && pairing.keeps_step(&beats)
}

impl Summary {
    /// When the newest scored movement ended.
    pub fn newest(&self) -> Option<Micros> {
        self.positions.iter().map(|standing| standing.newest).max()
    }

    /// The fused score: zero is even odds, higher is more alike. None if nothing was scored.
    pub fn score(&self) -> Option<f32> {
        self.newest().map(|_| self.fused(|standing| standing.all).score)
    }

    pub(super) fn fused(&self, tally: impl Fn(&Standing) -> Tally) -> Fused {
        // Left and right are mirror images, and tell little more than one of them does.
        let limbs = self.positions.chunk_by(|a, b| a.position.part() == b.position.part());
        let fused =
            Fused::of(limbs.map(|sides| sides.iter().map(&tally).fold(Tally::default(), Tally::beside)));
        if self.positions_add_up { fused } else { Fused { positions: 1.0, ..fused } }
    }
}

impl Tally {
    /// Two tallies of the same stretch of time.
    fn beside(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            weight: self.weight + other.weight,
            seconds: self.seconds.max(other.seconds),
        }
    }

    fn add(&mut self, mark: &Mark, faded: f32) {
        let weight = faded * mark.quality * f32::from(mark.span);
        self.sum += weight * if mark.replayed == Some(true) { mark.score.min(0.0) } else { mark.score };
        self.weight += weight;
        self.seconds += faded * f32::from(mark.fresh) / RATE as f32;
    }
}

impl Fused {
    pub fn of(tallies: impl IntoIterator<Item = Tally>) -> Self {
        let (all, seconds) = tallies.into_iter().fold((Tally::default(), 0.0), |(all, seconds), tally| {
            (all.beside(tally), seconds + tally.seconds)
        });
        Self {
            score: all.sum / (all.weight + 1e-6),
            seconds: all.seconds,
            positions: (seconds / (all.seconds + 1e-6)).max(1.0),
        }
    }

    /// The calibrated log-likelihood ratio. Seconds of one walk, and positions on one body, are far
    /// from independent, so more of either soon stops adding certainty.
    pub fn log_ratio(self) -> f32 {
        let by_time = self.seconds / (self.seconds + 3.0);
        let by_positions = 2.0 * self.positions / (self.positions + 1.0);
        // A stranger may resemble the subject at one position, but seldom at several.
        let score = self.score + 0.27 * (1.0 - 1.0 / self.positions);
        let ratio = 9.0 * score * by_time * by_positions;
        // Error rates are percent, so no evidence may claim certainty.
        8.0 * (ratio / 8.0).tanh()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        Part, matching::Survey, population::Population, signal::Signal, simulate::Walker, trust::Policy,
    };

    #[test]
    fn stumbles_that_match_nothing_do_not_dilute_a_replay() {
        let (walk, population) = (Walker::new(1, [Part::Pocket]).walk(0.0..20.0), Population::shipped());
        let survey = Survey::new(&Signal::from_iter([&walk]), &population);
        let model = Model::train(&survey, Method::Stride, &[], &population).unwrap();
        let window = |number: i64| Mark {
            at: number * SECOND / 2,
            span: 25,
            fresh: 50,
            position: Part::Pocket.into(),
            score: 1.0,
            quality: if number < 6 { 0.1 } else { 0.8 },
            familiar: true,
            replayed: Some(number >= 6),
            beat: Beat::default(),
        };
        let evidence = Evidence { marks: (0..8).map(window).collect(), ..Evidence::default() };
        assert_eq!(Policy::default().judge(&evidence.summary(&model), 4 * SECOND).reason, Reason::Replay);
    }
}
