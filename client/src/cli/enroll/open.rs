//! `enrollment`: looks after one that is open.

use clap::Subcommand;
use serde_json::json;
use stridegate::{Client, api};

use super::describe::{describe_held, show_finished};
use crate::{
    json,
    output::{self, Output},
};

#[derive(Subcommand)]
pub enum Enrollment {
    /// Show the progress at each position
    Show { subject: String },
    /// Train the model on what has been gathered
    Finish {
        subject: String,
        /// Accept what is refused as not the subject's, no walk, two people's or a copy; the reason is audited
        #[arg(long = "override", value_name = "REASON")]
        override_reason: Option<String>,
    },
    /// Drop it and its samples
    Abandon { subject: String },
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
