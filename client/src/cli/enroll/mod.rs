//! `enroll`, `enrollment` and `vouch`.

mod describe;
mod live;
mod manifest;
mod open;
mod upload;
mod vouch;

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;
pub use describe::{describe_held, describe_model};
pub use open::Enrollment;
use stridegate::{Client, api};
use stridegate_engine::{matching::Method, signal::Recording};
use stridegate_recordings::Manifest;
pub use upload::MESSAGE_SAMPLES;
pub use vouch::Vouch;

use crate::{files::Reading, output::Output};

/// Enroll a subject from recordings, live from a gateway, or many from a manifest
///
/// 20 s of walking is enough. With a slow and a brisk walk too, it holds at every pace.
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

    /// Take what this gateway streams for the subject, and lead them through the paces
    #[arg(long, value_name = "GATEWAY", conflicts_with = "files")]
    from: Option<String>,

    /// With --from: finish at this much usable movement, without waiting for a slow and a brisk walk
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(10..=600))]
    seconds: Option<u32>,

    /// A table with the columns subject and file, and perhaps position, gyro and consent. Those who are
    /// enrolled already are skipped, so it can be run again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["subject", "from", "add"])]
    manifest: Option<PathBuf>,

    /// Add to what the subject has enrolled
    #[arg(long)]
    add: bool,

    /// Start the subject's model afresh
    #[arg(long, conflicts_with = "add")]
    replace: bool,

    /// Accept what is refused as not the subject's, no walk, two people's or a copy; the reason is audited
    #[arg(long = "override", value_name = "REASON")]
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
                self.upload(self.opening(subject), self.reading.recordings(&self.files, out)?, client, out)
                    .await?
            }
        };
        describe::show_finished(subject, &finished, out)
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
        let (messages, left_out) = upload::messages(recordings);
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
}
