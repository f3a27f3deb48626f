//! Weighs a device's evidence into the few numbers that a policy needs.
//!
//! Evidence fades in two ways. What speaks for the subject fades with the clock, so an earlier walk
//! cannot carry whoever picks the device up later. What speaks against fades only with further
//! movement, so a thief gains nothing by standing still.

use serde::{Deserialize, Serialize};

use super::{Evidence, InStep, Observation, Pairing, Reason, evidence::ScoredWindow};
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
const DOUBT_FADES: f32 = 26.0;

/// The last seconds, which must not speak against an accept however good the earlier ones were.
const LATEST: Micros = 4 * SECOND;

/// Two positions must have kept step within this time of the newest evidence.
const STEP_SPAN: Micros = 10 * SECOND;

/// A position counts as replayed when this share of its evidence is.
const REPLAYED_SHARE: f32 = 0.3;

/// Small enough to read for every Verify, and complete without the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub heard: Micros,
    pub obstacle: Option<Reason>,
    pub positions: Vec<PositionEvidence>,
    pub in_step: Vec<InStep>,
    /// Whether more positions make the method surer. The published ones err alike at all of them.
    pub positions_add_up: bool,
}

/// One position's evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PositionEvidence {
    pub position: Position,
    pub needs_companion: bool,
    pub newest: Micros,
    pub all: ScoreSum,
    /// Only the activities and paces that were enrolled.
    pub familiar: ScoreSum,
    /// What was most often new about the rest.
    pub novelty: Option<Reason>,
    pub latest: ScoreSum,
    /// None until there is enough unbroken movement to tell.
    pub replayed: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScoreSum {
    pub sum: f32,
    pub weight: f32,
    pub seconds: f32,
}

/// Sums of one or more positions, taken together.
#[derive(Clone, Copy)]
pub(super) struct Fused {
    pub score: f32,
    /// Of the position that has most.
    pub seconds: f32,
    pub weight: f32,
    positions: f32,
}

impl Observation {
    /// This observation on its own.
    pub fn summary(self, model: &Model) -> Summary {
        let mut evidence = Evidence::default();
        evidence.absorb(self);
        evidence.summary(model)
    }
}

impl Evidence {
    pub fn summary(&self, model: &Model) -> Summary {
        let newest = self.windows.last().map_or(0, |window| window.at);
        let evidence = |position| self.of_position(position, newest, model);
        let recent = &self.windows[self.windows.partition_point(|window| window.at <= newest - STEP_SPAN)..];

        Summary {
            positions_add_up: model.method() == Method::Stride,
            heard: self.heard,
            obstacle: self.obstacle,
            positions: model.coverage().map(|coverage| coverage.position).filter_map(evidence).collect(),
            in_step: pairs_in_step(&model.pairings, recent),
        }
    }

    fn of_position(&self, position: Position, newest: Micros, model: &Model) -> Option<PositionEvidence> {
        let mut windows = self.ages().filter(|(window, _)| window.position == position).peekable();
        let own_newest = windows.peek()?.0.at;
        let [mut all, mut familiar, mut latest] = [ScoreSum::default(); 3];
        let mut novelties = Vec::new();
        let (mut checked_ticks, mut checked, mut replayed) = (0.0, 0.0, 0.0);
        // Pieces too short to check for a replay may speak against the subject, but not tip an accept.
        let any_checked =
            self.windows.iter().any(|window| window.position == position && window.replayed.is_some());
        for (window, moved_since) in
            windows.filter(|(window, _)| window.replayed.is_some() || window.score <= 0.0 || !any_checked)
        {
            let is_replay = window.replayed == Some(true);
            let by_clock = fading(newest - window.at, TRUST_FADES);
            let faded =
                if window.score > 0.0 && !is_replay { by_clock } else { fading(moved_since, DOUBT_FADES) };
            all.add(window, faded);
            match window.novelty {
                None => familiar.add(window, faded),
                Some(novelty) => novelties.push(novelty),
            }
            if newest - window.at < LATEST {
                latest.add(window, 1.0);
            }
            if window.replayed.is_some() {
                // Weighed as scores are, or a few stumbles that match nothing would dilute a replay.
                let ticks = f32::from(window.span) * if is_replay { faded } else { by_clock };
                checked_ticks += ticks;
                checked += ticks * window.quality;
                replayed += ticks * window.quality * f32::from(is_replay);
            }
        }
        Some(PositionEvidence {
            position,
            needs_companion: !model.is_enough_alone(position),
            newest: own_newest,
            all,
            familiar,
            novelty: commonest(&novelties),
            latest,
            replayed: (checked_ticks > 1.0).then_some(replayed > REPLAYED_SHARE * checked),
        })
    }
}

/// Of the newest few.
fn commonest(novelties: &[Reason]) -> Option<Reason> {
    let newest = &novelties[..novelties.len().min(12)];
    newest.iter().rev().max_by_key(|one| newest.iter().filter(|other| other == one).count()).copied()
}

fn fading(age: Micros, time_constant: f32) -> f32 {
    let past_full = seconds(age) - FULL_WEIGHT;
    if past_full > 0.0 { (-past_full / time_constant).exp() } else { 1.0 }
}

fn pairs_in_step(pairings: &[Pairing], windows: &[ScoredWindow]) -> Vec<InStep> {
    let phases = |position| {
        let own = windows.iter().filter(|window| window.position == position);
        own.map(|window| (window.at, window.phase)).collect::<Vec<_>>()
    };
    let (mut found, mut sides_apart) = (Vec::new(), Vec::new());
    for pairing in pairings {
        let [first, second] = pairing.positions.map(phases);
        match pairing.in_step(&first, &second) {
            Some(pair) => found.push(pair),
            None if pairing.is_one_family() => sides_apart.push(pairing.positions),
            None => {}
        }
    }
    // Left and right that are out of step must not both count, each at its own offset to a third position.
    for [left, right] in sides_apart {
        let has_offset = |pair: &InStep| pair.clock_offset != 0 && (pair.has(left) || pair.has(right));
        if found.iter().any(has_offset) && found.iter().any(|pair| pair.has(left)) {
            found.retain(|pair| !pair.has(right));
        }
    }
    found
}

impl Summary {
    /// When the newest scored movement ended.
    pub fn newest(&self) -> Option<Micros> {
        self.positions.iter().map(|evidence| evidence.newest).max()
    }

    /// The fused score: zero is even odds, higher is more alike. None if nothing was scored.
    pub fn score(&self) -> Option<f32> {
        self.newest().map(|_| self.fused(|evidence| evidence.all).score)
    }

    /// What is new at the position where most is.
    pub(super) fn novelty(&self) -> Reason {
        let new = |evidence: &PositionEvidence| evidence.all.weight - evidence.familiar.weight;
        let most = self.positions.iter().max_by(|a, b| new(a).total_cmp(&new(b)));
        most.and_then(|evidence| evidence.novelty).unwrap_or(Reason::UnenrolledActivity)
    }

    pub(super) fn fused(&self, sum: impl Fn(&PositionEvidence) -> ScoreSum) -> Fused {
        // Left and right are mirror images, and tell little more than one of them does.
        let limbs = self.positions.chunk_by(|a, b| a.position.part() == b.position.part());
        let fused =
            Fused::of(limbs.map(|sides| sides.iter().map(&sum).fold(ScoreSum::default(), ScoreSum::beside)));
        if self.positions_add_up { fused } else { Fused { positions: 1.0, ..fused } }
    }
}

impl ScoreSum {
    /// Two sums of the same stretch of time.
    fn beside(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            weight: self.weight + other.weight,
            seconds: self.seconds.max(other.seconds),
        }
    }

    fn add(&mut self, window: &ScoredWindow, faded: f32) {
        let weight = faded * window.quality * f32::from(window.span);
        self.sum += weight * if window.replayed == Some(true) { window.score.min(0.0) } else { window.score };
        self.weight += weight;
        self.seconds += faded * f32::from(window.fresh) / RATE as f32;
    }
}

impl Fused {
    pub fn of(sums: impl IntoIterator<Item = ScoreSum>) -> Self {
        let (all, seconds) = sums
            .into_iter()
            .fold((ScoreSum::default(), 0.0), |(all, seconds), sum| (all.beside(sum), seconds + sum.seconds));
        Self {
            score: all.sum / (all.weight + 1e-6),
            seconds: all.seconds,
            weight: all.weight,
            positions: (seconds / (all.seconds + 1e-6)).max(1.0),
        }
    }

    /// The log-likelihood ratio. The population model's calibration scales scores to this curve. Seconds of
    /// one walk, and positions on one body, are far from independent,
    /// so more of either soon stops adding certainty.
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

/// That of one position's score over so many seconds.
pub fn log_ratio(score: f32, seconds: f32) -> f32 {
    Fused { score, seconds, weight: 1.0, positions: 1.0 }.log_ratio()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        BodyPart,
        matching::EnrolledStrides,
        population::Population,
        signal::Signal,
        simulate::Walker,
        trust::{Policy, StepPhase},
    };

    #[test]
    fn stumbles_that_match_nothing_do_not_dilute_a_replay() {
        let (walk, population) = (Walker::new(1, [BodyPart::Pocket]).walk(0.0..20.0), Population::shipped());
        let enrollment = EnrolledStrides::new(&Signal::from_iter([&walk]), &population);
        let model = Model::train(&enrollment, Method::Stride, &[], &population).unwrap();
        let window = |number: i64| ScoredWindow {
            at: number * SECOND / 2,
            span: 25,
            fresh: 50,
            position: BodyPart::Pocket.into(),
            score: 1.0,
            quality: if number < 6 { 0.1 } else { 0.8 },
            novelty: None,
            replayed: Some(number >= 6),
            phase: StepPhase::default(),
        };
        let evidence = Evidence { windows: (0..8).map(window).collect(), ..Evidence::default() };
        assert_eq!(Policy::default().judge(&evidence.summary(&model), 4 * SECOND).reason, Reason::Replay);
    }
}
