//! Tells gait from other rhythms, such as brushing teeth or clapping, and one gait from another.

use rustfft::num_complex::Complex32;
use serde::{Deserialize, Serialize};

use super::Harmonics;
use crate::{
    BodyPart,
    network::{Labelled, Network},
};

const FEATURES: usize = 27;

/// Seconds a stride.
const SLOWEST_RUN: f32 = 0.84;

/// The ways of moving that identify someone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Activity {
    Walking,
    Running,
    Stairs,
    Cycling,
}

/// The probability of each [`Activity`]. What is left of one is other movement.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Votes(pub [f32; 4]);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Gate(Network);

pub(crate) struct GateFeatures {
    values: [f32; FEATURES],
    period: f32,
}

impl Activity {
    pub const ALL: [Self; 4] = [Self::Walking, Self::Running, Self::Stairs, Self::Cycling];
}

impl Votes {
    pub fn gait(self) -> f32 {
        self.0.iter().sum()
    }

    /// The gate has learned from no lower legs, which get the benefit of the doubt.
    pub fn is_gait(self, part: BodyPart) -> bool {
        self.gait() >= if part.is_lower_leg() { 0.02 } else { 0.25 }
    }

    pub fn for_any(self, activities: &[Activity]) -> f32 {
        activities.iter().map(|activity| self.0[*activity as usize]).sum()
    }

    /// The probability of `activity`, given that it is gait.
    pub fn share(self, activity: Activity) -> f32 {
        self.0[activity as usize] / (self.gait() + 1e-6)
    }
}

impl GateFeatures {
    pub fn of(stride: &Harmonics, part: BodyPart) -> Self {
        let (vertical, level, total) = stride.acceleration.amplitudes();
        let vigour = stride.pace.vigour;
        let share = |amplitudes: &[f32]| amplitudes.iter().map(|a| (a / total).powi(2)).sum::<f32>();
        // Where harmonics and jolts fall in the step tells stairs and pedals from level walking.
        let [first, second, _, fourth, ..] = stride.acceleration.motion[2];
        let skew = |number: Complex32| number / (number.norm_sqr().sqrt() + 1e-9);
        let [uneven, leaning, jolted] = [
            first * first * second.conj(),
            second * second * fourth.conj(),
            stride.acceleration.jolts[0][1] * second.conj(),
        ]
        .map(skew);
        let values = [
            uneven.re,
            uneven.im,
            leaning.re,
            leaning.im,
            jolted.re,
            jolted.im,
            stride.acceleration.jolts[0][0].norm_sqr(),
            stride.acceleration.jolts[0][1].norm_sqr(),
            f32::from(part.is_arm()),
            f32::from(part.is_trunk()),
            f32::from(stride.has_gravity()),
            stride.pace.period,
            vigour,
            stride.regularity,
            stride.symmetry,
            stride.central_vigour / vigour,
            stride.drift / vigour,
            stride.roughness / vigour,
            total / vigour,
            share(&vertical),
            vertical[1],
            share(&vertical[..1]),
            share(&vertical[1..2]),
            share(&vertical[2..4]),
            share(&level[..1]),
            share(&level[1..2]),
            share(&vertical[4..]) + share(&level[4..]),
        ];
        Self { values, period: stride.pace.period }
    }

    /// Without an activity it is movement that is not gait.
    pub fn labelled(&self, activity: Option<Activity>) -> Labelled {
        let class = activity.map_or(Activity::ALL.len(), |activity| activity as usize);
        Labelled { inputs: self.values.to_vec(), class, weight: 1.0 }
    }
}

impl Gate {
    pub fn vote(&self, features: &GateFeatures) -> Votes {
        let classes = self.0.classify(&features.values);
        let mut votes = std::array::from_fn(|activity| classes[activity]);
        // Nobody runs with strides this long; the gate knows few hard walks at the lower leg.
        if features.period > SLOWEST_RUN {
            votes[Activity::Walking as usize] += std::mem::take(&mut votes[Activity::Running as usize]);
        }
        Votes(votes)
    }

    pub fn fit(examples: &[Labelled]) -> Option<Self> {
        Network::fit(examples, Activity::ALL.len() + 1, 0.2).map(Self)
    }
}
