//! From scored strides to a decision.
//!
//! A stream's [`StreamScorer`] turns each batch into an [`Observation`]. A device's [`Evidence`] absorbs
//! those and yields a [`Summary`], which a [`Policy`] judges into an [`Answer`].

mod answer;
mod evidence;
mod forgetting;
mod learning;
mod policy;
mod replay;
mod step;
mod stream;
mod summary;

pub use answer::{Answer, Decision, PositionAnswer, Reason};
pub use evidence::{Evidence, Observation, ScoredWindow};
pub use forgetting::{Backlog, PAGE_BYTES};
pub use learning::{Unlearnable, learnable};
pub use policy::Policy;
pub use replay::{Memory, PRINT_BYTES, Sketch, Strand};
pub(crate) use step::Pairing;
pub use step::StepPhase;
pub use stream::StreamScorer;
pub use summary::{PositionEvidence, ScoreSum, Summary};

use crate::{Micros, SECOND, matching::Matcher, signal::Recording};

/// How far in the future a sample may lie.
pub const CLOCK_TOLERANCE: Micros = 10 * SECOND;

/// Observes a whole recording as one stream.
pub fn observe(recording: &Recording, matcher: &Matcher, memory: Memory) -> Observation {
    StreamScorer::default().observe(recording, matcher, memory)
}

/// Observes a whole recording, with nothing remembered but the enrollment.
pub fn observe_alone(recording: &Recording, matcher: &Matcher) -> Observation {
    observe(recording, matcher, Memory::only(&mut Sketch::default()))
}
