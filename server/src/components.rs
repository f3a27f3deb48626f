//! Makes the server's components, and hands each what it uses.

use std::sync::Arc;

use stridegate_engine::{DAY, Micros, population::Population};

use crate::{
    admin::{AuditLog, Exports, Overviews, Policies, Retention, Subjects},
    audit::DeferredAudit,
    auth::{Access, SigningKeys, Tokens, quotas::SampleRoom},
    clock::Clock,
    enroll::{Enrollments, Finisher, Logins, Vouches},
    ingest::{Intake, Worker},
    metrics::Metrics,
    models::{self, Models, Trainer},
    settings::Tuning,
    store::Store,
    vault::MasterKey,
    verify::{InlineVerifier, StatusReader, Verifier, Watches},
    workers::{Processors, Workers},
};

/// Only the API's routers and housekeeping see all of them.
pub struct Components {
    pub clock: Clock,
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub metrics: Arc<Metrics>,
    pub deferred_audit: Arc<DeferredAudit>,
    pub access: Arc<Access>,
    pub models: Arc<Models>,
    pub tokens: Arc<Tokens>,
    pub signing_keys: Arc<SigningKeys>,
    pub intake: Arc<Intake>,
    pub verifier: Arc<Verifier>,
    pub watches: Arc<Watches>,
    pub enrollments: Arc<Enrollments>,
    pub logins: Arc<Logins>,
    pub vouches: Arc<Vouches>,
    pub subjects: Arc<Subjects>,
    pub overviews: Arc<Overviews>,
    pub exports: Arc<Exports>,
    pub policies: Arc<Policies>,
    pub audit_log: Arc<AuditLog>,
    pub retention: Retention,
}

impl Components {
    pub async fn start(
        store: Store,
        master: MasterKey,
        population: Arc<Population>,
        tuning: Tuning,
        clock: Clock,
        workers: &Workers,
    ) -> anyhow::Result<Self> {
        let engine = models::own_engine(&population);
        models::claim(&store, engine).await?;
        let (master, metrics) = (Arc::new(master), Arc::new(Metrics::new()));
        let (processors, room) = (Processors::start()?, SampleRoom::default());
        let access = Arc::new(Access::load(store.clone(), master.clone(), clock.clone(), engine).await?);
        let deferred_audit = Arc::new(DeferredAudit::new(store.clone()));
        let statuses = StatusReader::start(&store, workers);

        let trainer = Arc::new(Trainer {
            store: store.clone(),
            master: master.clone(),
            population: population.clone(),
            processors: processors.clone(),
            clock: clock.clone(),
        });
        let models = Arc::new(Models::new(
            store.clone(),
            master.clone(),
            trainer.clone(),
            metrics.clone(),
            tuning.cache_mb,
        ));
        let finisher = Arc::new(Finisher {
            store: store.clone(),
            master: master.clone(),
            access: access.clone(),
            models: models.clone(),
            trainer: trainer.clone(),
            processors: processors.clone(),
            clock: clock.clone(),
        });
        let worker = Worker {
            store: store.clone(),
            master: master.clone(),
            access: access.clone(),
            models: models.clone(),
            processors: processors.clone(),
            metrics: metrics.clone(),
            clock: clock.clone(),
        };
        let inline = InlineVerifier {
            store: store.clone(),
            master: master.clone(),
            models: models.clone(),
            room: room.clone(),
            processors: processors.clone(),
            clock: clock.clone(),
        };

        Ok(Self {
            tokens: Arc::new(Tokens { store: store.clone(), access: access.clone(), clock: clock.clone() }),
            signing_keys: Arc::new(SigningKeys {
                store: store.clone(),
                master: master.clone(),
                access: access.clone(),
                clock: clock.clone(),
            }),
            intake: Arc::new(Intake::start(worker, room.clone(), workers)),
            verifier: Arc::new(Verifier {
                statuses: statuses.clone(),
                inline,
                access: access.clone(),
                master: master.clone(),
                audit: deferred_audit.clone(),
                metrics: metrics.clone(),
                clock: clock.clone(),
                issuer: tuning.issuer,
            }),
            watches: Arc::new(Watches::new(store.clone(), access.clone())),
            enrollments: Arc::new(Enrollments {
                store: store.clone(),
                master: master.clone(),
                finisher: finisher.clone(),
                population,
                room,
                processors: processors.clone(),
                clock: clock.clone(),
            }),
            logins: Arc::new(Logins::new(
                store.clone(),
                master.clone(),
                access.clone(),
                statuses.clone(),
                clock.clone(),
            )),
            vouches: Arc::new(Vouches { store: store.clone(), statuses, finisher, clock: clock.clone() }),
            subjects: Arc::new(Subjects {
                store: store.clone(),
                master: master.clone(),
                access: access.clone(),
                models: models.clone(),
                trainer: trainer.clone(),
                clock: clock.clone(),
            }),
            overviews: Arc::new(Overviews {
                store: store.clone(),
                master: master.clone(),
                access: access.clone(),
                models: models.clone(),
                clock: clock.clone(),
            }),
            exports: Arc::new(Exports {
                store: store.clone(),
                master: master.clone(),
                trainer,
                deferred_audit: deferred_audit.clone(),
                processors,
                clock: clock.clone(),
            }),
            policies: Arc::new(Policies {
                store: store.clone(),
                access: access.clone(),
                clock: clock.clone(),
            }),
            audit_log: Arc::new(AuditLog { store: store.clone(), deferred: deferred_audit.clone() }),
            retention: Retention {
                store: store.clone(),
                clock: clock.clone(),
                evidence: Micros::from(tuning.evidence_days) * DAY,
                audit: Micros::from(tuning.audit_days) * DAY,
            },
            clock,
            store,
            master,
            metrics,
            deferred_audit,
            access,
            models,
        })
    }
}
