//! Turns a likeness into a score. `lab` fits these numbers, on people whom the rest of the model has not seen.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BodyPart, matching::Rivalry};

/// The population model counts as this many enrolled rivals.
const POPULATION_RIVALS: f32 = 4.0;

/// The parts of which there may be nothing to fit to. Each takes another part's level, and adds to it: the
/// nearer the ground, the more the contact with it shapes the signal, and the less the person.
const UNFITTED_PARTS: [(BodyPart, BodyPart, f32); 6] = [
    (BodyPart::Head, BodyPart::Chest, 0.0),
    (BodyPart::Back, BodyPart::Waist, 0.0),
    (BodyPart::UpperArm, BodyPart::Wrist, 0.0),
    (BodyPart::Shin, BodyPart::Thigh, 0.45),
    (BodyPart::Ankle, BodyPart::Thigh, 0.45),
    (BodyPart::Foot, BodyPart::Thigh, 0.8),
];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Calibration {
    pub accelerometer: Scale,
    /// Without it, gyroscopes are not used.
    pub with_gyro: Option<Scale>,
}

/// For one set of sensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scale {
    /// How like the subject a stranger's stride is: a level for each part, and weights for [`Rivalry::clues`].
    pub by_part: BTreeMap<BodyPart, f32>,
    pub by_clue: [f32; 2],
    /// The lead over rivals at which the subject and a stranger are equally likely.
    pub even_odds: f32,
    /// The score for each unit of lead beyond that.
    pub slope: f32,
}

impl Calibration {
    pub(crate) fn score(&self, likeness: f32, rivalry: &Rivalry) -> f32 {
        let scale = self.with_gyro.as_ref().filter(|_| rivalry.has_gyro).unwrap_or(&self.accelerometer);
        let count = rivalry.rivals as f32;
        let rivals = (count * rivalry.enrolled + POPULATION_RIVALS * scale.stranger_level(rivalry))
            / (count + POPULATION_RIVALS);
        scale.slope * (likeness - rivals - scale.even_odds)
    }
}

impl Rivalry {
    /// What tells, without any enrolled rival, how like the subject a stranger's stride would be.
    pub fn clues(&self) -> [f32; 2] {
        // A stride unlike the whole population may be of a kind that the model lacks, not a rare one.
        // Clean strides are more alike, whoever's they are.
        [self.crowd.max(0.5), self.regularity]
    }
}

impl Scale {
    fn stranger_level(&self, rivalry: &Rivalry) -> f32 {
        let by_clues: f32 =
            rivalry.clues().iter().zip(self.by_clue).map(|(clue, weight)| clue * weight).sum();
        self.level_at(rivalry.part) + by_clues
    }

    fn level_at(&self, part: BodyPart) -> f32 {
        match (self.by_part.get(&part), UNFITTED_PARTS.iter().find(|(unfitted, ..)| *unfitted == part)) {
            (Some(level), _) => *level,
            (None, Some((_, like, more))) => self.level_at(*like) + more,
            // The highest lets fewest strangers in.
            (None, None) => self.by_part.values().copied().reduce(f32::max).unwrap_or(0.0),
        }
    }
}

/// A first guess, for the fit to start from.
impl Default for Scale {
    fn default() -> Self {
        Self { by_part: BTreeMap::new(), by_clue: [0.0; 2], even_odds: 0.4, slope: 1.0 }
    }
}
