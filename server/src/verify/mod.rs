//! Answers SSO systems: on stored evidence, on recordings that come with the call, and as answers change.

mod assertion;
mod inline;
mod statuses;
pub mod stored;
mod verifier;
mod watch;

pub use inline::{InlineQuestion, InlineVerifier};
pub use statuses::StatusReader;
pub use verifier::{Question, Reply, Verifier};
pub use watch::{Watched, Watches};
