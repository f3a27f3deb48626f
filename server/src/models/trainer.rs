//! Trains models from enrollment signals.

use std::sync::Arc;

use itertools::Itertools;
use stridegate_engine::{
    matching::{EnrolledStrides, Method, Model},
    population::Population,
    signal::Signal,
};

use super::{
    in_force::own_engine,
    versions::{ModelChange, body_parts},
};
use crate::{
    audit::{self, Entry},
    clock::Clock,
    error::{Error, Result},
    store::{
        self, Db, Store,
        format::{Derived, Place},
        models::Made,
        subjects::SubjectRow,
    },
    vault::MasterKey,
    workers::Processors,
};

/// Other subjects at each body part whose movement boosted trees are trained against.
const DONORS: usize = 12;

pub struct Trainer {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub population: Arc<Population>,
    pub processors: Processors,
    pub clock: Clock,
}

pub struct Trained {
    pub model: Arc<Model>,
    pub strides: EnrolledStrides,
    pub donors: Vec<i64>,
    pub fingerprints: Vec<i64>,
}

impl Trainer {
    pub async fn train(&self, subject: i64, signal: Signal, method: Method) -> Result<Trained> {
        let donors =
            if method == Method::BoostedTrees { self.donors(subject, &signal).await? } else { Vec::new() };
        let population = self.population.clone();
        let train = move || {
            let others =
                donors.iter().map(|(_, signal)| EnrolledStrides::new(signal, &population)).collect_vec();
            let strides = EnrolledStrides::new(&signal, &population);
            let model = Model::train(&strides, method, &others.iter().collect_vec(), &population)?;
            Ok(Trained {
                model: Arc::new(model),
                fingerprints: strides.fingerprints_to_store(),
                strides,
                donors: donors.iter().map(|(id, _)| *id).collect(),
            })
        };
        self.processors.run(train).await?
    }

    /// Rebuilds a subject's present model from its signal.
    pub async fn rebuild(&self, subject: &SubjectRow, actor: &str) -> Result<Arc<Model>> {
        let (method, signal) =
            self.signal(&mut *self.store.connection().await?, subject, subject.version).await?;
        let trained = match self.train(subject.id, signal.clone(), method).await {
            // Erasures have left too few others for trees. The subject must not be locked out by that.
            Err(Error::TooFewOthers(_)) => self.train(subject.id, signal, Method::Stride).await?,
            trained => trained?,
        };
        let made = self.seal(subject, subject.version, &trained)?;

        let mut change = self.begin_change(subject, &trained.donors).await?;
        store::models::rebuilt(&mut change.tx, subject.id, subject.version, &made).await?;
        let entry = Entry::on_subject(self.clock.now(), actor, "retrain", subject)
            .with(format!("version {}", subject.version));
        audit::record(&mut change.tx, entry).await?;
        change.commit(subject.version, &body_parts(&trained.model)).await?;
        Ok(trained.model)
    }

    pub async fn begin_change<'a>(&self, subject: &'a SubjectRow, donors: &[i64]) -> Result<ModelChange<'a>> {
        ModelChange::begin(&self.store, subject, donors, own_engine(&self.population)).await
    }

    pub fn seal<'a>(&self, subject: &SubjectRow, version: i32, trained: &'a Trained) -> Result<Made<'a>> {
        let model = subject
            .key(&self.master)?
            .seal(Place::Model { version }, &Derived(Some(trained.model.clone())))?;
        Ok(Made { model, donors: &trained.donors, fingerprints: &trained.fingerprints })
    }

    /// A version's method and its enrollment signal.
    pub async fn signal(&self, db: &mut Db, subject: &SubjectRow, version: i32) -> Result<(Method, Signal)> {
        let stored = store::models::signal(db, subject.id, version).await?;
        let stored = stored.ok_or_else(|| Error::UnknownSubject(subject.name.clone()))?;
        Ok((stored.method.parse()?, stored.signal.open(&self.master, Place::Signal { version })?))
    }

    async fn donors(&self, subject: i64, signal: &Signal) -> Result<Vec<(i64, Signal)>> {
        let positions = signal.takes.iter().flat_map(|take| take.positions());
        let parts = positions.map(|(position, _)| position.part().name().to_owned()).unique().collect_vec();
        let mut db = self.store.connection().await?;
        let mut ids = store::cohort::members(&mut db, &parts, DONORS + 1).await?;
        ids.retain(|id| *id != subject);
        let mut donors = Vec::new();
        for donor in store::subjects::by_ids(&mut db, &ids).await? {
            donors.push((donor.id, self.signal(&mut db, &donor, donor.version).await?.1));
        }
        Ok(donors)
    }
}
