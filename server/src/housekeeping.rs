//! What the server does without being asked. Every server does all of it; none of it minds that.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use stridegate_engine::{Micros, device::STREAM_LIFETIME};

use super::{App, ingest::Job};
use crate::{
    clock::{DAY, HOUR},
    error::{Error, Result},
    store::{self, expiry::Kind},
};

/// Changes that Watch can still resume from.
const CHANGES_KEPT: Micros = 7 * DAY;

const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);
const REVIEWS_AT_ONCE: i64 = 500;

impl App {
    pub(super) fn start_housekeeping(self: &Arc<Self>) {
        self.every(250, "checking for revocations", |app| async move { app.refresh_rules().await });
        self.every(100, "writing the audit log", |app| async move { app.flush_verify_log().await });
        self.every(1000, "reviewing answers", |app| async move { app.review_answers().await });
        self.every(2000, "finishing vouched additions", |app| async move { app.finish_vouched().await });
        self.every(30_000, "expiring samples", |app| async move { app.expire_samples().await });
        self.every(60_000, "tidying the database", |app| async move { Ok(app.store.tidy().await?) });
        self.every(3_600_000, "expiring records", |app| async move { app.expire_records().await });
    }

    /// Does at once all that falls due with time, as tests need after they step the clock.
    pub async fn catch_up(self: &Arc<Self>) -> Result<()> {
        self.review_answers().await?;
        self.finish_vouched().await?;
        self.expire_samples().await?;
        self.expire_records().await?;
        self.refresh_rules().await
    }

    fn every<F>(self: &Arc<Self>, milliseconds: u64, chore: &'static str, work: fn(Arc<Self>) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let (app, pause) = (self.clone(), Duration::from_millis(milliseconds));
        self.spawn(async move {
            // A server that is restarted often must still get to the rare chores.
            tokio::time::sleep(pause.min(Duration::from_secs(60))).await;
            let mut last_warning: Option<Instant> = None;
            loop {
                // A chore that meets a stalled connection starts over on a fresh one.
                let outcome =
                    tokio::time::timeout((20 * pause).max(Duration::from_secs(10)), work(app.clone())).await;
                if let Err(error) = outcome.unwrap_or(Err(Error::TimedOut)) {
                    app.metrics.housekeeping_failures.get_or_create(&[("chore", chore)]).inc();
                    if last_warning.is_none_or(|warned| warned.elapsed() >= BETWEEN_WARNINGS) {
                        tracing::warn!(chore, %error, "housekeeping failed; it will be tried again");
                        last_warning = Some(Instant::now());
                    }
                }
                tokio::time::sleep(pause).await;
            }
        });
    }

    /// Tells watchers of the answers that time or an operator has changed.
    async fn review_answers(&self) -> Result<()> {
        loop {
            let due =
                store::devices::due(&mut *self.store.connection().await?, self.clock.now(), REVIEWS_AT_ONCE)
                    .await?;
            let more = due.len() == REVIEWS_AT_ONCE as usize;
            let reviews =
                join_all(due.into_iter().map(|address| self.ingest.ask(Job { address, sent: None }))).await;
            // A subject who was erased meanwhile needs no review.
            let failure = reviews
                .into_iter()
                .filter_map(Result::err)
                .find(|error| !matches!(error, Error::UnknownSubject(_)));
            if !more || failure.is_some() {
                return failure.map_or(Ok(()), Err);
            }
        }
    }

    async fn expire_samples(&self) -> Result<()> {
        self.models.tidy();
        self.expire(&[(Kind::Tails, STREAM_LIFETIME), (Kind::Enrollments, 0), (Kind::SigningKeys, 0)]).await
    }

    async fn expire_records(&self) -> Result<()> {
        let [evidence, audit] =
            [self.tuning.evidence_days, self.tuning.audit_days].map(|days| Micros::from(days) * DAY);
        self.rotate_old_signing_key().await?;
        self.orphan_devices_of_expired_gateways().await?;
        self.expire(&[
            (Kind::Devices, evidence),
            (Kind::Sketches, evidence),
            (Kind::Changes, CHANGES_KEPT),
            (Kind::Audit, audit),
        ])
        .await
    }

    /// It waits out the greatest age that a policy can have, so that no evidence is cut short.
    async fn orphan_devices_of_expired_gateways(&self) -> Result<()> {
        let mut db = self.store.connection().await?;
        for gateway in store::devices::of_expired_gateways(&mut db, self.clock.now() - HOUR).await? {
            store::devices::orphan(&mut db, &gateway, None).await?;
        }
        Ok(())
    }

    async fn expire(&self, ages: &[(Kind, Micros)]) -> Result<()> {
        for (kind, age) in ages {
            while store::expiry::expire(&mut *self.store.connection().await?, *kind, self.clock.now() - age)
                .await?
            {}
        }
        Ok(())
    }
}
