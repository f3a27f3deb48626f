//! Loads the engine's devices from their rows, applies events to them, and stores them again. Ingest and
//! inline Verify both do that.

mod commit;
mod open;
mod sealing;

pub use commit::{TRIES, Update, commit, commit_one, retrying};
pub use open::{OpenDevice, OpenDevices, Others};
pub use sealing::{open_device, open_status, others_lockout, situation};
