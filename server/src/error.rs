//! Every way in which a call can fail. Errors become gRPC and HTTP codes here and nowhere else.

use std::time::Duration;

use axum::http::StatusCode;
use stridegate_engine::{
    device::{KeyReused, SequenceReused},
    matching::{CannotEnroll, UnknownMethod},
};
use stridegate_proto::InvalidSamples;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

const LONGEST_MESSAGE: usize = 600;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("send a token, as `authorization: Bearer TOKEN`")]
    NoToken,
    #[error(
        "the token is unknown, revoked or expired; ask an admin for a new one \
         (an admin's own: `stridegate-server reset-admin-token`)"
    )]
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
    #[error("{0:?} is enrolled already; add to the enrollment (--add) or start it afresh (--replace)")]
    AlreadyEnrolled(String),
    #[error("the subject is suspended until an operator resumes them")]
    Suspended,
    #[error("{0}")]
    TooLittleMovement(String),
    #[error("{0}")]
    TooFewOthers(String),
    #[error("{0}; if it really is theirs, finish with an override and a reason (--override)")]
    AdditionMismatch(String),
    #[error("changes after that cursor have expired; watch without one, and verify each subject anew")]
    CursorExpired,
    #[error("something else changed the subject at the same time; try again")]
    Conflict,
    #[error("the token is over its rate limit; slow down")]
    RateLimited(Duration),
    #[error("the server is overloaded; try again shortly")]
    Overloaded,
    #[error("the call took too long; try again")]
    TimedOut,
    #[error("the server or its database is unavailable; try again shortly")]
    Unavailable,
    #[error("stored data does not open; it was damaged, moved, or written under another master key")]
    Unreadable,
    #[error("the server failed; its log says why")]
    Internal,
}

impl Error {
    /// The gRPC code, and the reason for machines.
    pub fn kind(&self) -> (Code, &'static str) {
        match self {
            Self::NoToken => (Code::Unauthenticated, "NO_TOKEN"),
            Self::BadToken => (Code::Unauthenticated, "BAD_TOKEN"),
            Self::Forbidden(_) => (Code::PermissionDenied, "FORBIDDEN"),
            Self::OutOfScope => (Code::PermissionDenied, "OUT_OF_SCOPE"),
            Self::Invalid(_) => (Code::InvalidArgument, "INVALID_REQUEST"),
            Self::BadSamples(_) => (Code::InvalidArgument, "BAD_SAMPLES"),
            Self::TooLarge(_) => (Code::InvalidArgument, "TOO_LARGE"),
            Self::MessageTooLarge(_) => (Code::OutOfRange, "TOO_LARGE"),
            Self::BrokenOff => (Code::Unavailable, "UNAVAILABLE"),
            Self::FromTheFuture(_) => (Code::InvalidArgument, "FROM_THE_FUTURE"),
            Self::SequenceReused(_) => (Code::AlreadyExists, "SEQUENCE_REUSED"),
            Self::UnknownSubject(_) => (Code::NotFound, "UNKNOWN_SUBJECT"),
            Self::NotFound(_) => (Code::NotFound, "NOT_FOUND"),
            Self::Exists(_) => (Code::AlreadyExists, "ALREADY_EXISTS"),
            Self::AlreadyEnrolled(_) => (Code::AlreadyExists, "ALREADY_ENROLLED"),
            Self::Suspended => (Code::FailedPrecondition, "SUSPENDED"),
            Self::TooLittleMovement(_) => (Code::FailedPrecondition, "TOO_LITTLE_MOVEMENT"),
            Self::TooFewOthers(_) => (Code::FailedPrecondition, "TOO_FEW_OTHERS"),
            Self::AdditionMismatch(_) => (Code::FailedPrecondition, "ADDITION_MISMATCH"),
            Self::CursorExpired => (Code::OutOfRange, "CURSOR_EXPIRED"),
            Self::Conflict => (Code::Aborted, "CONFLICT"),
            Self::RateLimited(_) => (Code::ResourceExhausted, "RATE_LIMITED"),
            Self::Overloaded => (Code::ResourceExhausted, "OVERLOADED"),
            Self::TimedOut => (Code::DeadlineExceeded, "TIMED_OUT"),
            Self::Unavailable => (Code::Unavailable, "UNAVAILABLE"),
            Self::Unreadable => (Code::DataLoss, "UNREADABLE"),
            Self::Internal => (Code::Internal, "INTERNAL"),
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
            Self::RateLimited(wait) => Some(*wait),
            Self::Conflict => Some(Duration::from_millis(50)),
            Self::Overloaded | Self::TimedOut | Self::BrokenOff | Self::Unavailable => {
                Some(Duration::from_secs(1))
            }
            _ => None,
        }
    }

    pub fn http_status(&self) -> StatusCode {
        match self.kind().0 {
            _ if matches!(self, Self::MessageTooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition | Code::Aborted => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::DeadlineExceeded | Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// Logs a fault of the server's own, and hides its details from the caller.
    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        tracing::error!(%cause, "internal error");
        Self::Internal
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (code, reason) = error.kind();
        let mut details = ErrorDetails::with_error_info(reason, "stridegate", []);
        if let Some(wait) = error.retry_after() {
            details.set_retry_info(Some(wait));
        }
        Self::with_error_details(code, error.message(), details)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        // SQLSTATE classes: 40 deadlock, 23 a row that came or went meanwhile, 22 and 42 our own fault.
        let state = error.as_database_error().and_then(|error| error.code()).unwrap_or_default();
        match state.get(..2) {
            Some("40" | "23") => Self::Conflict,
            Some("22" | "42") => Self::internal(error),
            _ => {
                tracing::warn!(%error, "the database failed");
                Self::Unavailable
            }
        }
    }
}

impl From<InvalidSamples> for Error {
    fn from(error: InvalidSamples) -> Self {
        Self::BadSamples(error.to_string())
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
