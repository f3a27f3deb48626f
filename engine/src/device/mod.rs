//! One subject on one device, as a pure state machine. The server stores it and `eval` runs it, so a
//! measured answer is the server's.
//!
//! | event | what it does |
//! |---|---|
//! | [`Device::receive`] | Takes a batch's word on being worn, and scores its samples, unless it was sent before |
//! | [`Device::sign_in`] | Takes a login's word that the subject has the device: for a hold, and for today's template |
//! | [`Device::judge_inline`] | Judges a recording on its own |
//! | [`Device::review`] | Tells watchers of a change, and notes when time alone will bring the next |
//!
//! Each takes a [`Situation`], which holds the time. The answer at any time is [`Status::answer`].

mod batch;
mod inline;
mod lockout;
mod machine;
mod presence;
mod sequence;
mod status;

pub use batch::{Analysis, Batch, Receipt, Scoring};
pub use inline::{CallDigests, InlineAnswer, KeyReused};
pub use lockout::{GatewayLockout, Lockout};
pub use machine::{AnsweredCall, Device, OpenStream, STREAM_LIFETIME, SensorReport, Today};
pub use presence::{Hold, Presence, Run, TodaysSummary, Wear};
pub use sequence::{SequenceLog, SequenceReused, StreamLog};
pub use status::{Situation, Status, TODAY_LASTS};
