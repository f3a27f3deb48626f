//! What an enrollment holds, how good that is, and what it lacks.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::found::{FoundStride, Stretch, median, stretches, usable_seconds};
use crate::{Position, stride::Activity};

/// The usable movement that a position needs to be enrolled, and to be more than poor.
pub const ENOUGH_SECONDS: f32 = 10.0;
pub const AMPLE_SECONDS: f32 = 25.0;

/// Of the usual stride's period.
const SLOW: f32 = 1.07;
const BRISK: f32 = 0.94;

/// About ten seconds. Less of a slow or a brisk walk is a passing moment.
const STRIDES_A_PACE: usize = 14;

/// Walks whose periods differ by this factor lie on either side of the usual one: separate recordings, and
/// stretches of one, which mostly begins at the usual pace.
const SPAN_OF_TAKES: f32 = 1.18;
const SPAN_WITHIN_A_TAKE: f32 = 1.4;

/// What an enrollment holds of one position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub position: Position,
    pub usable_seconds: f32,
    pub gaits: Vec<Gait>,
    pub has_gyro: bool,
    /// Why the gyroscope of some or all recordings is left out.
    pub gyro_fault: Option<GyroFault>,
}

/// Paces and activities, as they are named to the person who enrolls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Gait {
    Slow,
    Usual,
    Brisk,
    Running,
    Stairs,
    Cycling,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GyroFault {
    WrongUnit,
    WrongAxes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// Too short to show how the person varies.
    Poor,
    /// It holds at the paces that it has.
    Fair,
    /// It has a slow and a brisk walk, and so holds at all in between.
    Good,
}

impl Coverage {
    pub(super) fn of(position: Position, found: &[FoundStride], gyro_fault: Option<GyroFault>) -> Self {
        let has_gyro = found.iter().any(|found| found.stride.rotation.is_some());
        Self { position, usable_seconds: usable_seconds(found), gaits: gaits(found), has_gyro, gyro_fault }
    }

    pub fn missing_seconds(&self) -> f32 {
        (ENOUGH_SECONDS - self.usable_seconds).max(0.0)
    }

    /// Walking paces that are not covered, in the order in which to record them.
    pub fn missing_paces(&self) -> Vec<Gait> {
        let missing = [Gait::Usual, Gait::Slow, Gait::Brisk]
            .into_iter()
            .filter(|gait| !self.gaits.contains(gait))
            .collect_vec();
        if missing == [Gait::Usual] { Vec::new() } else { missing }
    }

    pub fn grade(&self) -> Grade {
        if self.usable_seconds < AMPLE_SECONDS {
            Grade::Poor
        } else if self.missing_paces().is_empty() {
            Grade::Good
        } else {
            Grade::Fair
        }
    }

    /// What would make the grade good, in words.
    pub fn lacks(&self) -> Vec<String> {
        let seconds = (AMPLE_SECONDS - self.usable_seconds).ceil();
        let longer = (seconds > 0.0).then(|| format!("{seconds} s more of walking"));
        let paces = self.missing_paces().into_iter().map(|pace| format!("a {} walk", pace.name()));
        longer.into_iter().chain(paces).collect()
    }
}

impl Gait {
    pub fn name(self) -> &'static str {
        ["slow", "usual", "brisk", "running", "stairs", "cycling"][self as usize]
    }
}

impl Grade {
    pub fn name(self) -> &'static str {
        ["poor", "fair", "good"][self as usize]
    }
}

impl GyroFault {
    /// Why it was left out, and what to do.
    pub fn advice(self) -> &'static str {
        match self {
            Self::WrongUnit => "its rates are not those of a walk; check whether they are rad/s or °/s",
            Self::WrongAxes => "its axes disagree with the accelerometer's; check their order and signs",
        }
    }
}

fn gaits(found: &[FoundStride]) -> Vec<Gait> {
    let all = stretches(found);
    let usual =
        usual_period(&all.iter().filter(|stretch| stretch.activity == Activity::Walking).collect_vec())
            .unwrap_or(1.0);
    let gait = |stretch: &Stretch| match stretch.activity {
        Activity::Walking if stretch.pace.period > SLOW * usual => Gait::Slow,
        Activity::Walking if stretch.pace.period < BRISK * usual => Gait::Brisk,
        Activity::Walking => Gait::Usual,
        Activity::Running => Gait::Running,
        Activity::Stairs => Gait::Stairs,
        Activity::Cycling => Gait::Cycling,
    };
    let strides = all.iter().map(|stretch| (gait(stretch), stretch.strides.len())).into_grouping_map().sum();
    let is_covered =
        |(gait, count): &(Gait, usize)| *count >= STRIDES_A_PACE || !matches!(gait, Gait::Slow | Gait::Brisk);
    strides.into_iter().filter(is_covered).map(|(gait, _)| gait).sorted().collect()
}

/// The middle of the walks' periods, if they are far enough apart. Otherwise the first walk is the usual one.
fn usual_period(walks: &[&Stretch]) -> Option<f32> {
    let periods = |walks: &[&Stretch]| walks.iter().map(|walk| walk.pace.period).collect_vec();
    let middle = |periods: Vec<f32>, span: f32| {
        let (shortest, longest) = periods.into_iter().minmax().into_option()?;
        (longest >= span * shortest).then(|| (shortest * longest).sqrt())
    };
    let takes = walks.chunk_by(|a, b| a.take() == b.take());
    middle(takes.filter_map(|take| median(periods(take).into_iter())).collect(), SPAN_OF_TAKES)
        .or_else(|| middle(periods(walks), SPAN_WITHIN_A_TAKE))
        .or_else(|| median(periods(walks).into_iter().take(3)))
}
