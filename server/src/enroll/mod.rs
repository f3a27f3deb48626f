//! Makes models: first enrollments, additions and vouches. A login makes today's template.

mod enrollments;
mod finisher;
mod logins;
mod objection;
pub mod pieces;
mod progress;
mod vetting;
mod vouches;

pub use enrollments::{Enrollments, Mode, NewEnrollment};
pub use finisher::Finisher;
pub use logins::Logins;
pub use progress::Progress;
pub use vouches::Vouches;
