//! For SSO systems and reverse proxies.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, Query, RawQuery, State},
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use stridegate_proto::{self as api, Decision};
use utoipa::{IntoParams, ToSchema};

use super::{Failure, REASON_HEADER};
use crate::{
    error::{Error, Result},
    services::{App, Grant, may},
};

/// Every field is optional. An unknown one is refused, as a misspelt `device` must not widen the question.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// `GATEWAY/DEVICE`, or a bare name that is unique for the subject.
    device: String,
    policy: String,
    /// Asks for a signed assertion, made out to this audience.
    audience: String,
    /// Repeated in the assertion.
    nonce: String,
}

#[derive(Serialize, ToSchema)]
pub struct Verdict {
    /// `accept`, `reject` or `inconclusive`.
    decision: String,
    /// The probability that the wearer is the subject, at even prior odds.
    confidence: f64,
    /// Such as `match`, `mismatch`, `too_old` or `replay`.
    reason: String,
    subject: String,
    /// The `GATEWAY/DEVICE` that the answer speaks of; empty if none.
    device: String,
    policy: String,
    evidence_seconds: f64,
    evidence_age_seconds: Option<f64>,
    positions: Vec<PositionVerdict>,
    model_version: u32,
    /// A JWT that holds for a minute, if an audience was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    assertion: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct PositionVerdict {
    position: String,
    confidence: f64,
    evidence_seconds: f64,
    /// Whether this position speaks for the subject on its own.
    holds: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ForwardOptions {
    policy: Option<String>,
    /// Lets any of the subject's devices answer, if the session has none.
    any_device: Option<bool>,
}

/// Says whether the wearer is the subject, on the streamed evidence.
#[utoipa::path(
    post,
    path = "/v1/subjects/{subject}/verify",
    params(("subject" = String, Path, description = "The subject's name or an alias")),
    request_body = Question,
    security(("bearer" = [])),
    responses(
        (status = 200, description = "Any of the three answers", body = Verdict),
        (status = 400, description = "A bad request", body = Failure),
        (status = 401, description = "No valid token", body = Failure),
        (status = 403, description = "The token may not ask this", body = Failure),
        (status = 404, description = "No such subject or policy", body = Failure),
        (status = 429, description = "Over the token's rate, or overloaded", body = Failure),
        (status = 503, description = "The database is unavailable", body = Failure),
    ),
)]
pub async fn verify(
    State(app): State<Arc<App>>,
    by: Grant<may::Verify>,
    Path(subject): Path<String>,
    RawQuery(query): RawQuery,
    body: Bytes,
) -> Result<Json<Verdict>> {
    if query.is_some_and(|query| !query.is_empty()) {
        return Err(Error::Invalid("give device and policy in the JSON body, not in the query".into()));
    }
    let Question { device, policy, audience, nonce } = match body.trim_ascii() {
        b"" => Question::default(),
        json => serde_json::from_slice(json)
            .map_err(|error| Error::Invalid(format!("the body is not a question: {error}")))?,
    };
    let response = app
        .verify(&by, api::VerifyRequest { subject, device, policy, audience, nonce, ..Default::default() })
        .await?;
    let answer = response.answer.unwrap_or_default();
    let position = |api::PositionAnswer { position, confidence, evidence_seconds, holds }| PositionVerdict {
        position,
        confidence,
        evidence_seconds,
        holds,
    };
    Ok(Json(Verdict {
        decision: answer.decision().name(),
        reason: answer.reason().name(),
        confidence: answer.confidence,
        subject: answer.subject,
        device: answer.device,
        policy: answer.policy,
        evidence_seconds: answer.evidence_seconds,
        evidence_age_seconds: answer.evidence_age_seconds,
        positions: answer.positions.into_iter().map(position).collect(),
        model_version: answer.model_version,
        assertion: Some(response.assertion).filter(|assertion| !assertion.is_empty()),
    }))
}

/// For a reverse proxy: succeeds only on accept. `X-Stridegate-Reason` says why not.
#[utoipa::path(
    get,
    path = "/v1/forward-auth",
    params(
        ("X-Stridegate-Subject" = String, Header, description = "Whose session it is"),
        ("X-Stridegate-Device" = Option<String>, Header, description = "The session's device"),
        ForwardOptions,
    ),
    security(("bearer" = [])),
    responses(
        (status = 204, description = "Accept"),
        (status = 401, description = "Inconclusive, or no subject, device or valid token: ask for a stronger login"),
        (status = 403, description = "Reject, or the token may not ask this"),
    ),
)]
pub async fn forward_auth(
    State(app): State<Arc<App>>,
    by: Grant<may::Verify>,
    Query(options): Query<ForwardOptions>,
    headers: HeaderMap,
) -> Result<Response> {
    let answer = |status, reason: &str| {
        Ok((status, [(REASON_HEADER, reason), ("cache-control", "no-store")]).into_response())
    };
    // A header that comes twice may be the client's beside the proxy's, so it counts as none.
    let header = |name| match headers.get_all(name).iter().collect::<Vec<_>>()[..] {
        [value] => str::from_utf8(value.as_bytes()).unwrap_or_default().to_owned(),
        _ => String::new(),
    };
    let (subject, device) = (header("x-stridegate-subject"), header("x-stridegate-device"));
    if subject.is_empty() {
        return answer(StatusCode::UNAUTHORIZED, "subject_required");
    }
    if device.is_empty() && options.any_device != Some(true) {
        return answer(StatusCode::UNAUTHORIZED, "device_required");
    }
    let request = api::VerifyRequest {
        subject,
        device,
        policy: options.policy.unwrap_or_default(),
        ..Default::default()
    };
    let verdict = match app.verify(&by, request).await {
        Err(Error::UnknownSubject(_)) => return answer(StatusCode::UNAUTHORIZED, "unknown_subject"),
        Err(Error::Invalid(_)) => return answer(StatusCode::UNAUTHORIZED, "invalid_request"),
        response => response?.answer.unwrap_or_default(),
    };
    let status = match verdict.decision() {
        Decision::Accept => StatusCode::NO_CONTENT,
        Decision::Reject => StatusCode::FORBIDDEN,
        Decision::Inconclusive | Decision::Unspecified => StatusCode::UNAUTHORIZED,
    };
    answer(status, &verdict.reason().name())
}

/// The public keys of signed assertions, the same on every server.
#[utoipa::path(get, path = "/.well-known/jwks.json", responses((status = 200, description = "A JWK set")))]
pub async fn public_keys(State(app): State<Arc<App>>) -> Result<Response> {
    Ok(([("cache-control", "max-age=60")], Json(app.public_keys().await?)).into_response())
}
