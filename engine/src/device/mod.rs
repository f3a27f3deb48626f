//! One subject on one device, as a pure state machine. The server stores it and `eval` runs it, so a
//! measured answer is the server's.
//!
//! | event | what it does |
//! |---|---|
//! | [`Device::receive`] | Scores a batch, unless it was sent before. A turn to mismatch is a failure, and a match a success |
//! | [`Device::judge_inline`] | Judges a recording on its own |
//! | [`Device::review`] | Tells watchers of a change, and notes when time alone will bring the next |
//!
//! Each takes a [`Situation`], which holds the time. The answer at any time is [`Status::answer`].

mod inline;
mod lockout;
mod machine;
mod sequence;
mod status;

pub use inline::{CallDigests, InlineAnswer, KeyReused};
pub use lockout::{GatewayLockout, Lockout};
pub use machine::{
    Analysis, AnsweredCall, Batch, Device, OpenStream, Receipt, STREAM_LIFETIME, Scoring, SensorReport,
};
pub use sequence::{SequenceLog, SequenceReused, StreamLog};
pub use status::{Situation, Status};
