//! Caches subjects' models and sketches, and the cohort.
//!
//! Nothing here is trusted on its own: every use comes with the subject's row, read just before,
//! whose counters show whether the cached copy still holds.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use itertools::Itertools;
use moka::sync::Cache;
use stridegate_engine::{
    matching::{COHORT_SIZE, Cohort, Matcher, Model},
    population::Population,
    trust::Sketch,
};

use super::{loaded::LoadedModel, trainer::Trainer};
use crate::{
    audit::SERVER,
    error::{Error, Result},
    metrics::Metrics,
    store::{
        self, Store,
        format::{Derived, Place},
        sealed::Sealed,
        sketches::PageRow,
        subjects::SubjectRow,
    },
    vault::MasterKey,
};

/// Also bounds how long a sketch outlives its expiry in the store.
const CACHED_FOR: Duration = Duration::from_secs(3600);

/// Stands in for the size of a model that has just been rebuilt.
const USUAL_MODEL_BYTES: usize = 32 << 10;

pub struct Models {
    store: Store,
    master: Arc<MasterKey>,
    trainer: Arc<Trainer>,
    metrics: Arc<Metrics>,
    subjects: Cache<i64, Arc<LoadedModel>>,
    /// With the epoch at which it was loaded.
    cohort: Mutex<Option<(i64, Arc<Cohort>)>>,
    loading_cohort: tokio::sync::Mutex<()>,
    erasure_epoch: AtomicI64,
}

/// By the subject's id. One subject's fault is theirs alone.
type Loaded = HashMap<i64, Result<Arc<LoadedModel>>>;

impl Models {
    pub fn new(
        store: Store,
        master: Arc<MasterKey>,
        trainer: Arc<Trainer>,
        metrics: Arc<Metrics>,
        megabytes: u64,
    ) -> Self {
        let subjects = Cache::builder()
            .max_capacity(megabytes << 20)
            .weigher(|_, loaded: &Arc<LoadedModel>| loaded.bytes() as u32)
            .time_to_live(CACHED_FOR)
            .build();
        Self {
            store,
            master,
            trainer,
            metrics,
            subjects,
            cohort: Mutex::default(),
            loading_cohort: tokio::sync::Mutex::default(),
            erasure_epoch: AtomicI64::new(0),
        }
    }

    pub fn population(&self) -> &Arc<Population> {
        &self.trainer.population
    }

    /// Those of `subjects` who are enrolled.
    pub async fn of_subjects(&self, subjects: &[&SubjectRow]) -> Result<Loaded> {
        let enrolled = subjects.iter().copied().filter(|subject| subject.version > 0).collect_vec();
        let (mut loaded, mut missing) = (Loaded::new(), Vec::new());
        for subject in &enrolled {
            match self.subjects.get(&subject.id).filter(|cached| cached.stamp == subject.model_stamp) {
                Some(cached) => drop(loaded.insert(subject.id, Ok(cached))),
                None => missing.push(*subject),
            }
        }
        self.metrics.cache_lookups.get_or_create(&[("result", "hit")]).inc_by(loaded.len() as u64);
        self.metrics.cache_lookups.get_or_create(&[("result", "miss")]).inc_by(missing.len() as u64);
        if !missing.is_empty() {
            self.load_models(&missing, &mut loaded).await?;
        }
        self.load_new_pages(&enrolled, &mut loaded).await?;
        Ok(loaded)
    }

    pub async fn of(&self, subject: &SubjectRow) -> Result<Arc<LoadedModel>> {
        let loaded = self.of_subjects(&[subject]).await?.remove(&subject.id);
        loaded.unwrap_or_else(|| Err(Error::UnknownSubject(subject.name.clone())))
    }

    /// Against the cohort as it is now.
    pub async fn matcher(&self, subject: &SubjectRow) -> Result<Matcher> {
        let epoch = store::settings::cohort_epoch(&mut *self.store.connection().await?).await?;
        self.of(subject).await?.matcher(&self.cohort(epoch).await?, self.population())
    }

    /// What the present model knows as replays. A damaged one must not stand in the way of its replacement.
    pub async fn sketch(&self, subject: &SubjectRow) -> Result<Option<Sketch>> {
        match self.of(subject).await {
            Ok(loaded) => Ok(Some(loaded.model.sketch().clone())),
            Err(error) if error.retry_after().is_some() => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// The cohort as it was at `epoch` or later.
    pub async fn cohort(&self, epoch: i64) -> Result<Arc<Cohort>> {
        let cached = || self.cached_cohort().clone().filter(|(loaded, _)| *loaded >= epoch);
        if let Some((_, cohort)) = cached() {
            return Ok(cohort);
        }
        let _turn = self.loading_cohort.lock().await;
        if let Some((_, cohort)) = cached() {
            return Ok(cohort);
        }
        let cohort = Arc::new(self.load_cohort().await?);
        *self.cached_cohort() = Some((epoch, cohort.clone()));
        Ok(cohort)
    }

    /// Empties the cache if anyone has been erased since the last call.
    pub fn note_erasures(&self, epoch: i64) {
        if self.erasure_epoch.swap(epoch, Relaxed) != epoch {
            self.subjects.iter().for_each(|(id, _)| self.subjects.invalidate(&*id));
            *self.cached_cohort() = None;
            self.tidy();
        }
    }

    /// Frees what has been evicted.
    pub fn tidy(&self) {
        self.subjects.run_pending_tasks();
    }

    pub fn bytes(&self) -> u64 {
        self.subjects.weighted_size()
    }

    async fn load_cohort(&self) -> Result<Cohort> {
        let mut db = self.store.connection().await?;
        let ids = store::cohort::members(&mut db, &[], COHORT_SIZE).await?;
        let subjects = store::subjects::by_ids(&mut db, &ids).await?;
        drop(db);
        let mut loaded = self.of_subjects(&subjects.iter().collect_vec()).await?;
        let mut members = Vec::new();
        for subject in &subjects {
            match loaded.remove(&subject.id) {
                Some(Ok(member)) => members.push((subject.id, member.model.clone())),
                // A member whom a passing fault left out would stay out until the next epoch.
                Some(Err(error)) if error.retry_after().is_some() => return Err(error),
                _ => {}
            }
        }
        Ok(Cohort::new(members, self.population()))
    }

    async fn load_models(&self, subjects: &[&SubjectRow], loaded: &mut Loaded) -> Result<()> {
        let (ids, versions): (Vec<_>, Vec<_>) =
            subjects.iter().map(|subject| (subject.id, subject.version)).unzip();
        let by_subject = |values: Vec<Sealed>| {
            values.into_iter().map(|value| (value.subject, value)).collect::<HashMap<_, _>>()
        };
        let mut db = self.store.connection().await?;
        let models = by_subject(store::models::models(&mut db, &ids, &versions).await?);
        let sketches = by_subject(store::sketches::enrolled(&mut db, &ids).await?);
        drop(db);
        for subject in subjects {
            loaded.insert(
                subject.id,
                self.open(subject, models.get(&subject.id), sketches.get(&subject.id)).await,
            );
        }
        Ok(())
    }

    /// A model that is missing, or was made by another engine or population model, is rebuilt first.
    async fn open(
        &self,
        subject: &SubjectRow,
        model: Option<&Sealed>,
        enrolled: Option<&Sealed>,
    ) -> Result<Arc<LoadedModel>> {
        let stored: Derived<Model> = match model {
            Some(sealed) => sealed.open(&self.master, Place::Model { version: subject.version })?,
            None => Derived(None),
        };
        let model_bytes = model.map_or(USUAL_MODEL_BYTES, |sealed| sealed.bytes.len());
        let model = match stored.0.filter(|model| model.is_made_for(self.population())) {
            Some(model) => Arc::new(model),
            None => self.trainer.rebuild(subject, SERVER).await?,
        };
        let enrolled = enrolled.map(|sealed| sealed.open(&self.master, Place::EnrolledSketch)).transpose()?;
        Ok(self.keep(LoadedModel {
            model,
            subject: subject.id,
            stamp: subject.model_stamp,
            model_bytes,
            enrolled: Arc::new(enrolled.unwrap_or_default()),
            pages: Vec::new(),
            last_page: 0,
        }))
    }

    async fn load_new_pages(&self, subjects: &[&SubjectRow], loaded: &mut Loaded) -> Result<()> {
        let mut behind = Vec::new();
        for subject in subjects {
            if let Some(Ok(model)) = loaded.get(&subject.id)
                && model.last_page < subject.last_page
            {
                behind.push((*subject, model.clone()));
            }
        }
        if behind.is_empty() {
            return Ok(());
        }
        let read_so_far = behind.iter().map(|(subject, model)| (subject.id, model.last_page)).collect_vec();
        let pages = store::sketches::after(&mut *self.store.connection().await?, &read_so_far).await?;
        let mut pages = pages.into_iter().into_group_map_by(|page| page.sketch.subject);
        for (subject, model) in behind {
            loaded.insert(
                subject.id,
                self.with_pages(subject, &model, &pages.remove(&subject.id).unwrap_or_default()),
            );
        }
        Ok(())
    }

    fn with_pages(
        &self,
        subject: &SubjectRow,
        old: &LoadedModel,
        pages: &[PageRow],
    ) -> Result<Arc<LoadedModel>> {
        let mut new = old.clone();
        for page in pages {
            new.pages.push((page.page, Arc::new(page.sketch.open(&self.master, Place::SketchPage)?)));
        }
        new.pages.retain(|(number, _)| *number >= subject.first_page);
        new.last_page = pages.last().map_or(0, |page| page.page).max(subject.last_page);
        Ok(self.keep(new))
    }

    fn keep(&self, loaded: LoadedModel) -> Arc<LoadedModel> {
        let loaded = Arc::new(loaded);
        self.subjects.insert(loaded.subject, loaded.clone());
        loaded
    }

    fn cached_cohort(&self) -> MutexGuard<'_, Option<(i64, Arc<Cohort>)>> {
        self.cohort.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
