//! Signs accepts as short-lived JWTs.
//!
//! Many who read a JWT take a valid signature for success, so nothing but a real accept is signed.

use serde_json::json;
use stridegate_engine::{
    SECOND,
    trust::{Decision, Policy},
};

use super::stored::Verdict;
use crate::{
    auth::{Access, Caller},
    error::{Error, Result},
    text,
};

const LIFETIME_SECONDS: i64 = 60;

/// An assertion that the caller may have, if the answer is accept.
pub(super) struct Permitted<'a> {
    caller: &'a Caller,
    audience: &'a str,
    nonce: &'a str,
}

impl<'a> Permitted<'a> {
    /// None if no `audience` is given.
    pub fn check(
        caller: &'a Caller,
        audience: &'a str,
        nonce: &'a str,
        policy: &Policy,
        access: &Access,
    ) -> Result<Option<Self>> {
        text::note("nonce", nonce, text::LONGEST_NOTE)?;
        if text::note("audience", audience, text::LONGEST_NOTE)?.is_empty() {
            return Ok(None);
        }
        caller.check_audience(audience)?;
        if !policy.is_as_strict_as(&access.rules().default_policy()) {
            return Err(Error::Invalid(
                "an assertion needs a policy that is at least as strict as default".into(),
            ));
        }
        Ok(Some(Self { caller, audience, nonce }))
    }

    pub fn sign(
        &self,
        verdict: &Verdict,
        policy: &str,
        issuer: &str,
        access: &Access,
    ) -> Result<Option<String>> {
        let (answer, now) = (&verdict.answer, verdict.at / SECOND);
        if answer.decision() != Decision::Accept {
            return Ok(None);
        }
        let claims = json!({
            "iss": issuer,
            "sub": verdict.subject,
            "aud": self.audience,
            "azp": self.caller.name,
            "iat": now,
            "exp": now + LIFETIME_SECONDS,
            "jti": text::unique_id(),
            "nonce": self.nonce,
            "device": verdict.device_name(),
            "decision": answer.decision().name(),
            "reason": answer.reason.name(),
            "confidence": text::probability(answer.confidence),
            "since": answer.since.map(|since| since / SECOND),
            "policy": policy,
            "evidence_time": answer.newest.map(|newest| newest / SECOND),
        });
        access.rules().signer.sign(&claims, verdict.at).map(Some)
    }
}
