//! Makes a model of a person from their strides, and scores strides against it.
//!
//! Every [`Method`] yields a score on one scale, where zero is even odds, and shares the gate, the
//! calibration and the policy with the others.

mod align;
mod arm_swing;
mod bank;
pub mod boosted;
mod cluster;
mod cohort;
mod leeway;
mod matcher;
mod method;
mod model;
mod survey;

pub(crate) use bank::{Bank, Pattern};
pub(crate) use cluster::cluster;
pub use cohort::{COHORT_SIZE, Cohort, Owner};
pub use matcher::Matcher;
pub use method::{Method, UnknownMethod};
pub(crate) use model::Template;
pub use model::{CannotEnroll, Model};
pub use survey::{Coverage, ENOUGH_SECONDS, Gait, KEPT_SECONDS, Survey};
