//! The Verify call.

use std::sync::Arc;

use stridegate_engine::trust::Policy;

use super::{
    assertion::Permitted,
    inline::{InlineQuestion, InlineVerifier},
    statuses::StatusReader,
    stored::{self, Verdict},
};
use crate::{
    audit::{DeferredAudit, Entry},
    auth::{Access, Caller, Grant, may},
    clock::Clock,
    error::{Error, Result},
    metrics::Metrics,
    scope::InScope,
    store::devices::SubjectStatus,
    text,
    vault::MasterKey,
};

pub struct Verifier {
    pub statuses: StatusReader,
    pub inline: InlineVerifier,
    pub access: Arc<Access>,
    pub master: Arc<MasterKey>,
    pub audit: Arc<DeferredAudit>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub issuer: String,
}

/// Any text but the subject may be empty.
#[derive(Default)]
pub struct Question {
    pub subject: String,
    pub device: String,
    pub policy: String,
    pub audience: String,
    pub nonce: String,
    pub inline: Option<InlineQuestion>,
}

pub struct Reply {
    pub verdict: Verdict,
    pub policy: String,
    pub assertion: Option<String>,
}

impl Verifier {
    pub async fn verify(&self, by: &Grant<may::Verify>, question: Question) -> Result<Reply> {
        let policy_name = by.policy(text::note("policy", &question.policy, 64)?)?;
        let policy = self.access.rules().policy(policy_name)?;
        let assertion = Permitted::check(by, &question.audience, &question.nonce, &policy, &self.access)?;
        let device = text::note("device", &question.device, text::LONGEST_NAME)?;
        let status = self.statuses.read(by, &question.subject).await?;

        let verdict = match question.inline {
            None => self.on_evidence(by, &status, device, policy, policy_name)?,
            Some(inline) if device.is_empty() => self.inline.verify(&status, inline, policy).await?,
            Some(_) => return Err(Error::Invalid("give either a device or recordings, not both".into())),
        };
        let labels =
            [("decision", verdict.answer.decision().name()), ("reason", verdict.answer.reason.name())];
        self.metrics.decisions.get_or_create(&labels).inc();
        let assertion = match assertion {
            Some(permitted) => permitted.sign(&verdict, policy_name, &self.issuer, &self.access)?,
            None => None,
        };
        Ok(Reply { verdict, policy: policy_name.to_owned(), assertion })
    }

    fn on_evidence(
        &self,
        by: &Caller,
        status: &InScope<SubjectStatus>,
        device: &str,
        policy: Policy,
        policy_name: &str,
    ) -> Result<Verdict> {
        let (subject, now) = (&status.subject, self.clock.now());
        let verdict =
            stored::judge(subject, &status.devices, &subject.key(&self.master)?, device, policy, now)?;
        let (decision, reason) = (verdict.answer.decision().name(), verdict.answer.reason.name());
        let detail = format!("{decision} {reason} {policy_name} {}", verdict.device_name());
        self.audit.push(Entry::on_subject(now, &by.name, "verify", subject).with(detail))?;
        Ok(verdict)
    }
}
