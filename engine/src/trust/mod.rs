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
mod today;

pub use answer::{Answer, Decision, PositionAnswer, Reason, UnansweredReject};
pub use evidence::{CLOCK_TOLERANCE, Evidence, Observation, ScoredWindow};
pub use forgetting::{Backlog, PAGE_BYTES};
pub use learning::{Unlearnable, learnable};
pub use policy::Policy;
pub use replay::{Memory, PRINT_BYTES, Sketch, Strand};
pub(crate) use step::Pairing;
pub use step::{InStep, StepPhase};
pub use stream::{Observations, StreamScorer, Wearer, observe, observe_alone};
pub use summary::{PositionEvidence, ScoreSum, Summary, log_ratio};
pub use today::{LastWalk, TodaysTemplate};
