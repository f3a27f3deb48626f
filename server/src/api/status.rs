//! Errors become gRPC and HTTP codes here and nowhere else.

use axum::http::StatusCode;
use stridegate_proto::InvalidSamples;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::error::Error;

fn code(error: &Error) -> Code {
    use Error::*;
    match error {
        NoToken | BadToken => Code::Unauthenticated,
        Forbidden(_) | OutOfScope => Code::PermissionDenied,
        Invalid(_) | BadSamples(_) | TooLarge(_) | FromTheFuture(_) => Code::InvalidArgument,
        MessageTooLarge(_) | CursorExpired => Code::OutOfRange,
        UnknownSubject(_) | NotFound(_) => Code::NotFound,
        SequenceReused(_) | Exists(_) | AlreadyEnrolled(_) => Code::AlreadyExists,
        Suspended
        | TooLittleMovement(_)
        | TooFewOthers(_)
        | DoubtfulEnrollment(_)
        | AdditionMismatch { .. } => Code::FailedPrecondition,
        Conflict => Code::Aborted,
        RateLimited(_) | TooManyLogins(_) | Overloaded => Code::ResourceExhausted,
        TimedOut => Code::DeadlineExceeded,
        BrokenOff | Unavailable | CannotServe(_) => Code::Unavailable,
        Unreadable => Code::DataLoss,
        Internal => Code::Internal,
    }
}

pub(super) fn http_status(error: &Error) -> StatusCode {
    match code(error) {
        _ if matches!(error, Error::MessageTooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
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

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let mut details = ErrorDetails::with_error_info(error.reason(), "stridegate", []);
        if let Some(wait) = error.retry_after() {
            details.set_retry_info(Some(wait));
        }
        Self::with_error_details(code(&error), error.message(), details)
    }
}

impl From<InvalidSamples> for Error {
    fn from(error: InvalidSamples) -> Self {
        Self::BadSamples(error.to_string())
    }
}
