//! Makes models: first enrollments, additions and vouches.

mod enrollments;
mod finisher;
mod objection;
pub mod pieces;
mod progress;
mod vouches;

pub use enrollments::{Enrollments, Mode, NewEnrollment};
pub use finisher::Finisher;
pub use progress::Progress;
pub use vouches::Vouches;
