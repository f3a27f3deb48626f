//! Measures Stridegate's accuracy on labelled recordings, and fits its population model.

mod calibration;
mod concatenated;
pub mod days;
mod deployment;
pub mod listed;
pub mod plot;
pub mod population;
pub mod study;
pub mod trials;

pub use deployment::{Deployment, Verifier};
