//! Why a call failed, and whether to try it again.

use std::time::Duration;

use tonic::{Code, Status};
use tonic_types::StatusExt;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The client was set up wrongly.
    #[error("{0}")]
    Setup(String),
    #[error("{}", describe(.0))]
    Call(Status),
}

impl Error {
    pub fn code(&self) -> Code {
        match self {
            Self::Setup(_) => Code::InvalidArgument,
            Self::Call(status) => status.code(),
        }
    }

    /// The server's reason, such as `UNKNOWN_SUBJECT`; empty if the server was not reached.
    pub fn reason(&self) -> String {
        let Self::Call(status) = self else { return String::new() };
        status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
    }

    /// The least time to wait before the same call may succeed; none if it cannot.
    pub fn retry_after(&self) -> Option<Duration> {
        let Self::Call(status) = self else { return None };
        let hint = status.get_details_retry_info().and_then(|info| info.retry_delay);
        let broken =
            [Code::Unavailable, Code::Unknown, Code::Cancelled, Code::DeadlineExceeded, Code::Internal];
        hint.or((self.reason().is_empty() && broken.contains(&status.code())).then_some(Duration::ZERO))
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Call(status)
    }
}

fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    match causes.last() {
        Some(cause) => format!("cannot reach the server ({cause}); check that it runs, its address, and TLS"),
        None => status.message().to_owned(),
    }
}
