//! Enrolls everyone in a table.

use anyhow::ensure;
use itertools::Itertools;
use serde_json::json;
use stridegate::Client;
use stridegate_recordings::Manifest;

use super::{Enroll, describe::warnings};
use crate::{
    files::combined,
    output::{self, Output},
};

impl Enroll {
    pub(super) async fn many(&self, manifest: &Manifest, client: &Client, out: Output) -> anyhow::Result<()> {
        let known = |name: &&String| {
            name.is_empty()
                || ["subject", "file", "position", "gyro", "consent"].contains(&&*name.to_lowercase())
        };
        for ignored in manifest.columns().iter().filter(|name| !known(name)) {
            out.note(format!("The column {ignored:?} is ignored."));
        }
        let mut rows = manifest.rows().into_group_map_by(|row| row.get("subject"));
        let (mut enrolled, mut skipped, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        let mut warned = Vec::new();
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
                Ok(readings) => match self.upload(opening, combined(readings, out), client, out).await {
                    Ok(finished) => {
                        for warning in warnings(&finished) {
                            bar.suspend(|| out.note(format!("{subject}: {warning}")));
                            warned.push(json!({ "subject": subject, "warning": warning }));
                        }
                        Ok(&mut enrolled)
                    }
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
        out.result(
            json!({ "enrolled": enrolled, "skipped": skipped, "failed": failed, "warnings": warned }),
            text,
        )?;
        ensure!(failed.is_empty(), "mend what failed, and run the same command again");
        Ok(())
    }
}
