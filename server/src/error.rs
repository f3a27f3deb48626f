//! Every way in which a call can fail. A message names no command, as callers need not use ours.

use std::time::Duration;

use stridegate_engine::{
    device::{KeyReused, SequenceReused},
    matching::{CannotEnroll, UnknownMethod},
    trust::Unlearnable,
};

const LONGEST_MESSAGE: usize = 600;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("send a token, as `authorization: Bearer TOKEN`")]
    NoToken,
    #[error("the token is unknown, revoked or expired; ask an admin for a new one")]
    BadToken,
    #[error("this needs {0}; ask an admin for a token that has it")]
    Forbidden(&'static str),
    #[error("the token's scope does not include this subject")]
    OutOfScope,
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    BadSamples(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the message is over the limit of {0} bytes")]
    MessageTooLarge(usize),
    #[error("the request broke off; send it again")]
    BrokenOff,
    #[error("the samples end {0:.0} s in the future; set the gateway's clock by the server's")]
    FromTheFuture(f32),
    #[error("{0}")]
    SequenceReused(String),
    #[error("no subject {0:?} is enrolled; check the name, or enroll them")]
    UnknownSubject(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Exists(String),
    #[error("{0:?} is enrolled already; add to the enrollment or replace it")]
    AlreadyEnrolled(String),
    #[error("the subject is suspended until an operator resumes them")]
    Suspended,
    #[error("{0}")]
    TooLittleMovement(String),
    #[error("{0}")]
    TooFewOthers(String),
    #[error("{0}; if it is right all the same, try again with an override and a reason")]
    DoubtfulEnrollment(String),
    #[error("{why}{likest}; if it really is theirs, finish with an override and a reason")]
    AdditionMismatch {
        why: String,
        /// Words that name whom it matches instead, which must not be stored.
        likest: String,
    },
    #[error("changes after that cursor have expired; watch without one, and verify each subject anew")]
    CursorExpired,
    #[error("something else changed the subject at the same time; try again")]
    Conflict,
    #[error("the token is over its rate limit; slow down")]
    RateLimited(Duration),
    #[error("too many logins were reported for this subject; try again later")]
    TooManyLogins(Duration),
    #[error("the server is overloaded; try again shortly")]
    Overloaded,
    #[error("the call took too long; try again")]
    TimedOut,
    #[error("the server or its database is unavailable; try again shortly")]
    Unavailable,
    #[error("this server is not in service: {0}")]
    CannotServe(String),
    #[error(
        "stored data does not open; it was damaged or moved, or the master key was replaced and this server still has the old one"
    )]
    Unreadable,
    #[error("the server failed; its log says why")]
    Internal,
}

impl Error {
    /// For machines.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::NoToken => "NO_TOKEN",
            Self::BadToken => "BAD_TOKEN",
            Self::Forbidden(_) => "FORBIDDEN",
            Self::OutOfScope => "OUT_OF_SCOPE",
            Self::Invalid(_) => "INVALID_REQUEST",
            Self::BadSamples(_) => "BAD_SAMPLES",
            Self::TooLarge(_) => "TOO_LARGE",
            Self::MessageTooLarge(_) => "TOO_LARGE",
            Self::BrokenOff => "UNAVAILABLE",
            Self::FromTheFuture(_) => "FROM_THE_FUTURE",
            Self::SequenceReused(_) => "SEQUENCE_REUSED",
            Self::UnknownSubject(_) => "UNKNOWN_SUBJECT",
            Self::NotFound(_) => "NOT_FOUND",
            Self::Exists(_) => "ALREADY_EXISTS",
            Self::AlreadyEnrolled(_) => "ALREADY_ENROLLED",
            Self::Suspended => "SUSPENDED",
            Self::TooLittleMovement(_) => "TOO_LITTLE_MOVEMENT",
            Self::TooFewOthers(_) => "TOO_FEW_OTHERS",
            Self::AdditionMismatch { .. } => "ADDITION_MISMATCH",
            Self::DoubtfulEnrollment(_) => "DOUBTFUL_ENROLLMENT",
            Self::CursorExpired => "CURSOR_EXPIRED",
            Self::Conflict => "CONFLICT",
            Self::RateLimited(_) | Self::TooManyLogins(_) => "RATE_LIMITED",
            Self::Overloaded => "OVERLOADED",
            Self::TimedOut => "TIMED_OUT",
            Self::Unavailable => "UNAVAILABLE",
            Self::CannotServe(_) => "NOT_IN_SERVICE",
            Self::Unreadable => "UNREADABLE",
            Self::Internal => "INTERNAL",
        }
    }

    /// What the caller is told. A parser's message may quote any amount of their input.
    pub fn message(&self) -> String {
        let mut message = self.to_string();
        if message.len() > LONGEST_MESSAGE {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
            message.push('…');
        }
        message
    }

    /// When the same call may succeed, if it may.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::RateLimited(wait) | Self::TooManyLogins(wait) => Some(*wait),
            Self::Conflict => Some(Duration::from_millis(50)),
            Self::Overloaded
            | Self::TimedOut
            | Self::BrokenOff
            | Self::Unavailable
            | Self::CannotServe(_) => Some(Duration::from_secs(1)),
            _ => None,
        }
    }

    /// Logs a fault of the server's own, and hides its details from the caller.
    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::Internal
    }
}

impl From<Unlearnable> for Error {
    fn from(error: Unlearnable) -> Self {
        Self::AdditionMismatch { why: error.to_string(), likest: String::new() }
    }
}

impl From<UnknownMethod> for Error {
    fn from(error: UnknownMethod) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<CannotEnroll> for Error {
    fn from(error: CannotEnroll) -> Self {
        match error {
            CannotEnroll::TooLittle { .. } => Self::TooLittleMovement(error.to_string()),
            CannotEnroll::TooFewOthers { .. } => Self::TooFewOthers(error.to_string()),
            CannotEnroll::Trees(_) => Self::internal(error),
        }
    }
}

impl From<SequenceReused> for Error {
    fn from(error: SequenceReused) -> Self {
        Self::SequenceReused(error.to_string())
    }
}

impl From<KeyReused> for Error {
    fn from(error: KeyReused) -> Self {
        Self::Exists(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let message = Error::Invalid(format!("a{}", "ü".repeat(9999))).message();
        assert!(message.len() < LONGEST_MESSAGE + 4 && message.ends_with("ü…"));
    }
}
