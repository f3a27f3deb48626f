//! For SSO systems.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Path, RawQuery, State},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use stridegate_proto as api;
use utoipa::ToSchema;

use super::failure::Failure;
use crate::{
    api::messages,
    auth::{Access, Grant, may},
    error::{Error, Result},
    verify::{self, Verifier},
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
    /// Such as `match`, `still_worn`, `mismatch`, `too_old` or `replay`.
    reason: String,
    subject: String,
    /// The `GATEWAY/DEVICE` that the answer speaks of; empty if none.
    device: String,
    policy: String,
    evidence_seconds: f64,
    evidence_age_seconds: Option<f64>,
    positions: Vec<PositionVerdict>,
    model_version: u32,
    /// Of an accept: when its ground began, in seconds since 1970.
    since: Option<i64>,
    /// The device's last reject still stands.
    unanswered_reject: bool,
    /// That reject came on a device that was with the subject earlier that day.
    takeover: bool,
    /// A JWT that holds for a minute, if an audience was given and the answer is accept.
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
    State(verifier): State<Arc<Verifier>>,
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
    let question = verify::Question { subject, device, policy, audience, nonce, inline: None };
    let reply = verifier.verify(&by, question).await?;
    let answer = messages::answer(&reply.verdict, &reply.policy);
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
        since: answer.since.map(|since| since.seconds),
        unanswered_reject: answer.unanswered_reject,
        takeover: answer.takeover,
        assertion: reply.assertion,
    }))
}

/// The public keys of signed assertions, the same on every server.
#[utoipa::path(get, path = "/.well-known/jwks.json", responses((status = 200, description = "A JWK set")))]
pub async fn public_keys(State(access): State<Arc<Access>>) -> Response {
    ([("cache-control", "max-age=60")], Json(&access.rules().signer.published)).into_response()
}
