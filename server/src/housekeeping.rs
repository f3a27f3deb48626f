//! What the server does without being asked. Every server does all of it; none of it minds that.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    admin::keys,
    audit::SERVER,
    components::Components,
    error::{Error, Result},
    models, store,
    workers::Workers,
};

const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

/// A server that is restarted often must still get to the rare chores.
const LONGEST_FIRST_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Chore {
    ReviewAnswers,
    FinishVouches,
    ExpireSamples,
    ExpireRecords,
    ReplaceKeys,
    WriteAudit,
    RefreshRules,
    ShowLife,
    Tidy,
}

/// Each with its name in the log and the metrics, and the milliseconds between its rounds.
const CHORES: [(Chore, &str, u64); 9] = [
    (Chore::ReviewAnswers, "reviewing answers", 1000),
    (Chore::FinishVouches, "finishing vouched additions", 2000),
    (Chore::ExpireSamples, "expiring samples", 30_000),
    (Chore::ExpireRecords, "expiring records", 3_600_000),
    (Chore::ReplaceKeys, "replacing keys", 3_600_000),
    (Chore::WriteAudit, "writing the audit log", 100),
    (Chore::RefreshRules, "checking for revocations", 250),
    (Chore::ShowLife, "showing life", 1000),
    (Chore::Tidy, "tidying the database", 60_000),
];

pub fn start(components: &Arc<Components>, workers: &Workers) {
    for (chore, name, milliseconds) in CHORES {
        workers.spawn(chore.repeat(name, Duration::from_millis(milliseconds), components.clone()));
    }
}

/// Does at once all that falls due with time.
pub async fn catch_up(components: &Components) -> Result<()> {
    for (chore, ..) in CHORES.into_iter().filter(|(chore, ..)| *chore != Chore::Tidy) {
        chore.run(components).await?;
    }
    Ok(())
}

impl Chore {
    async fn repeat(self, name: &'static str, pause: Duration, components: Arc<Components>) {
        tokio::time::sleep(pause.min(LONGEST_FIRST_WAIT)).await;
        let mut last_warning: Option<Instant> = None;
        loop {
            // A chore that meets a stalled connection starts over on a fresh one.
            let patience = (20 * pause).max(Duration::from_secs(10));
            if let Err(error) =
                tokio::time::timeout(patience, self.run(&components)).await.unwrap_or(Err(Error::TimedOut))
            {
                components.metrics.housekeeping_failures.get_or_create(&[("chore", name)]).inc();
                if last_warning.is_none_or(|warned| warned.elapsed() >= BETWEEN_WARNINGS) {
                    tracing::warn!(chore = name, %error, "housekeeping failed; it will be tried again");
                    last_warning = Some(Instant::now());
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn run(self, components: &Components) -> Result<()> {
        let Components { store, access, models, clock, .. } = components;
        match self {
            Self::RefreshRules => {
                access.refresh().await?;
                models.note_erasures(access.epochs().erasure);
                Ok(())
            }
            Self::WriteAudit => components.deferred_audit.flush().await,
            Self::ShowLife
                if !store.may_be_shared() || store::schema::check(access.epochs().schema).is_err() =>
            {
                Ok(())
            }
            Self::ShowLife => models::claim(store, models::own_engine(models.population())).await,
            _ if !access.is_in_service() => Ok(()),
            Self::ReviewAnswers => components.intake.review_answers().await,
            Self::FinishVouches => components.vouches.finish_due().await,
            Self::ExpireSamples => {
                models.tidy();
                components.retention.expire_samples().await
            }
            Self::ExpireRecords => components.retention.expire_records().await,
            Self::ReplaceKeys => {
                components.signing_keys.rotate_if_old().await?;
                keys::replace_due(store, &components.master, SERVER, clock).await
            }
            Self::Tidy => Ok(store.tidy().await?),
        }
    }
}
