//! Verifies recordings that come with the call.
//!
//! This lets a caller try movement and see the outcome, so each try is counted and committed
//! before its answer is given.

use std::sync::Arc;

use prost::Message;
use stridegate_engine::{
    Micros, SECOND,
    device::{CallDigests, InlineAnswer, Scoring},
    signal::Recording,
    trust::{Answer, Policy},
};
use stridegate_proto as api;

use super::{
    App, Grant,
    commit::{self, TRIES, Update},
    device::{self, OpenDevices},
    entry, may, text,
};
use crate::{
    error::{Error, Result},
    store::{
        self,
        devices::{DeviceAddress, DeviceName},
        subjects::SubjectRow,
    },
    vault::sha256,
};

const LONGEST: Micros = 601 * SECOND;

/// One inline call.
struct Probe {
    recording: Recording,
    /// None without an idempotency key.
    identity: Option<CallDigests>,
    policy: Policy,
    caller: String,
}

impl App {
    pub(super) async fn verify_inline(
        self: &Arc<Self>,
        by: &Grant<may::VerifyInline>,
        subject: &SubjectRow,
        request: &api::VerifyRequest,
        policy: Policy,
    ) -> Result<Answer> {
        let tracks = request.recordings.iter().flat_map(|one| &one.samples);
        let _room = self.ingest.admit(by, tracks.map(|samples| samples.x.len()).sum())?;
        let key = text::note("idempotency_key", &request.idempotency_key, 200)?;
        let owner = format!("{}/{}/{key}", by.name, subject.version);
        let identity = (!key.is_empty()).then(|| CallDigests {
            key: sha256(owner.as_bytes()),
            request: sha256(&request.encode_to_vec()),
        });
        let recordings: Vec<Recording> =
            request.recordings.iter().map(TryInto::try_into).collect::<Result<_, _>>()?;
        if recordings.iter().map(|one| (one.end() - one.start()).clamp(SECOND, LONGEST + 1)).sum::<Micros>()
            > LONGEST
        {
            return Err(Error::TooLarge(
                "inline recordings may span ten minutes in all; send their last minute".into(),
            ));
        }
        let recording = Recording::in_sequence(recordings).ending_at(self.clock.now());
        let probe = Arc::new(Probe { recording, identity, policy, caller: by.name.clone() });

        for _ in 0..TRIES {
            match self.try_inline(&subject.name, probe.clone()).await {
                Err(Error::Conflict) => {}
                answer => return answer,
            }
        }
        Err(Error::Conflict)
    }

    async fn try_inline(self: &Arc<Self>, name: &str, probe: Arc<Probe>) -> Result<Answer> {
        let address = DeviceAddress { subject: name.to_owned(), name: DeviceName::INLINE };
        let read = store::devices::read(&mut *self.store.connection().await?, &[&address]).await?;
        let own = read.subjects.into_values().next().ok_or_else(|| Error::UnknownSubject(name.to_owned()))?;
        let known = self.known_of(&own.subject).await?;
        let matcher = self.matcher(&own.subject, &known, &self.cohort(read.cohort_epoch).await?)?;

        let app = self.clone();
        let judge = move || {
            let (key, now) = (app.master.key_of(&own.subject)?, app.clock.now());
            let mut devices = OpenDevices::new(&own, &key, known.model.coverage().count(), now)?;
            let InlineAnswer { answer, is_repeated } =
                devices.apply(&DeviceName::INLINE, |open, others| {
                    let remembered: Vec<_> =
                        known.sketches().chain(others.sketches.iter().copied()).collect();
                    let scoring = Scoring { matcher: &matcher, remembered: &remembered, room: others.room };
                    let situation = device::situation(&own.subject, others.lockout, probe.policy, now);
                    open.is_changed = true;
                    Ok(open.device.judge_inline(&probe.recording, probe.identity, &scoring, &situation)?)
                })?;
            let note = if is_repeated { " (repeated)" } else { "" };
            let detail = format!("{} {}{note}", answer.decision().name(), answer.reason.name());
            let audit = vec![entry(now, &probe.caller, "verify.inline", &own.subject, detail)];
            Ok::<_, Error>((answer, Update { audit, ..devices.seal()? }))
        };
        let (answer, update) = self.compute(judge).await??;
        if commit::commit(&self.store, vec![update]).await?.is_empty() {
            Ok(answer)
        } else {
            Err(Error::Conflict)
        }
    }
}
