//! Makes a model of a person from their strides, and scores strides against it.
//!
//! Every [`Method`] yields a score on one scale, where zero is even odds, and shares the gate, the
//! calibration and the policy with the others.

mod align;
mod arm_swing;
pub mod boosted;
mod cluster;
mod cohort;
mod coverage;
mod enrollment;
mod familiar;
mod fingerprint;
mod found;
mod gyro_check;
mod leeway;
mod likeness;
mod matcher;
mod method;
mod model;
mod patterns;
mod sensors;
mod typical;
mod vetting;

pub(crate) use cluster::cluster;
pub use cohort::{COHORT_SIZE, Cohort, Owner};
pub use coverage::{AMPLE_SECONDS, Coverage, ENOUGH_SECONDS, Gait, Grade, GyroFault};
pub use enrollment::{EnrolledStrides, KEPT_SECONDS, MOST_SAMPLES};
pub use likeness::Rivalry;
pub use matcher::Matcher;
pub use method::{Method, UnknownMethod};
pub(crate) use model::Template;
pub use model::{CannotEnroll, Model};
pub(crate) use patterns::{PackedPattern, Pattern, PatternGroup};
pub(crate) use sensors::BySensor;
pub(crate) use typical::Typical;
pub use vetting::Flaw;
