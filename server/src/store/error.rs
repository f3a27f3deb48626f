//! What a failure of the database means to a caller.

use crate::error::Error;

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
