//! From windows of the signal to strides.
//!
//! Every half second, the last 2.8 s are searched for a rhythm. The two central strides are then
//! described by ten harmonics in a frame whose vertical is gravity, and the gate says whether they
//! are gait. Nothing that follows depends on how the sensor was turned.

mod bouts;
mod carriage;
mod gate;
mod harmonics;
mod onset;
mod projection;
mod rhythm;
mod shape;
mod traits;
mod window;

pub use bouts::{Bout, bouts};
pub(crate) use carriage::Carriage;
pub use gate::Activity;
pub(crate) use gate::{Gate, GateFeatures, Votes};
pub(crate) use harmonics::{HARMONICS, Harmonics, Spectra, TURN_VIGOURS, has_gravity};
pub(crate) use onset::{OPEN_FOR, Onset};
pub(crate) use projection::{Projection, TRAIT_SPREAD, TRAITS, Traits};
pub use rhythm::Pace;
pub(crate) use shape::{CHANNELS, SHAPE_VALUES, Shape};
pub(crate) use traits::{add_rotation_traits, raw_traits};
pub(crate) use window::{HOP, WINDOW, Window, window_ends};

use crate::{BodyPart, signal::Run};

/// Two strides, and what the gate made of them.
#[derive(Clone, Debug)]
pub(crate) struct Stride {
    /// The tick after the window's last.
    pub end: i64,
    pub harmonics: Harmonics,
    /// None without a gyroscope.
    pub rotation: Option<Spectra>,
    pub votes: Votes,
    passes_gate: bool,
}

impl Stride {
    /// Analyses the window of `run` that ends before tick `end`; none if it has no rhythm.
    pub fn at(run: &Run, end: i64, part: BodyPart, gate: &Gate) -> Option<Self> {
        Some(Self::new(run, end, Harmonics::of(&Window::new(run, end))?, part, gate))
    }

    pub fn new(run: &Run, end: i64, harmonics: Harmonics, part: BodyPart, gate: &Gate) -> Self {
        let votes = gate.vote(&GateFeatures::of(&harmonics, part));
        let passes_gate = votes.is_gait(part);
        let rotation = if passes_gate { harmonics.rotation(run, end) } else { None };
        Self { end, harmonics, rotation, votes, passes_gate }
    }

    /// Every window of `runs` that has a rhythm, gait or not.
    pub fn all<'a>(runs: &'a [Run], part: BodyPart, gate: &'a Gate) -> impl Iterator<Item = Self> + 'a {
        runs.iter().flat_map(move |run| {
            window_ends(run.ticks()).filter_map(move |end| Self::at(run, end, part, gate))
        })
    }

    /// The windows of `runs` that are gait.
    pub fn gait(runs: &[Run], part: BodyPart, gate: &Gate) -> Vec<Self> {
        let (mut onset, mut gait, mut unconfirmed) = (Onset::default(), Vec::new(), Vec::new());
        for stride in Self::all(runs, part, gate).filter(Self::passes_gate) {
            if stride.is_gait(part, &mut onset) {
                gait.extend(
                    unconfirmed.drain(..).filter(|earlier: &Self| stride.end - earlier.end <= OPEN_FOR),
                );
                gait.push(stride);
            } else {
                unconfirmed.push(stride);
            }
        }
        gait
    }

    /// How hard the sensor turns, if it has a gyroscope.
    pub fn turning(&self) -> Option<f32> {
        self.rotation.as_ref().map(|rotation| rotation.amplitudes().2)
    }

    /// Whether it may be gait, judged by itself.
    pub fn passes_gate(&self) -> bool {
        self.passes_gate
    }

    pub fn is_gait(&self, part: BodyPart, onset: &mut Onset) -> bool {
        self.passes_gate && onset.admits(self.end, &self.harmonics, self.votes, part)
    }
}
