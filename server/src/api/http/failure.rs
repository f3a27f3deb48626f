//! Refusals, as JSON.

use axum::{
    Json,
    http::{HeaderValue, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{api::status::http_status, error::Error};

pub(super) const REASON_HEADER: &str = "x-stridegate-reason";

/// Why a call failed.
#[derive(Serialize, ToSchema)]
pub(super) struct Failure {
    /// For machines, such as `UNKNOWN_SUBJECT`.
    error: &'static str,
    message: String,
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, error) = (http_status(&self), self.reason());
        let reason = [(REASON_HEADER, error.to_ascii_lowercase())];
        let mut response = (status, reason, Json(Failure { error, message: self.message() })).into_response();
        if let Some(wait) = self.retry_after() {
            response
                .headers_mut()
                .insert(header::RETRY_AFTER, (wait.as_secs_f32().ceil() as u32).max(1).into());
        }
        if matches!(self, Self::NoToken | Self::BadToken) {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// Gives the framework's own refusals, of a method, a path or a query, the documented form.
pub(super) async fn as_failure(response: Response) -> Response {
    if !response.status().is_client_error() || response.headers().contains_key(REASON_HEADER) {
        return response;
    }
    let (head, body) = response.into_parts();
    let cause = match axum::body::to_bytes(body, 1000).await {
        Ok(text) if !text.is_empty() => String::from_utf8_lossy(&text).into_owned(),
        _ => format!("{}; see /openapi.json", head.status.canonical_reason().unwrap_or_default()),
    };
    let mut failure = (head.status, Error::Invalid(cause)).into_response();
    failure
        .headers_mut()
        .extend(head.headers.get(header::ALLOW).map(|methods| (header::ALLOW, methods.clone())));
    failure
}
