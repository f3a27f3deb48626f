//! Verifies recordings that come with the call.
//!
//! This lets a caller try movement and see the outcome, so each try is counted and committed
//! before its answer is given.

use std::sync::Arc;

use prost::Message;
use stridegate_engine::{
    Micros, SECOND,
    signal::Recording,
    trust::{Answer, Memory, Policy, Reason, observe},
};
use stridegate_proto as api;

use super::{
    App, Grant,
    device::{Device, INLINE, TRIES},
    entry, may, text,
};
use crate::{
    error::{Error, Result},
    store::{self, subjects::SubjectRow},
    vault::sha256,
};

const LONGEST: Micros = 601 * SECOND;

/// Answers that are remembered by their idempotency keys.
const REMEMBERED: usize = 16;

/// One inline call.
struct Probe {
    recording: Recording,
    /// Digests of the caller, the model and the key, and of the whole request; none without a key.
    identity: Option<([u8; 32], [u8; 32])>,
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
        let identity =
            (!key.is_empty()).then(|| (sha256(owner.as_bytes()), sha256(&request.encode_to_vec())));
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
        let found =
            store::devices::read_states(&mut *self.store.connection().await?, &[(name, INLINE, INLINE)])
                .await?;
        let worn =
            found.into_iter().flatten().next().ok_or_else(|| Error::UnknownSubject(name.to_owned()))?;
        let known = self.known_of(&worn.subject).await?;
        let matcher = self.matcher(&worn.subject, &known, &self.cohort(worn.cohort_epoch).await?)?;

        let app = self.clone();
        let judge = move || {
            let (key, now) = (app.master.key_of(&worn.subject)?, app.clock.now());
            let mut device = Device::find(&worn, INLINE, INLINE, &key)?;
            let locked = device.row.lockout().is_locked(now);
            let (answer, note) = if worn.subject.suspended {
                (Answer::bare(Reason::Suspended), "")
            } else if let Some(answer) = probe.answered(&device, now)? {
                let barred = locked && answer.reason == Reason::Match;
                (if barred { Answer::bare(Reason::Locked) } else { answer }, " (repeated)")
            } else {
                // Even a locked path remembers what it was shown, or it could be shown again later.
                let others = device.others_sketches(&worn, &key)?;
                let past: Vec<_> = known.pages().chain(&others).collect();
                let seen =
                    observe(&probe.recording, &matcher, Memory { past: &past, open: &mut device.sketch });
                let mut answer = probe.policy.judge(&seen.summary(matcher.model()), probe.recording.end());
                // Scores for each position would let a caller climb one position at a time.
                answer.positions.clear();
                if locked {
                    answer = Answer::bare(Reason::Locked);
                }
                device.count(answer.decision(), now);
                let answered = &mut device.state.answered;
                answered.extend(probe.identity.map(|(key, asked)| (key, asked, answer.clone())));
                answered.drain(..answered.len().saturating_sub(REMEMBERED));
                (answer, "")
            };
            device.row.heard_at = now;
            let mut update = device.seal(&key)?;
            let detail = format!("{} {}{note}", answer.decision().name(), answer.reason.name());
            update.audit = vec![entry(now, &probe.caller, "verify.inline", &worn.subject, detail)];
            Ok::<_, Error>((answer, update))
        };
        let (answer, update) = self.compute(judge).await??;
        if self.commit_devices(&[&update]).await? == [true] { Ok(answer) } else { Err(Error::Conflict) }
    }
}

impl Probe {
    /// The answer that this call has had before. One whose evidence has grown too old is not
    /// repeated, or a recorded call would be accepted for ever.
    fn answered(&self, device: &Device, now: Micros) -> Result<Option<Answer>> {
        let Some((key, asked)) = self.identity else { return Ok(None) };
        match device.state.answered.iter().rfind(|(known, ..)| *known == key) {
            Some((_, other, _)) if *other != asked => {
                Err(Error::Exists("the idempotency key was used for another request; use a new one".into()))
            }
            found => {
                let fresh =
                    |answer: &Answer| answer.newest.is_none_or(|newest| now - newest <= self.policy.max_age);
                Ok(found.map(|(.., answer)| answer.clone()).filter(fresh))
            }
        }
    }
}
