//! Follows a live enrollment, and says what the person should do next.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use anyhow::bail;
use indicatif::MultiProgress;
use itertools::Itertools;
use stridegate::{Client, api};
use stridegate_engine::matching::{ENOUGH_SECONDS, KEPT_SECONDS};

use super::Enroll;
use crate::output::{self, Output};

/// Unless it is told how long to wait, it waits for all paces: for at least and at most so many usable seconds,
/// and until the person has stopped for a while.
const LEAST_SECONDS: u32 = 30;
const MOST_SECONDS: u32 = 120;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// What the three paces usually take.
const USUAL_SECONDS: u32 = 60;

impl Enroll {
    pub(super) async fn live(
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
            "Waiting for {}. Have {subject} walk now, at their usual pace.",
            self.from.as_deref().unwrap_or_default()
        ));

        let (bars, wanted) = (MultiProgress::new(), f64::from(self.seconds.unwrap_or(LEAST_SECONDS)));
        let length = self.seconds.unwrap_or(USUAL_SECONDS);
        let (mut walked, mut walked_at) = (0.0, Instant::now());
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
                    bars.add(output::progress(Some(length as usize))).with_prefix(format!("{name:<16}"))
                });
                if bar.is_hidden() && bar.message() != position.advice {
                    out.note(format!("{name}: {:.0} s, {}", usable(position), position.advice));
                }
                bar.set_position(usable(position).min(length.into()) as u64);
                bar.set_message(position.advice.clone());
            }
            // A position that stays short of movement holds up the others only so long.
            let (least, most) = positions.iter().map(usable).minmax().into_option().unwrap_or_default();
            let is_enough = most >= wanted
                && (least >= f64::from(ENOUGH_SECONDS)
                    || most >= 2.0 * wanted.min(f64::from(KEPT_SECONDS) / 2.5));
            if most > walked {
                (walked, walked_at) = (most, Instant::now());
            }
            let is_good = |position: &api::Progress| {
                position.coverage.as_ref().is_some_and(|own| own.grade() == api::Grade::Good)
            };
            let awaits_paces = self.seconds.is_none()
                && !positions.iter().all(is_good)
                && most < MOST_SECONDS.into()
                && walked_at.elapsed() < LONGEST_PAUSE;
            if is_enough && !awaits_paces {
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
