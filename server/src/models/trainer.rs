//! Trains models from enrollment signals, and stores them.

use std::sync::Arc;

use itertools::Itertools;
use stridegate_engine::{
    matching::{CannotEnroll, Coverage, EnrolledStrides, Method, Model},
    signal::Signal,
    trust::Sketch,
};
use stridegate_proto as api;

use super::App;
use crate::{
    error::{Error, Result},
    store::{self, Db, Lock, subjects::SubjectRow},
    vault::Place,
};

/// Other subjects at each body part whose movement boosted trees are trained against.
const DONORS: usize = 12;

/// Eighteen hours of one position.
const ENROLLED_SKETCH_BYTES: usize = 1 << 20;

pub(super) struct Trained {
    pub model: Model,
    pub survey: EnrolledStrides,
    pub donors: Vec<i64>,
}

impl App {
    pub(super) async fn train(
        self: &Arc<Self>,
        subject: i64,
        signal: Signal,
        method: Method,
    ) -> Result<Result<Trained, CannotEnroll>> {
        let mut others = Vec::new();
        if method == Method::BoostedTrees {
            let positions = signal.takes.iter().flat_map(|take| take.positions());
            let parts: Vec<_> =
                positions.map(|(position, _)| position.part().name().to_owned()).unique().collect();
            let mut db = self.store.connection().await?;
            let ids = store::models::cohort(&mut db, &parts, DONORS + 1).await?;
            for donor in store::subjects::by_ids(&mut db, &ids).await?.iter().filter(|row| row.id != subject)
            {
                others.push((donor.id, self.signal(&mut db, donor, donor.version).await?.1));
            }
        }
        let population = self.population.clone();
        self.compute(move || {
            let (donors, others): (_, Vec<_>) =
                others.iter().map(|(id, signal)| (*id, EnrolledStrides::new(signal, &population))).unzip();
            let survey = EnrolledStrides::new(&signal, &population);
            Ok(Trained {
                model: Model::train(&survey, method, &others.iter().collect_vec(), &population)?,
                survey,
                donors,
            })
        })
        .await
    }

    /// Rebuilds a subject's present model from its signal.
    pub(super) async fn rebuild(self: &Arc<Self>, subject: &SubjectRow, actor: &str) -> Result<Model> {
        let (method, signal) =
            self.signal(&mut *self.store.connection().await?, subject, subject.version).await?;
        let trained = match self.train(subject.id, signal.clone(), method).await? {
            // Erasures have left too few others for trees. The subject must not be locked out by that.
            Err(CannotEnroll::TooFewOthers { .. }) => {
                self.train(subject.id, signal, Method::Stride).await??
            }
            trained => trained?,
        };
        let sealed =
            self.master.key_of(subject)?.seal(Place::Model { version: subject.version }, &trained.model)?;

        let mut tx = self.store.begin().await?;
        self.begin_model_change(&mut tx, subject, &trained.donors).await?;
        store::models::rebuilt(&mut tx, subject.id, subject.version, &sealed, &trained.donors).await?;
        self.make_present(&mut tx, subject.id, subject.version, &parts(&trained.model)).await?;
        self.audit(&mut tx, actor, "retrain", subject, format!("version {}", subject.version)).await?;
        tx.commit().await?;
        Ok(trained.model)
    }

    /// A version's method and its enrollment signal.
    pub(super) async fn signal(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        version: i32,
    ) -> Result<(Method, Signal)> {
        let stored = store::models::signal(db, subject.id, version).await?;
        let (method, sealed) = stored.ok_or_else(|| Error::UnknownSubject(subject.name.clone()))?;
        Ok((method.parse()?, self.master.key_of(subject)?.open_signal(version, &sealed)?))
    }

    /// Takes the locks for a change of model. It fails if the subject's version has changed since it
    /// was read, or one of `donors` has been erased since they were.
    pub(super) async fn begin_model_change(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        donors: &[i64],
    ) -> Result<()> {
        store::lock(db, Lock::Cohort).await?;
        store::devices::review(db, &[subject.id]).await?;
        let unchanged =
            store::subjects::lock(db, subject.id).await?.is_some_and(|now| now.version == subject.version);
        let donors_remain =
            donors.is_empty() || store::subjects::by_ids(db, donors).await?.len() == donors.len();
        if unchanged && donors_remain { Ok(()) } else { Err(Error::Conflict) }
    }

    /// What the present model knows as replays. A damaged one must not stand in the way of its replacement.
    pub(super) async fn present_sketch(self: &Arc<Self>, subject: &SubjectRow) -> Result<Option<Sketch>> {
        match self.known_of(subject).await {
            Ok(known) => Ok(Some(known.model.sketch().clone())),
            Err(error) if error.retry_after().is_some() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Keeps enrolled movement known as a replay although it leaves the present model.
    pub(super) async fn keep_enrolled_sketches(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        leaving: Vec<Sketch>,
    ) -> Result<()> {
        if leaving.is_empty() {
            return Ok(());
        }
        let key = self.master.key_of(subject)?;
        let mut kept = match store::sketches::enrolled(db, &[subject.id]).await?.pop() {
            Some((_, sealed)) => key.open(Place::EnrolledSketch, &sealed)?,
            None => Sketch::default(),
        };
        leaving.into_iter().for_each(|sketch| kept.append(sketch, ENROLLED_SKETCH_BYTES));
        Ok(store::sketches::save_enrolled(db, subject.id, &key.seal(Place::EnrolledSketch, &kept)?).await?)
    }

    pub(super) async fn make_present(
        &self,
        db: &mut Db,
        subject: i64,
        version: i32,
        parts: &[String],
    ) -> Result<()> {
        store::subjects::set_version(db, subject, version).await?;
        if store::models::join_cohort(db, subject, parts).await? {
            store::settings::cohort_changed(db).await?;
        }
        Ok(())
    }
}

pub(super) fn parts(model: &Model) -> Vec<String> {
    model.parts().map(|part| part.name().to_owned()).collect()
}

pub(super) fn describe(model: &Model, version: i32) -> api::Model {
    let (method_version, population) = model.made_by();
    let position = |coverage: &Coverage| api::Coverage {
        companions: model.companions(coverage.position).map(|other| other.to_string()).collect(),
        ..describe_coverage(coverage)
    };
    api::Model {
        version: version as u32,
        method: model.method().to_string(),
        method_version,
        population: format!("{population:08x}"),
        positions: model.coverage().map(position).collect(),
        must_wear: model.must_wear(),
        unpaired: model.unpaired().map(|position| position.to_string()).collect(),
    }
}

pub(super) fn describe_coverage(coverage: &Coverage) -> api::Coverage {
    api::Coverage {
        position: coverage.position.to_string(),
        usable_seconds: super::verify::tenths(coverage.usable_seconds),
        covered: coverage.gaits.iter().map(|gait| gait.name().to_owned()).collect(),
        missing_paces: coverage.missing_paces().map(|gait| gait.name().to_owned()).collect(),
        companions: Vec::new(),
    }
}
