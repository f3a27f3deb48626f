//! Makes a model of a person from their strides, and scores strides against it.
//!
//! Every [`Method`] yields a score on one scale, where zero is even odds, and shares the gate, the
//! calibration and the policy with the others.

mod align;
mod arm_swing;
pub mod boosted;
mod cluster;
mod cohort;
mod enrollment;
mod leeway;
mod matcher;
mod method;
mod model;
mod patterns;

pub(crate) use cluster::cluster;
pub use cohort::{COHORT_SIZE, Cohort, Owner};
pub use enrollment::{Coverage, ENOUGH_SECONDS, EnrolledStrides, Gait, KEPT_SECONDS, MOST_SAMPLES};
pub use matcher::Matcher;
pub use method::{Method, UnknownMethod};
pub(crate) use model::Template;
pub use model::{CannotEnroll, Model};
pub(crate) use patterns::{PackedPattern, Pattern, PatternGroup};
