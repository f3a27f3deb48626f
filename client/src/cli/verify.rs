//! `verify` and `watch`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use clap::Args;
use stridegate::{
    Client,
    api::{self, Decision, Reason},
};
use stridegate_engine::{SECOND, signal::Recording};

use crate::{
    enroll::MESSAGE_SAMPLES,
    files::Reading,
    json,
    output::{self, Output},
};

/// Judge the streamed evidence, or the given recordings
///
/// Exits 0 on accept, 1 on reject, 3 if inconclusive, and 2 on an error.
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate verify alice --device phone
  stridegate verify alice walk.csv --position pocket --json")]
pub struct Verify {
    /// A name or an alias
    subject: String,

    /// Recordings to judge in place of the streamed evidence. Their last half minute of movement decides
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// GATEWAY/DEVICE, or a bare name that is unique for the subject
    #[arg(long, conflicts_with = "files")]
    device: Option<String>,

    /// Such as default, strict or lenient
    #[arg(long)]
    policy: Option<String>,

    /// On accept, also print a signed assertion for this audience, which the token must have been given
    #[arg(long)]
    audience: Option<String>,

    /// Repeated in the assertion
    #[arg(long, requires = "audience")]
    nonce: Option<String>,

    /// With files: a call that repeats this key gets the same answer, and is no replay
    #[arg(long, value_name = "KEY", requires = "files")]
    idempotency_key: Option<String>,

    #[command(flatten)]
    reading: Reading,
}

/// Show decisions as they change
#[derive(Args)]
#[command(after_help = "Examples:\n  stridegate watch\n  stridegate watch alice --json")]
pub struct Watch {
    /// All subjects if not given. For one, changes of confidence are shown too
    subject: Option<String>,

    /// Resume after this cursor
    #[arg(long)]
    cursor: Option<String>,
}

impl Verify {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<ExitCode> {
        let whole = Recording::in_sequence(self.reading.recordings(&self.files, out)?);
        let last = |seconds: i64| whole.slice(whole.end() - seconds * SECOND..whole.end() + 1);
        let recent =
            [600, 180, 60].into_iter().map(last).find(|recent| recent.sample_count() <= MESSAGE_SAMPLES);
        let request = api::VerifyRequest {
            subject: self.subject,
            device: self.device.unwrap_or_default(),
            policy: self.policy.unwrap_or_default(),
            recordings: if self.files.is_empty() {
                Vec::new()
            } else {
                vec![(&recent.unwrap_or_else(|| last(30))).into()]
            },
            idempotency_key: self.idempotency_key.unwrap_or_default(),
            audience: self.audience.unwrap_or_default(),
            nonce: self.nonce.unwrap_or_default(),
        };
        let api::VerifyResponse { answer, assertion } = client.verifier().verify(request).await?.into_inner();
        let answer = answer.unwrap_or_default();
        let (mut value, mut text) = (json::of(&answer), format!(": {}", explain(&answer)));
        if answer.positions.len() > 1 {
            text += "\n";
            text += &output::listing(
                ["position", "confidence", "evidence", "holds"],
                &answer.positions,
                |part| {
                    let holds = if part.holds { "yes" } else { "no" };
                    [
                        part.position.clone(),
                        format!("{:.2}", part.confidence),
                        format!("{:.0} s", part.evidence_seconds),
                        holds.into(),
                    ]
                },
            );
        }
        if !assertion.is_empty() {
            text += &format!("\n{assertion}");
            value["assertion"] = assertion.into();
        }
        out.decision(value, answer.decision(), text)?;
        Ok(ExitCode::from(match answer.decision() {
            Decision::Accept => 0,
            Decision::Reject => 1,
            Decision::Inconclusive | Decision::Unspecified => 3,
        }))
    }
}

impl Watch {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let confidence = async {
            match &self.subject {
                Some(subject) if !out.json => follow_confidence(subject, client, out).await,
                _ => std::future::pending().await,
            }
        };
        tokio::select! {
            outcome = self.follow_changes(client, out) => outcome,
            outcome = confidence => outcome,
            _ = tokio::signal::ctrl_c() => Ok(()),
        }
    }

    /// Resumes after each break, from the last cursor.
    async fn follow_changes(&self, client: &Client, out: Output) -> anyhow::Result<()> {
        let mut request = api::WatchRequest {
            subject: self.subject.clone().unwrap_or_default(),
            cursor: self.cursor.clone().unwrap_or_default(),
        };
        let mut began = false;
        loop {
            let mut changes = client.verifier().watch(request.clone()).await.map(tonic::Response::into_inner);
            while let Ok(stream) = &mut changes {
                match stream.message().await {
                    Ok(Some(api::WatchResponse { cursor, change })) => {
                        if !std::mem::replace(&mut began, true) {
                            out.note("Watching. Stop with Ctrl-C.");
                        }
                        change.map_or(Ok(()), |change| show(&change, &cursor, out))?;
                        request.cursor = cursor;
                    }
                    ended => {
                        changes = Err(ended
                            .err()
                            .unwrap_or_else(|| tonic::Status::unavailable("the server stopped")))
                    }
                }
            }
            if let Some(error) = changes.err().map(stridegate::Error::from) {
                let pause = error.retry_after().filter(|_| began).ok_or(error)?;
                tokio::time::sleep(pause.max(Duration::from_secs(1))).await;
            }
        }
    }
}

/// Shows the confidence whenever it has moved while the decision has not.
async fn follow_confidence(subject: &str, client: &Client, out: Output) -> anyhow::Result<()> {
    let mut shown: Option<api::Answer> = None;
    loop {
        if let Ok(answer) = client.verify(subject, "").await {
            let moved = |last: &api::Answer| {
                last.decision == answer.decision && (last.confidence - answer.confidence).abs() >= 0.05
            };
            if shown.as_ref().is_none_or(moved) {
                let api::Answer { subject, device, decision, reason, confidence, .. } = answer.clone();
                let time = Some(api::timestamp(jiff::Timestamp::now().as_microsecond()));
                show(
                    &api::Change {
                        time,
                        subject,
                        device,
                        decision,
                        reason,
                        confidence,
                        ..Default::default()
                    },
                    "",
                    out,
                )?;
            }
            shown = shown.filter(|last| last.decision == answer.decision && !moved(last)).or(Some(answer));
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
}

fn show(change: &api::Change, cursor: &str, out: Output) -> anyhow::Result<()> {
    let mut value = json::of(change);
    value["cursor"] = cursor.into();
    let (indent, bar) = (
        " ".repeat(13 - change.decision().name().len()),
        "█".repeat((change.confidence * 10.0).round() as usize),
    );
    let (time, reason) = (output::time(change.time), change.reason().name());
    let text = format!(
        "{indent}{bar:░<10} {:.2}  {time}  {}  {}  {reason}",
        change.confidence, change.subject, change.device
    );
    let note = match change.since {
        Some(since) => format!(" since {}", output::time(Some(since))),
        None if change.takeover => " after a takeover".to_owned(),
        None => String::new(),
    };
    out.decision(value, change.decision(), text + &note)
}

/// An answer in a sentence or two, after its decision.
pub fn explain(answer: &api::Answer) -> String {
    let meaning = match answer.reason() {
        Reason::Match => "the movement is the subject's",
        Reason::MatchesToday => "the movement is that of whoever signed in with this device today",
        Reason::StillWorn => "the device has stayed on since it was surely on the subject",
        Reason::NotWorn => "the device is off the body",
        Reason::Mismatch if answer.takeover => {
            "the movement is someone else's, on a device that the subject had today"
        }
        Reason::Mismatch => {
            "the movement is not like the subject's; it may be someone else, or other clothes"
        }
        Reason::Locked => "too many failures in a row; wait, or use `stridegate subject unlock`",
        Reason::Suspended => "an operator has suspended the subject",
        Reason::NoEvidence | Reason::Unspecified => {
            "nothing has been streamed since the model last changed, or not from that device"
        }
        Reason::NoMovement => "the samples hold no recent walking",
        Reason::TooOld => "the last walking is too old; have them walk, or name a device that has a hold",
        Reason::TooLittle => "a few more seconds of walking are needed",
        Reason::Uncertain => {
            "the movement is neither like nor unlike enough; more walking, or more enrollment, may settle it"
        }
        Reason::TooFewPositions => {
            "too few positions agree; `stridegate subject show` says what must be worn"
        }
        Reason::OutOfStep => "the positions do not move as one body, or their clocks are too far apart",
        Reason::Replay => "this movement has been seen before; use a new recording",
        Reason::UnenrolledActivity => {
            "this activity was never enrolled; walk on the level, or add it with `stridegate enroll --add --override REASON`"
        }
        Reason::UnenrolledPace => "this pace was never enrolled; add it with `stridegate enroll --add`",
        Reason::CarriedDifferently => {
            "the device is carried otherwise than at enrollment, such as in a hand or a bag"
        }
        Reason::UnenrolledPosition => "the sensor is worn where none was enrolled",
        Reason::GravityMismatch => {
            "one of the enrollment and these samples has gravity and the other has not; use the same sensor and unit"
        }
    };
    let mut text = format!("{meaning} ({}, confidence {:.2})", answer.reason().name(), answer.confidence);
    if let (Some(age), true) = (answer.evidence_age_seconds, answer.evidence_seconds > 0.0) {
        let from = if answer.device.is_empty() { String::new() } else { format!(" from {}", answer.device) };
        text += &format!(
            "\n{:.0} s of evidence{from}, {age:.0} s old; model version {}.",
            answer.evidence_seconds, answer.model_version
        );
    }
    if answer.since.is_some() {
        text += &format!("\nSince {}.", output::time(answer.since));
    }
    if answer.unanswered_reject && answer.decision() != Decision::Reject {
        text += "\nAn earlier reject still stands, until a match, `vouch --present` or `subject unlock`.";
    }
    text
}
