//! Takes batches from gateways.
//!
//! A subject's batches always go to the same worker, which keeps their order. A worker takes all that is
//! waiting, reads those subjects' devices in one query, scores them, and writes them in one commit. Only
//! then is any of them acknowledged.

mod intake;
mod job;
mod scoring;
mod worker;

pub use intake::{Intake, Upload};
pub use worker::Worker;
