//! Answers Verify from the stored evidence.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use stridegate_engine::{
    Micros, seconds,
    trust::{Answer, Decision, Policy, Reason},
};
use stridegate_proto::{self as api, timestamp};

use super::{
    App, Caller, Grant, device, entry, may, policies,
    queue::{self, Queue},
    text,
};
use crate::{
    error::{Error, Result},
    store::{
        self,
        devices::{StatusRow, SubjectStatus},
        subjects::SubjectRow,
    },
};

/// Calls that arrive together share one query. A query that begins after a call has arrived sees
/// every batch that was acknowledged before it.
pub(super) type Reads = Queue<String, Option<SubjectStatus>>;

const READERS: usize = 2;
const LARGEST_READ: usize = 256;
const STALLED: Duration = Duration::from_secs(5);

impl App {
    pub async fn verify(
        self: &Arc<Self>,
        by: &Grant<may::Verify>,
        request: api::VerifyRequest,
    ) -> Result<api::VerifyResponse> {
        let inline = (!request.recordings.is_empty()).then(|| by.grant::<may::VerifyInline>()).transpose()?;
        let policy_name = by.policy(text::note("policy", &request.policy, 64)?)?;
        let policy = *self.rules().policies.get(policy_name).ok_or_else(|| policies::unknown(policy_name))?;
        let (audience, nonce) =
            (text::note("audience", &request.audience, 500)?, text::note("nonce", &request.nonce, 500)?);
        if !audience.is_empty() {
            self.check_audience(by, audience, &policy)?;
        }
        let device = text::note("device", &request.device, 200)?;
        let worn = self.worn(by, &request.subject).await?;

        let (answer, device) = match inline {
            Some(_) if !device.is_empty() => {
                return Err(Error::Invalid("give either a device or recordings, not both".into()));
            }
            Some(by) => (self.verify_inline(&by, &worn.subject, &request, policy).await?, String::new()),
            None => {
                let (answer, device) = self.stored_answer(&worn, device, &policy)?;
                let detail =
                    format!("{} {} {policy_name} {device}", answer.decision().name(), answer.reason.name());
                self.verify_log.push(entry(self.clock.now(), &by.name, "verify", &worn.subject, detail))?;
                (answer, device)
            }
        };
        self.metrics
            .decisions
            .get_or_create(&[("decision", answer.decision().name()), ("reason", answer.reason.name())])
            .inc();
        let answer = api::Answer {
            policy: policy_name.to_owned(),
            ..describe(&answer, &worn.subject, device, self.clock.now())
        };
        let is_signed = !audience.is_empty() && answer.decision() == api::Decision::Accept;
        let assertion = if is_signed { self.assertion(by, &answer, audience, nonce)? } else { String::new() };
        Ok(api::VerifyResponse { answer: Some(answer), assertion })
    }

    /// An enrolled subject whom `caller` may see, with their devices' summaries.
    pub(super) async fn worn(&self, caller: &Caller, name: &str) -> Result<SubjectStatus> {
        let found = self.reads.ask(text::subject(name)?.to_owned()).await?;
        caller.sees(name, found.filter(|worn| worn.subject.version > 0), |worn| &worn.subject.name)
    }

    /// The answer of the named device, and its full name. With none named, a fresh reject wins, then
    /// an accept, and then the newest evidence.
    pub(super) fn stored_answer(
        &self,
        worn: &SubjectStatus,
        device: &str,
        policy: &Policy,
    ) -> Result<(Answer, String)> {
        let (subject, now) = (&worn.subject, self.clock.now());
        let key = self.master.key_of(subject)?;
        let asked: Vec<_> = match device {
            "" => worn.devices.iter().filter(|row| gives_answers(row)).collect(),
            _ => named(&worn.devices, device)?.into_iter().collect(),
        };
        let judge = |row: &StatusRow| {
            let situation =
                device::situation(subject, device::others_lockout(row, &worn.devices), *policy, now);
            Ok(device::open_status(row, &key)?.answer(&situation))
        };
        let answers: Vec<_> = asked.iter().map(|row| judge(row)).collect::<Result<_>>()?;
        let rank = |answer: &Answer| {
            (
                answer.decision() == Decision::Reject,
                answer.decision() == Decision::Accept,
                answer.newest,
                answer.reason != Reason::NoEvidence,
            )
        };
        Ok(match answers.iter().zip(asked).max_by_key(|(answer, _)| rank(answer)) {
            Some((answer, row)) => (answer.clone(), row.name.to_string()),
            None => {
                let reason = if subject.suspended { Reason::Suspended } else { Reason::NoEvidence };
                (Answer::bare(reason), String::new())
            }
        })
    }

    pub(super) fn start_reads(self: &Arc<Self>) {
        for _ in 0..READERS {
            let app = self.clone();
            self.spawn(async move {
                loop {
                    let (names, replies) = app.reads.next_group(LARGEST_READ).await;
                    let read = async {
                        let names: Vec<_> = names.iter().map(String::as_str).collect();
                        let found =
                            store::devices::read_statuses(&mut *app.store.connection().await?, &names)
                                .await?;
                        Ok(found.into_iter().map(Ok).collect())
                    };
                    queue::answer(
                        replies,
                        tokio::time::timeout(STALLED, read).await.unwrap_or(Err(Error::Unavailable)),
                    );
                }
            });
        }
    }
}

fn gives_answers(row: &StatusRow) -> bool {
    !row.name.is_inline() && !row.orphaned
}

/// The device called `GATEWAY/DEVICE`, or by a bare name that only one gateway uses.
pub(super) fn named<'a>(devices: &'a [StatusRow], asked: &str) -> Result<Option<&'a StatusRow>> {
    let (gateway, name) =
        asked.split_once('/').map_or((None, asked), |(gateway, name)| (Some(gateway), name));
    let is_asked = |row: &&StatusRow| {
        gives_answers(row)
            && row.name.device == name
            && gateway.is_none_or(|gateway| gateway == row.name.gateway)
    };
    let ambiguous =
        |_| Error::Invalid(format!("several gateways have a device {name:?}; name it as GATEWAY/DEVICE"));
    devices.iter().filter(is_asked).at_most_one().map_err(ambiguous)
}

pub(super) fn describe(answer: &Answer, subject: &SubjectRow, device: String, now: Micros) -> api::Answer {
    let (decision, reason) = verdict(answer.decision().name(), answer.reason.name());
    let position = |part: &stridegate_engine::trust::PositionAnswer| api::PositionAnswer {
        position: part.position.to_string(),
        confidence: probability(part.confidence),
        evidence_seconds: tenths(part.seconds),
        holds: part.holds,
    };
    api::Answer {
        decision: decision.into(),
        confidence: probability(answer.confidence),
        reason: reason.into(),
        subject: subject.name.clone(),
        device,
        policy: "default".to_owned(),
        evidence_seconds: tenths(answer.seconds),
        evidence_time: answer.newest.map(timestamp),
        evidence_age_seconds: answer.newest.map(|newest| tenths(seconds((now - newest).max(0)))),
        positions: answer.positions.iter().map(position).collect(),
        model_version: subject.version as u32,
    }
}

/// The API's decision and reason of these names.
pub(super) fn verdict(decision: &str, reason: &str) -> (api::Decision, api::Reason) {
    (api::Decision::named(decision).unwrap_or_default(), api::Reason::named(reason).unwrap_or_default())
}

pub(super) fn probability(value: f32) -> f64 {
    (f64::from(value) * 1e4).round() / 1e4
}

pub(super) fn tenths(value: f32) -> f64 {
    (f64::from(value) * 10.0).round() / 10.0
}
