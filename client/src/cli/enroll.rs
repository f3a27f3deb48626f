//! `enroll`, `enrollment` and `vouch`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{bail, ensure};
use clap::{Args, Subcommand};
use indicatif::MultiProgress;
use itertools::Itertools;
use serde_json::json;
use stridegate::{Client, api};
use stridegate_engine::{
    SECOND,
    matching::{ENOUGH_SECONDS, KEPT_SECONDS, MOST_SAMPLES, Method},
    population::Population,
    seconds,
    signal::{Recording, TICK, Take},
    stride::bouts,
};
use stridegate_recordings::{Manifest, combine};

use crate::{
    files::Reading,
    json,
    output::{self, Output},
};

/// Samples that fit in one message.
pub const MESSAGE_SAMPLES: usize = 700_000;

/// Enroll a subject from recordings, live from a gateway, or many from a manifest
///
/// 20 s of walking is enough. A minute at each of a slow, usual and brisk pace holds up best.
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate enroll alice walk.csv --position pocket
  stridegate enroll alice hip.csv watch.csv --position waist --position left_wrist
  stridegate enroll alice --from front-door
  stridegate enroll alice new-shoes.csv --add
  stridegate enroll --manifest people.csv")]
pub struct Enroll {
    #[arg(required_unless_present = "manifest")]
    subject: Option<String>,

    #[arg(value_name = "FILE", required_unless_present_any = ["manifest", "from"])]
    files: Vec<PathBuf>,

    /// Take what this gateway streams for the subject, until there is enough
    #[arg(long, value_name = "GATEWAY", conflicts_with = "files")]
    from: Option<String>,

    /// With --from: the usable movement to wait for
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(10..=600))]
    seconds: u32,

    /// A table with the columns subject and file, and perhaps position and consent. Those who are
    /// enrolled already are skipped, so it can be run again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["subject", "from", "add"])]
    manifest: Option<PathBuf>,

    /// Add to what the subject has enrolled
    #[arg(long)]
    add: bool,

    /// Start the subject's model afresh
    #[arg(long, conflicts_with = "add")]
    replace: bool,

    /// Accept an addition that does not match the subject; the reason is audited
    #[arg(long = "override", value_name = "REASON", requires = "add")]
    override_reason: Option<String>,

    /// stride (the default, and by far the best), boosted-trees, arm-swing, arm-swing-4 or arm-swing-2
    #[arg(long)]
    method: Option<Method>,

    /// Where the person's consent is on record
    #[arg(long, value_name = "REFERENCE")]
    consent: Option<String>,

    #[command(flatten)]
    reading: Reading,
}

#[derive(Subcommand)]
pub enum Enrollment {
    /// Show the progress at each position
    Show { subject: String },
    /// Train the model on what has been gathered
    Finish {
        subject: String,
        /// Accept an addition that does not match the subject; the reason is audited
        #[arg(long = "override", value_name = "REASON")]
        override_reason: Option<String>,
    },
    /// Drop it and its samples
    Abandon { subject: String },
}

/// After a strong login: accept the device that it was made with, or learn a device's next minutes
#[derive(Args)]
#[command(
    after_help = "Examples:\n  stridegate vouch alice --device watch --present\n  stridegate vouch alice --device phone"
)]
pub struct Vouch {
    subject: String,
    #[arg(long)]
    device: String,
    /// The login was made with this very device. Its last walk becomes today's template, and a hold
    /// begins if it is worn
    #[arg(long, conflicts_with = "length")]
    present: bool,
    /// How long, up to 10m
    #[arg(long = "for", value_name = "LENGTH", default_value = "3m", value_parser = output::duration)]
    length: Duration,
}

impl Enroll {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        if let Some(manifest) = &self.manifest {
            return self.many(&Manifest::read(manifest, &["subject", "file"])?, client, out).await;
        }
        let subject = self.subject.as_deref().unwrap_or_default();
        let is_file = Path::new(subject).extension().is_some() && Path::new(subject).is_file();
        ensure!(!is_file, "{subject} is a file; the subject's name comes first, then the files");
        let finished = match self.from {
            Some(_) => self.live(subject, client, out).await?,
            None => {
                self.upload(self.opening(subject), self.reading.recordings(&self.files)?, client, out).await?
            }
        };
        show_finished(subject, &finished, out)
    }

    fn opening(&self, subject: &str) -> api::OpenEnrollmentRequest {
        let mode = if self.add {
            api::Mode::Add
        } else if self.replace {
            api::Mode::Replace
        } else {
            api::Mode::Unspecified
        };
        api::OpenEnrollmentRequest {
            subject: subject.to_owned(),
            mode: mode.into(),
            gateway: self.from.clone().unwrap_or_default(),
            method: self.method.map(|method| method.to_string()).unwrap_or_default(),
            consent: self.consent.clone().unwrap_or_default(),
        }
    }

    async fn upload(
        &self,
        opening: api::OpenEnrollmentRequest,
        recordings: Vec<Recording>,
        client: &Client,
        out: Output,
    ) -> Result<api::FinishEnrollmentResponse, stridegate::Error> {
        let (messages, left_out) = messages(recordings);
        if left_out > 0.0 {
            out.note(format!(
                "{}: about {:.0}% of the walking does not fit in an enrollment. The server never sees that part, \
                 and would not know it as a replay, so keep the file safe or delete it.",
                opening.subject,
                100.0 * left_out
            ));
        }
        client.enroll(opening, messages, self.override_reason.as_deref().unwrap_or_default()).await
    }

    async fn many(&self, manifest: &Manifest, client: &Client, out: Output) -> anyhow::Result<()> {
        let known = |name: &&String| {
            name.is_empty() || ["subject", "file", "position", "consent"].contains(&&*name.to_lowercase())
        };
        for ignored in manifest.columns().iter().filter(|name| !known(name)) {
            out.note(format!("The column {ignored:?} is ignored."));
        }
        let mut rows = manifest.rows().into_group_map_by(|row| row.get("subject"));
        let (mut enrolled, mut skipped, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        let bar = output::progress(Some(rows.len()));
        for subject in bar.wrap_iter(manifest.rows().map(|row| row.get("subject")).unique()) {
            let own = rows.remove(subject).unwrap_or_default();
            let mut opening = self.opening(subject);
            opening.consent = own
                .iter()
                .map(|row| row.get("consent"))
                .find(|given| !given.is_empty())
                .map_or(opening.consent, str::to_owned);
            let outcome = match own.iter().map(|row| row.read("file", &self.reading.hints(0))).try_collect() {
                Err(unreadable) => Err(unreadable.to_string()),
                Ok(readings) => match self.upload(opening, combine(readings), client, out).await {
                    Ok(_) => Ok(&mut enrolled),
                    Err(error) if error.reason() == "ALREADY_ENROLLED" => Ok(&mut skipped),
                    Err(error) if ["", "BAD_TOKEN", "FORBIDDEN"].contains(&&*error.reason()) => {
                        return Err(error.into());
                    }
                    Err(error) => Err(error.to_string()),
                },
            };
            match outcome {
                Ok(list) => list.push(subject),
                Err(error) => {
                    bar.suspend(|| out.note(format!("{subject}: {error}")));
                    failed.push(json!({ "subject": subject, "error": error }));
                }
            }
        }
        drop(bar);
        let text = format!(
            "Enrolled {}, skipped {} who were enrolled already, and {} failed.",
            enrolled.len(),
            skipped.len(),
            failed.len()
        );
        out.result(json!({ "enrolled": enrolled, "skipped": skipped, "failed": failed }), text)?;
        ensure!(failed.is_empty(), "mend what failed, and run the same command again");
        Ok(())
    }

    async fn live(
        &self,
        subject: &str,
        client: &Client,
        out: Output,
    ) -> anyhow::Result<api::FinishEnrollmentResponse> {
        let mut service = client.enrollments();
        let enrollment_id = service.open_enrollment(self.opening(subject)).await?.into_inner().enrollment_id;
        let asking =
            api::GetEnrollmentRequest { subject: subject.to_owned(), enrollment_id: enrollment_id.clone() };
        out.note(format!(
            "Waiting for {}. Have {subject} walk now.",
            self.from.as_deref().unwrap_or_default()
        ));

        let (bars, wanted) = (MultiProgress::new(), f64::from(self.seconds));
        let mut shown = HashMap::new();
        let mut interrupted = std::pin::pin!(tokio::signal::ctrl_c());
        loop {
            let api::GetEnrollmentResponse { positions, dropped_samples, .. } =
                service.get_enrollment(asking.clone()).await?.into_inner();
            if dropped_samples > 0 {
                out.note("The enrollment is full, so it is finished with what it has.");
                break;
            }
            let usable = |position: &api::Progress| {
                position.coverage.as_ref().map_or(0.0, |coverage| coverage.usable_seconds)
            };
            for position in &positions {
                let name = position.coverage.clone().unwrap_or_default().position;
                let bar = shown.entry(name.clone()).or_insert_with(|| {
                    bars.add(output::progress(Some(self.seconds as usize))).with_prefix(format!("{name:<16}"))
                });
                if bar.is_hidden() && bar.message() != position.advice {
                    out.note(format!("{name}: {:.0} s, {}", usable(position), position.advice));
                }
                bar.set_position(usable(position).min(wanted) as u64);
                bar.set_message(position.advice.clone());
            }
            // A position that stays short of movement holds up the others only so long.
            let (least, most) = positions.iter().map(usable).minmax().into_option().unwrap_or_default();
            if most >= wanted
                && (least >= f64::from(ENOUGH_SECONDS)
                    || most >= 2.0 * wanted.min(f64::from(KEPT_SECONDS) / 2.5))
            {
                break;
            }
            if tokio::time::timeout(Duration::from_secs(1), &mut interrupted).await.is_ok() {
                bail!(
                    "the enrollment is still open; end it with `stridegate enrollment finish` or `abandon`"
                );
            }
        }
        let override_reason = self.override_reason.clone().unwrap_or_default();
        let finishing =
            api::FinishEnrollmentRequest { subject: asking.subject, enrollment_id, override_reason };
        Ok(service.finish_enrollment(finishing).await?.into_inner())
    }
}

impl Enrollment {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let (mut service, enrollment_id) = (client.enrollments(), String::new());
        match self {
            Self::Show { subject } => {
                let open = service
                    .get_enrollment(api::GetEnrollmentRequest { subject, enrollment_id })
                    .await?
                    .into_inner();
                let table = output::listing(
                    ["position", "usable", "covered", "advice"],
                    &open.positions,
                    |progress| {
                        let coverage = progress.coverage.clone().unwrap_or_default();
                        [
                            coverage.position,
                            format!("{:.0} s", coverage.usable_seconds),
                            coverage.covered.join(", "),
                            progress.advice.clone(),
                        ]
                    },
                );
                match &*open.held_because {
                    "" => out.result(json::of(&open), table),
                    why => out.result(json::of(&open), format!("{}\n\n{table}", describe_held(why))),
                }
            }
            Self::Finish { subject, override_reason } => {
                let override_reason = override_reason.unwrap_or_default();
                let finishing =
                    api::FinishEnrollmentRequest { subject: subject.clone(), enrollment_id, override_reason };
                show_finished(&subject, service.finish_enrollment(finishing).await?.get_ref(), out)
            }
            Self::Abandon { subject } => {
                service
                    .abandon_enrollment(api::AbandonEnrollmentRequest {
                        subject: subject.clone(),
                        enrollment_id,
                    })
                    .await?;
                out.result(json!({ "subject": subject }), format!("Abandoned the enrollment of {subject}."))
            }
        }
    }
}

impl Vouch {
    pub async fn run(self, client: &Client, out: Output) -> anyhow::Result<()> {
        let request = api::VouchRequest {
            subject: self.subject,
            device: self.device,
            duration: (!self.present).then(|| self.length.try_into()).transpose()?,
            present: self.present,
        };
        let vouched = client.enrollments().vouch(request).await?.into_inner();
        if self.present {
            let hold = if vouched.has_hold {
                "The device has a hold, for as long as it stays worn and a policy allows."
            } else {
                "The device has no hold, as it has not lately said that it is worn."
            };
            let template = if vouched.has_template {
                "It has a template for today."
            } else {
                "It has no template for today, which takes 10 s of walking just before the login."
            };
            return out.result(json::of(&vouched), format!("{hold}\n{template}"));
        }
        out.result(
            json::of(&vouched),
            format!("Movement until {} is added, if it matches the subject.", output::time(vouched.end_time)),
        )
    }
}

/// What a model covers and asks for.
pub fn describe_model(model: &api::Model) -> String {
    let table =
        output::listing(["position", "usable", "covered", "missing paces"], &model.positions, |coverage| {
            [
                coverage.position.clone(),
                format!("{:.0} s", coverage.usable_seconds),
                coverage.covered.join(", "),
                coverage.missing_paces.join(", "),
            ]
        });
    let mut text = format!("{table}\nMust wear: {}.", model.must_wear);
    if !model.unpaired.is_empty() {
        text += &format!(
            "\nNot counted until recorded together with another position, as one sensor is not enough: {}.",
            model.unpaired.join(", ")
        );
    }
    text
}

fn show_finished(subject: &str, finished: &api::FinishEnrollmentResponse, out: Output) -> anyhow::Result<()> {
    let model = finished.model.clone().unwrap_or_default();
    let mut text = format!(
        "Enrolled {subject}: model version {}, method {}.\n{}",
        model.version,
        model.method,
        describe_model(&model)
    );
    if !finished.left_out.is_empty() {
        text += &format!(
            "\nLeft out, with under {ENOUGH_SECONDS} s of usable movement: {}.",
            finished.left_out.join(", ")
        );
    }
    if model.positions.iter().any(|coverage| !coverage.missing_paces.is_empty()) {
        text += "\nIt will hold up better on other days with the missing paces: record them, and enroll with --add.";
    }
    let mut value = json::of(finished);
    value["subject"] = subject.into();
    out.result(value, text)
}

/// Of a long recording, only the gait. The server thins it further, but knows all of it as a replay.
fn worth_sending(recording: Recording) -> Recording {
    if seconds(recording.end() - recording.start()) <= KEPT_SECONDS {
        return recording;
    }
    let (take, population) = (Take::from(&recording), Population::shipped());
    let bouts = take.positions().flat_map(|(position, runs)| bouts(runs, position.part(), &population));
    let spans = bouts
        .map(|bout| bout.span.start - 5 * TICK..bout.span.end + 10 * TICK)
        .sorted_by_key(|span| span.start);
    let mut gait = Recording::default();
    for span in
        spans.coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) })
    {
        gait.extend(recording.slice(recording.start() + span.start..recording.start() + span.end));
    }
    gait
}

/// The recordings as messages. What an enrollment cannot hold is left out evenly, and its share returned.
fn messages(recordings: Vec<Recording>) -> (Vec<api::Recording>, f64) {
    let mut pieces = Vec::new();
    for recording in recordings.into_iter().map(worth_sending) {
        match recording.sample_count() {
            0 => {}
            1..=MESSAGE_SAMPLES => pieces.push(recording),
            _ => pieces.extend(recording.pieces(60 * SECOND)),
        }
    }
    let total: usize = pieces.iter().map(Recording::sample_count).sum();
    let share = (MOST_SAMPLES as f64 / total as f64).min(1.0);
    let (mut offered, mut sent, mut messages) = (0, 0, Vec::new());
    for piece in &pieces {
        offered += piece.sample_count();
        if (sent + piece.sample_count()) as f64 <= share * offered as f64 {
            sent += piece.sample_count();
            messages.push(piece.into());
        }
    }
    (messages, 1.0 - share)
}

pub fn describe_held(why: &str) -> String {
    format!(
        "A vouch is held: {why}.\nEnd it with `stridegate enrollment abandon SUBJECT`, or `finish SUBJECT --override REASON`."
    )
}
