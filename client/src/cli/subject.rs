//! `subject` and `retrain`.

use anyhow::ensure;
use clap::{Args, Subcommand};
use itertools::Itertools;
use serde_json::json;
use stridegate::{Client, api};

use crate::{
    enroll::{describe_held, describe_model},
    json,
    output::{self, Output},
    pages,
    verify::explain,
};

#[derive(Subcommand)]
pub enum Subject {
    /// List subjects by name
    List {
        /// At most this many
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
        /// Begin after this name
        #[arg(long, value_name = "NAME")]
        after: Option<String>,
    },
    /// Answer "why is this person not getting in?"
    Show { subject: String },
    /// Reject the subject, and refuse their batches, until resumed
    Suspend { subject: String },
    /// End a suspension
    Resume { subject: String },
    /// Clear every lockout of the subject
    Unlock { subject: String },
    /// Give the subject other names that Verify finds them by
    #[command(after_help = "Example:\n  stridegate subject alias alice alice@example.com")]
    Alias {
        subject: String,
        #[arg(value_name = "ALIAS")]
        add: Vec<String>,
        /// Take this alias away
        #[arg(long, value_name = "ALIAS")]
        remove: Vec<String>,
    },
    /// Go back to an earlier version of the model
    Rollback {
        subject: String,
        /// The one before the present, if not given
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
    },
    /// Give the subject a new encryption key
    Rekey { subject: String },
    /// Print all that is held about the subject, as JSON
    Export { subject: String },
    /// Delete the subject for good
    Erase {
        subject: String,
        /// Confirm that it cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

/// Rebuild models from the stored enrollment signals, while the server keeps answering
#[derive(Args)]
pub struct Retrain {
    /// All subjects if none is given
    #[arg(value_name = "SUBJECT")]
    subjects: Vec<String>,
}

impl Subject {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let mut service = client.subjects();
        let done = |subject: &str, what: &str| {
            out.result(json!({ "subject": subject }), format!("{what} {subject}."))
        };
        match self {
            Self::List { limit, after } => {
                let subjects = list(client, after.unwrap_or_default(), limit.unwrap_or(usize::MAX)).await?;
                let table = output::listing(["subject", "state", "model", "created"], &subjects, |subject| {
                    [
                        subject.name.clone(),
                        state(subject).into(),
                        subject.model_version.to_string(),
                        output::time(subject.create_time),
                    ]
                });
                out.result(json::list("subjects", &subjects), table)
            }
            Self::Show { subject } => {
                let shown = service.get_subject(api::GetSubjectRequest { subject }).await?.into_inner();
                out.result(json::of(&shown), describe(&shown))
            }
            Self::Suspend { ref subject } | Self::Resume { ref subject } => {
                let suspended = matches!(self, Self::Suspend { .. });
                service
                    .set_suspended(api::SetSuspendedRequest { subject: subject.clone(), suspended })
                    .await?;
                done(subject, if suspended { "Suspended" } else { "Resumed" })
            }
            Self::Unlock { subject } => {
                service.unlock(api::UnlockRequest { subject: subject.clone() }).await?;
                done(&subject, "Unlocked")
            }
            Self::Alias { subject, add, remove } => {
                let updated = service
                    .update_aliases(api::UpdateAliasesRequest { subject, add, remove })
                    .await?
                    .into_inner();
                out.result(
                    json::of(&updated),
                    format!(
                        "Aliases: {}",
                        if updated.aliases.is_empty() { "none".into() } else { updated.aliases.join(", ") }
                    ),
                )
            }
            Self::Rollback { subject, to } => {
                let rolled = service
                    .roll_back(api::RollBackRequest { subject, version: to.unwrap_or(0) })
                    .await?
                    .into_inner();
                out.result(json::of(&rolled), format!("The model is version {} now.", rolled.version))
            }
            Self::Rekey { subject } => {
                service.replace_key(api::ReplaceKeyRequest { subject: subject.clone() }).await?;
                done(&subject, "Replaced the key of")
            }
            Self::Export { subject } => {
                let mut parts =
                    service.export_subject(api::ExportSubjectRequest { subject }).await?.into_inner();
                while let Some(part) = parts.message().await? {
                    out.bytes(&part.json)?;
                }
                out.bytes(b"\n")
            }
            Self::Erase { subject, yes } => {
                ensure!(yes, "erasing {subject} cannot be undone; add --yes to confirm");
                service.erase_subject(api::EraseSubjectRequest { subject: subject.clone() }).await?;
                done(&subject, "Erased")
            }
        }
    }
}

impl Retrain {
    pub async fn run(mut self, client: &Client, out: Output) -> anyhow::Result<()> {
        if self.subjects.is_empty() {
            let enrolled = list(client, String::new(), usize::MAX)
                .await?
                .into_iter()
                .filter(|subject| subject.model_version > 0);
            self.subjects = enrolled.map(|subject| subject.name).collect();
        }
        let (bar, mut failed) = (output::progress(Some(self.subjects.len())), Vec::new());
        for subject in bar.wrap_iter(self.subjects.iter()) {
            if let Err(status) =
                client.subjects().retrain(api::RetrainRequest { subject: subject.clone() }).await
            {
                bar.suspend(|| out.note(format!("{subject}: {}", stridegate::Error::from(status))));
                failed.push(subject);
            }
        }
        drop(bar);
        let retrained = self.subjects.len() - failed.len();
        out.result(
            json!({ "retrained": retrained, "failed": failed }),
            format!("Retrained {retrained}; {} failed.", failed.len()),
        )?;
        ensure!(failed.is_empty(), "run `stridegate retrain` again with those that failed");
        Ok(())
    }
}

async fn list(client: &Client, after: String, limit: usize) -> anyhow::Result<Vec<api::Subject>> {
    let fetch = async |page_size, page_token| {
        let page = client
            .subjects()
            .list_subjects(api::ListSubjectsRequest { page_size, page_token })
            .await?
            .into_inner();
        Ok((page.subjects, page.next_page_token))
    };
    Ok(pages::gather(limit, after, fetch).await?.0)
}

fn state(subject: &api::Subject) -> &'static str {
    match subject {
        api::Subject { suspended: true, .. } => "suspended",
        api::Subject { model_version: 0, .. } => "enrolling",
        _ => "enrolled",
    }
}

fn describe(shown: &api::GetSubjectResponse) -> String {
    let (subject, answer) =
        (shown.subject.clone().unwrap_or_default(), shown.answer.clone().unwrap_or_default());
    let also = if shown.aliases.is_empty() {
        String::new()
    } else {
        format!(" (also {})", shown.aliases.join(", "))
    };
    let mut sections = vec![format!(
        "{}{also} is {}.\nNow {}: {}",
        subject.name,
        state(&subject),
        answer.decision().name(),
        explain(&answer)
    )];
    if !shown.vouch_held_because.is_empty() {
        sections.push(describe_held(&shown.vouch_held_because));
    } else if shown.enrollment_open {
        sections.push("An enrollment is open; see `stridegate enrollment show`.".into());
    }
    sections.extend(shown.model.as_ref().map(describe_model));
    if !shown.devices.is_empty() {
        sections.push(output::listing(
            ["device", "last heard", "worn", "answer", "lockout"],
            &shown.devices,
            |device| {
                let answer = device.answer.as_ref().map_or("-".into(), brief);
                let worn = match device.worn_since {
                    Some(_) => format!("since {}", output::time(device.worn_since)),
                    None if device.off => "no".into(),
                    None => "cannot tell".into(),
                };
                let lockout = match (device.locked, device.locked_until) {
                    (true, None) => format!("locked until cleared, after {} failures", device.failures),
                    (true, until) => {
                        format!("locked until {}, after {} failures", output::time(until), device.failures)
                    }
                    (false, _) => format!("{} failures", device.failures),
                };
                [device.name.clone(), output::time(device.last_heard), worn, answer, lockout]
            },
        ));
    }
    for device in shown.devices.iter().filter(|device| device.template_time.is_some()) {
        sections.push(format!(
            "{} has a template from the login at {}.",
            device.name,
            output::time(device.template_time)
        ));
    }
    for device in &shown.devices {
        let in_words = |offset: &api::ClockOffset| {
            format!(
                "On {}, the clock at {} has moved about {:.2} s ahead of that at {} since the enrollment.",
                device.name, offset.position, offset.seconds, offset.ahead_of
            )
        };
        sections.extend(device.clock_offsets.iter().map(in_words));
    }
    let sensors = shown
        .devices
        .iter()
        .flat_map(|device| device.sensors.iter().map(move |sensor| (device, sensor)))
        .collect_vec();
    if !sensors.is_empty() {
        sections.push(output::listing(
            ["device", "position", "last sample", "rate", "gyroscope", "clipped"],
            sensors,
            |(device, sensor)| {
                let (rate, clipped) =
                    (format!("{:.0} Hz", sensor.rate_hz), format!("{:.0}%", 100.0 * sensor.clipped_share));
                [
                    device.name.clone(),
                    sensor.position.clone(),
                    output::time(sensor.last_sample),
                    rate,
                    if sensor.gyro_rate_hz > 0.0 {
                        format!("{:.0} Hz", sensor.gyro_rate_hz)
                    } else {
                        "-".into()
                    },
                    clipped,
                ]
            },
        ));
    }
    sections.push(output::listing(["version", "made", "by", "method", "consent"], &shown.versions, |row| {
        let present = if row.version == subject.model_version { " (present)" } else { "" };
        [
            format!("{}{present}", row.version),
            output::time(row.create_time),
            row.created_by.clone(),
            row.method.clone(),
            row.consent.clone(),
        ]
    }));
    sections.join("\n\n")
}

fn brief(answer: &api::Answer) -> String {
    let note = match answer.since {
        Some(_) => format!(" since {}", output::time(answer.since)),
        None if answer.takeover => ", unanswered takeover".into(),
        None if answer.unanswered_reject => ", unanswered reject".into(),
        None => String::new(),
    };
    format!("{} ({}{note})", answer.decision().name(), answer.reason().name())
}
