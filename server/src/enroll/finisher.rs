//! Turns an open enrollment into a new version of the subject's model.

use std::sync::Arc;

use stridegate_engine::{
    Position,
    matching::{Method, Model},
    signal::{Origin, Signal, Take},
    trust::learnable,
};

use super::{
    objection,
    pieces::{self, Takes},
    vetting::Vetting,
};
use crate::{
    audit::{self, Entry},
    auth::Access,
    clock::Clock,
    error::{Error, Result},
    models::{Models, Trained, Trainer, body_parts},
    store::{
        self, Store, enrollments::EnrollmentRow, format::Place, models::VersionRow, subjects::SubjectRow,
    },
    vault::MasterKey,
    workers::Processors,
};

/// Versions that are kept of each subject: so many of operators, and so many of vouches.
const KEPT_VERSIONS: i64 = 5;

pub struct Finisher {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub access: Arc<Access>,
    pub models: Arc<Models>,
    pub trainer: Arc<Trainer>,
    pub processors: Processors,
    pub clock: Clock,
}

pub struct Finished {
    pub model: Arc<Model>,
    pub version: i32,
    /// Positions that had too little movement.
    pub left_out: Vec<Position>,
    /// Another subject for whom this one may be taken.
    pub lookalike: Option<String>,
}

impl Finisher {
    /// `override_reason` may be empty.
    pub(super) async fn finish(
        &self,
        actor: &str,
        subject: &SubjectRow,
        open: &EnrollmentRow,
        override_reason: &str,
    ) -> Result<Finished> {
        let mut db = self.store.connection().await?;
        let takes = Arc::new(pieces::takes(&mut db, &self.master, open).await?);
        let versions = store::models::versions(&mut db, subject.id).await?;
        let present = versions.iter().find(|row| row.version == subject.version);
        let mut signal = Signal::default();
        if open.adds {
            signal = self.trainer.signal(&mut db, subject, subject.version).await?.1;
        }
        drop(db);

        let mut overridden = if open.adds {
            Vec::from_iter(self.check_addition(subject, takes.clone(), override_reason).await?)
        } else {
            Vec::new()
        };
        let origin = match (open.adds, open.device.is_some() && override_reason.is_empty()) {
            (_, true) => Origin::Vouched,
            (true, false) => Origin::Added,
            (false, false) => Origin::Enrolled,
        };
        let first_take = signal.takes.len();
        signal.add(self.takes_to_learn(subject, takes, origin).await?, origin);
        let method = match present.filter(|_| open.method.is_empty()) {
            Some(present) => present.method.parse()?,
            None if open.method.is_empty() => Method::default(),
            None => open.method.parse()?,
        };
        let trained = Arc::new(self.trainer.train(subject.id, signal.clone(), method).await?);
        let mut lookalike = None;
        if origin != Origin::Vouched {
            let Self { store, models, processors, .. } = self;
            let vetting = Vetting {
                store,
                models,
                processors,
                subject: subject.id,
                trained: trained.clone(),
                first_take,
            };
            match vetting.concern(signal).await? {
                Some(concern) if override_reason.is_empty() => return Err(concern.into()),
                concern => overridden.extend(concern.map(|concern| concern.why)),
            }
            lookalike = vetting.lookalike().await?;
        }
        let overridden =
            (!overridden.is_empty()).then(|| format!("{}: {override_reason}", overridden.join("; ")));

        let about = VersionRow {
            version: versions.first().map_or(1, |newest| newest.version + 1),
            created_at: self.clock.now(),
            created_by: actor.to_owned(),
            consent: present
                .filter(|_| open.consent.is_empty())
                .map_or(&open.consent, |present| &present.consent)
                .clone(),
            method: method.to_string(),
            parts: body_parts(&trained.model),
            vouched: origin == Origin::Vouched,
        };
        self.save(subject, open, &about, &trained, overridden).await?;
        let short =
            trained.strides.coverage().into_iter().filter(|coverage| coverage.missing_seconds() > 0.0);
        Ok(Finished {
            model: trained.model.clone(),
            lookalike,
            version: about.version,
            left_out: short.map(|coverage| coverage.position).collect(),
        })
    }

    /// Fails unless the addition matches or is overridden. Of an override, returns what was overridden.
    async fn check_addition(
        &self,
        subject: &SubjectRow,
        takes: Arc<Takes>,
        override_reason: &str,
    ) -> Result<Option<String>> {
        let (id, matcher) = (subject.id, self.models.matcher(subject).await?);
        let objection = self.processors.run(move || objection::object(&takes.all, id, &matcher)).await??;
        let Some(objection) = objection else { return Ok(None) };
        if !override_reason.is_empty() {
            return Ok(Some(objection.why.to_owned()));
        }
        let likest =
            store::subjects::by_ids(&mut *self.store.connection().await?, objection.likest.as_slice())
                .await?;
        let likest =
            likest.first().map(|other| format!(", and matches {:?}", other.name)).unwrap_or_default();
        Err(Error::AdditionMismatch { why: objection.why.into(), likest })
    }

    async fn takes_to_learn(
        &self,
        subject: &SubjectRow,
        takes: Arc<Takes>,
        origin: Origin,
    ) -> Result<Vec<Take>> {
        if origin != Origin::Vouched {
            return self.processors.run(move || takes.all.iter().map(Take::from).collect()).await;
        }
        let (matcher, policy) = (self.models.matcher(subject).await?, self.access.rules().default_policy());
        Ok(self.processors.run(move || learnable(&takes.all, &takes.accepted, &matcher, &policy)).await??)
    }

    async fn save(
        &self,
        subject: &SubjectRow,
        open: &EnrollmentRow,
        about: &VersionRow,
        trained: &Trained,
        overridden: Option<String>,
    ) -> Result<()> {
        let signal = subject
            .key(&self.master)?
            .seal(Place::Signal { version: about.version }, trained.strides.signal())?;
        let made = self.trainer.seal(subject, about.version, trained)?;
        let mut leaving = Vec::from_iter(trained.strides.unthinned().cloned());
        if !open.adds {
            leaving.extend(self.models.sketch(subject).await?);
        }

        let mut change = self.trainer.begin_change(subject, &trained.donors).await?;
        if !store::enrollments::delete(&mut change.tx, open).await? {
            return Err(Error::Conflict);
        }
        store::models::insert(&mut change.tx, subject.id, about, &signal, &made, KEPT_VERSIONS).await?;
        change.keep_sketches(&self.master, leaving).await?;
        let entry = |action| Entry::on_subject(about.created_at, &about.created_by, action, subject);
        if let Some(detail) = overridden {
            audit::record(&mut change.tx, entry("enroll.override").with(detail)).await?;
        }
        let detail = format!("version {}, {}, consent {:?}", about.version, about.method, about.consent);
        audit::record(&mut change.tx, entry(if open.adds { "enroll.add" } else { "enroll" }).with(detail))
            .await?;
        change.commit(about.version, &about.parts).await
    }
}
