//! `vouch`.

use std::time::Duration;

use clap::Args;
use stridegate::{Client, api};

use crate::{
    json,
    output::{self, Output},
};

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
