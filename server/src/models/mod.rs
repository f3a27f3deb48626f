//! Subjects' models: the cache, the cohort, training and rebuilding.

mod cache;
mod in_force;
mod loaded;
mod trainer;
mod versions;

pub use cache::Models;
pub use in_force::{claim, own_engine};
pub use loaded::LoadedModel;
pub use trainer::{Trained, Trainer};
pub use versions::body_parts;
