//! Verifies recordings that come with the call. Each try is counted and committed before its answer is given.

use std::sync::Arc;

use stridegate_engine::{
    Micros, SECOND,
    device::{CallDigests, InlineAnswer, Scoring},
    matching::Matcher,
    signal::Recording,
    trust::Policy,
};

use super::stored::Verdict;
use crate::{
    audit::Entry,
    auth::{Grant, may, quotas::SampleRoom},
    clock::Clock,
    devices::{self, OpenDevices, Update},
    error::{Error, Result},
    models::{LoadedModel, Models},
    scope::InScope,
    store::{
        self, Store,
        devices::{DeviceAddress, DeviceName, SubjectDevices, SubjectStatus},
        subjects::SubjectRow,
    },
    text,
    vault::{MasterKey, SubjectKey, sha256},
    workers::Processors,
};

const LONGEST: Micros = 601 * SECOND;

pub struct InlineVerifier {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub models: Arc<Models>,
    pub room: SampleRoom,
    pub processors: Processors,
    pub clock: Clock,
}

pub struct InlineQuestion {
    pub by: Grant<may::VerifyInline>,
    pub recordings: Vec<Recording>,
    /// Empty if there is none.
    pub idempotency_key: String,
    /// Of the whole request, by which a repeated one is known.
    pub digest: [u8; 32],
}

/// One call, as each try judges it.
struct Probe {
    recording: Recording,
    call: Option<CallDigests>,
    policy: Policy,
    caller: String,
}

impl InlineVerifier {
    pub(super) async fn verify(
        &self,
        status: &InScope<SubjectStatus>,
        question: InlineQuestion,
        policy: Policy,
    ) -> Result<Verdict> {
        let InlineQuestion { by, recordings, idempotency_key, digest } = question;
        let _room = self.room.take(&by.allowance, recordings.iter().map(Recording::sample_count).sum())?;
        let key = text::note("idempotency_key", &idempotency_key, text::LONGEST_NAME)?;
        let whose_key = format!("{}/{}/{key}", by.name, status.subject.version);
        let length: Micros =
            recordings.iter().map(|one| (one.end() - one.start()).clamp(SECOND, LONGEST + 1)).sum();
        if length > LONGEST {
            return Err(Error::TooLarge(
                "inline recordings may span ten minutes in all; send their last minute".into(),
            ));
        }
        let probe = Arc::new(Probe {
            recording: Recording::in_sequence(recordings).ending_at(self.clock.now()),
            call: (!key.is_empty())
                .then(|| CallDigests { key: sha256(whose_key.as_bytes()), request: digest }),
            policy,
            caller: by.name.clone(),
        });
        devices::retrying(|| self.try_once(&status.subject, probe.clone())).await
    }

    async fn try_once(&self, subject: &SubjectRow, probe: Arc<Probe>) -> Result<Verdict> {
        let address = DeviceAddress { subject: subject.name.clone(), name: DeviceName::INLINE };
        let mut read = store::devices::read(&mut *self.store.connection().await?, &[&address]).await?;
        let own = read.subjects.remove(&subject.id).ok_or(Error::UnknownSubject(address.subject))?;
        let loaded = self.models.of(&own.subject).await?;
        let matcher =
            loaded.matcher(&self.models.cohort(read.cohort_epoch).await?, self.models.population())?;
        let (key, now) = (own.subject.key(&self.master)?, self.clock.now());

        let (verdict, update) =
            self.processors.run(move || probe.judge(&own, &key, &loaded, &matcher, now)).await??;
        devices::commit_one(&self.store, update).await?;
        Ok(verdict)
    }
}

impl Probe {
    fn judge(
        &self,
        own: &SubjectDevices,
        key: &SubjectKey,
        loaded: &LoadedModel,
        matcher: &Matcher,
        now: Micros,
    ) -> Result<(Verdict, Update)> {
        let mut devices = OpenDevices::new(own, key, loaded.model.coverage().count(), now)?;
        let InlineAnswer { answer, is_repeated } = devices.apply(&DeviceName::INLINE, |open, others| {
            let remembered: Vec<_> = loaded.sketches().chain(others.sketches.iter().copied()).collect();
            let scoring = Scoring { matcher, remembered: &remembered, room: others.room };
            let situation = devices::situation(&own.subject, others.lockout, self.policy, now);
            open.is_changed = true;
            Ok(open.device.judge_inline(&self.recording, self.call, &scoring, &situation)?)
        })?;
        let note = if is_repeated { " (repeated)" } else { "" };
        let detail = format!("{} {}{note}", answer.decision().name(), answer.reason.name());
        let audit = vec![Entry::on_subject(now, &self.caller, "verify.inline", &own.subject).with(detail)];
        Ok((Verdict::new(answer, &own.subject, None, now), Update { audit, ..devices.seal()? }))
    }
}
