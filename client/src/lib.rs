//! The client library of Stridegate.
//!
//! [`Client`] reaches every call of the API, and [`Gateway`] streams a device's samples through
//! it. Without the default feature `cli`, the crate pulls in neither the engine nor the command line.
//!
//! ```no_run
//! # async fn example(token: &str) -> Result<(), stridegate::Error> {
//! let client = stridegate::Client::builder("https://stridegate.example.com").token(token).build()?;
//! let answer = client.verify("alice", "phone").await?;
//! let let_in = answer.decision() == stridegate::api::Decision::Accept;
//! # Ok(()) }
//! ```

mod client;
mod error;
mod gateway;
pub mod local;
mod retry;

pub use client::{Builder, Client, Connection};
pub use error::Error;
pub use gateway::{Gateway, GatewayOptions, Report, Wear, new_stream_id};
pub use retry::retry;
pub use stridegate_proto as api;
