//! Forward auth, for reverse proxies.
//!
//! Some proxies pass on the query and the headers of the page that was asked for, and a browser
//! chooses those. So whatever sets the strength of the gate is in the path.

use std::sync::Arc;

use axum::{
    extract::{Path, Query, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use itertools::Itertools;
use stridegate_engine::trust::Decision;
use utoipa::{IntoParams, IntoResponses};

use super::failure::REASON_HEADER;
use crate::{
    auth::{Grant, may},
    error::{Error, Result},
    verify::{Question, Verifier},
};

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the headers")]
struct SessionHeaders {
    /// Whose session it is.
    #[param(rename = "X-Stridegate-Subject")]
    subject: String,
    /// The session's device. `any-device` ignores it.
    #[param(rename = "X-Stridegate-Device")]
    device: Option<String>,
}

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes the answers")]
enum Answers {
    /// Accept.
    #[response(status = 204)]
    Accept,
    /// Inconclusive, or no subject, device or valid token: ask for a stronger login.
    #[response(status = 401)]
    Inconclusive,
    /// Reject, or the token may not ask this.
    #[response(status = 403)]
    Reject,
}

/// Succeeds only if the session's device is accepted. `X-Stridegate-Reason` says why not.
#[utoipa::path(get, path = "/v1/forward-auth", params(SessionHeaders), security(("bearer" = [])), responses(Answers))]
pub async fn usual(
    State(verifier): State<Arc<Verifier>>,
    by: Grant<may::Verify>,
    Query(query): Query<Vec<(String, String)>>,
    headers: HeaderMap,
) -> Result<Response> {
    // A proxy that asks for a stricter policy in the query must not get the usual one in silence.
    if query.iter().any(|(name, _)| name == "policy" || name == "any_device") {
        return Err(Error::Invalid(
            "policy and any_device are not taken from the query; use /v1/forward-auth/POLICY or \
             /v1/forward-auth/POLICY/any-device"
                .into(),
        ));
    }
    gate(&verifier, &by, "", &headers, Some(only(&headers, "x-stridegate-device"))).await
}

/// The same under a named policy. The query is ignored.
#[utoipa::path(
    get,
    path = "/v1/forward-auth/{policy}",
    params(("policy" = String, Path), SessionHeaders),
    security(("bearer" = [])),
    responses(Answers),
)]
pub async fn under_policy(
    State(verifier): State<Arc<Verifier>>,
    by: Grant<may::Verify>,
    Path(policy): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    gate(&verifier, &by, &policy, &headers, Some(only(&headers, "x-stridegate-device"))).await
}

/// The same for a session without a device: any of the subject's may answer, and a reject wins.
#[utoipa::path(
    get,
    path = "/v1/forward-auth/{policy}/any-device",
    params(("policy" = String, Path), SessionHeaders),
    security(("bearer" = [])),
    responses(Answers),
)]
pub async fn any_device(
    State(verifier): State<Arc<Verifier>>,
    by: Grant<may::Verify>,
    Path(policy): Path<String>,
    headers: HeaderMap,
) -> Result<Response> {
    gate(&verifier, &by, &policy, &headers, None).await
}

/// With no `device`, any may answer.
async fn gate(
    verifier: &Verifier,
    by: &Grant<may::Verify>,
    policy: &str,
    headers: &HeaderMap,
    device: Option<&str>,
) -> Result<Response> {
    let subject = only(headers, "x-stridegate-subject");
    if subject.is_empty() {
        return Ok(answer(StatusCode::UNAUTHORIZED, "subject_required"));
    }
    if device == Some("") {
        return Ok(answer(StatusCode::UNAUTHORIZED, "device_required"));
    }
    let question = Question {
        subject: subject.into(),
        device: device.unwrap_or_default().into(),
        policy: policy.into(),
        ..Question::default()
    };
    let reason = match verifier.verify(by, question).await {
        Ok(reply) => reply.verdict.answer.reason,
        Err(Error::UnknownSubject(_)) => return Ok(answer(StatusCode::UNAUTHORIZED, "unknown_subject")),
        Err(Error::Invalid(_)) => return Ok(answer(StatusCode::UNAUTHORIZED, "invalid_request")),
        Err(error) => return Err(error),
    };
    let status = match reason.decision() {
        Decision::Accept => StatusCode::NO_CONTENT,
        Decision::Reject => StatusCode::FORBIDDEN,
        Decision::Inconclusive => StatusCode::UNAUTHORIZED,
    };
    Ok(answer(status, reason.name()))
}

/// A header that comes twice may be the client's beside the proxy's, so it counts as empty.
fn only<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get_all(name).iter().exactly_one().ok();
    value.and_then(|value| str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

fn answer(status: StatusCode, reason: &str) -> Response {
    (status, [(REASON_HEADER, reason), ("cache-control", "no-store")]).into_response()
}
