//! Tells whether a stride was felt on a leg, or in a hand or a bag. A gateway cannot know where a phone is.

use serde::{Deserialize, Serialize};

use super::Traits;
use crate::{
    BodyPart,
    network::{Labelled, Network},
};

/// It learns from sensors on legs, arms and trunks: a hand moves as an arm does, and a bag as a trunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Carriage(Network);

impl Carriage {
    /// The probability that the sensor was on a leg.
    pub fn on_leg(&self, traits: &Traits) -> f32 {
        self.0.classify(&traits.map(f32::from))[1]
    }

    pub fn labelled(traits: &Traits, part: BodyPart) -> Labelled {
        let is_leg = !part.is_arm() && !part.is_trunk();
        Labelled { inputs: traits.map(f32::from).to_vec(), class: usize::from(is_leg), weight: 1.0 }
    }

    pub fn fit(examples: &[Labelled]) -> Option<Self> {
        Network::fit(examples, 2, 1.0).map(Self)
    }
}
