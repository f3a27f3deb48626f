//! Caches subjects' models and sketches, and the cohort.
//!
//! Nothing here is trusted on its own: every use comes with the subject's row, read just before,
//! whose counters show whether the cached copy still holds.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use itertools::Itertools;
use stridegate_engine::{
    matching::{COHORT_SIZE, Cohort, Matcher, Model},
    trust::Sketch,
};

use super::App;
use crate::{
    error::{Error, Result},
    store::{self, subjects::SubjectRow},
    vault::Place,
};

/// Also bounds how long a sketch outlives its expiry in the store.
const CACHED_FOR: Duration = Duration::from_secs(3600);

pub(super) struct Cache {
    subjects: moka::sync::Cache<i64, Arc<Known>>,
    /// With the epoch at which it was loaded.
    cohort: Mutex<Option<(i64, Arc<Cohort>)>>,
    loading_cohort: tokio::sync::Mutex<()>,
}

/// A subject's present model and their pages of sketches.
#[derive(Clone)]
pub(super) struct Known {
    pub model: Arc<Model>,
    stamp: i64,
    model_bytes: usize,
    last_page: i64,
    /// With their numbers.
    pages: Vec<(i64, Arc<Sketch>)>,
    /// What was enrolled but is not in the model.
    enrolled: Arc<Sketch>,
}

impl Cache {
    pub fn new(megabytes: u64) -> Self {
        let weight = |_: &i64, known: &Arc<Known>| {
            (known.model_bytes + known.sketches().map(Sketch::bytes).sum::<usize>()) as u32
        };
        let subjects = moka::sync::Cache::builder()
            .max_capacity(megabytes << 20)
            .weigher(weight)
            .time_to_live(CACHED_FOR);
        Self {
            subjects: subjects.build(),
            cohort: Mutex::default(),
            loading_cohort: tokio::sync::Mutex::default(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.subjects.weighted_size()
    }

    pub fn clear(&self) {
        self.subjects.iter().for_each(|(id, _)| self.subjects.invalidate(&*id));
        self.tidy();
        *self.cohort() = None;
    }

    /// Frees what has been evicted.
    pub fn tidy(&self) {
        self.subjects.run_pending_tasks();
    }

    fn cohort(&self) -> std::sync::MutexGuard<'_, Option<(i64, Arc<Cohort>)>> {
        self.cohort.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Known {
    pub fn sketches(&self) -> impl Iterator<Item = &Sketch> {
        self.pages.iter().map(|(_, page)| &**page).chain([&*self.enrolled])
    }
}

impl App {
    /// What is known of each of `subjects` who is enrolled, by id. One subject's fault is theirs alone.
    pub(super) async fn known(
        self: &Arc<Self>,
        subjects: &[&SubjectRow],
    ) -> Result<HashMap<i64, Result<Arc<Known>>>> {
        let enrolled: Vec<_> =
            subjects.iter().copied().filter(|row| row.version > 0).unique_by(|row| row.id).collect();
        let mut known = HashMap::new();
        let mut missing = Vec::new();
        for row in &enrolled {
            match self.models.subjects.get(&row.id).filter(|cached| cached.stamp == row.model_stamp) {
                Some(cached) => drop(known.insert(row.id, Ok(cached))),
                None => missing.push(*row),
            }
        }
        for (result, count) in [("hit", known.len()), ("miss", missing.len())] {
            self.metrics.cache_lookups.get_or_create(&[("result", result)]).inc_by(count as u64);
        }
        if !missing.is_empty() {
            known.extend(self.load_models(&missing).await?);
        }

        let read_up_to = |row: &SubjectRow| Some(known.get(&row.id)?.as_ref().ok()?.last_page);
        let behind: Vec<_> = enrolled
            .iter()
            .filter_map(|row| Some((*row, read_up_to(row).filter(|page| *page < row.last_page)?)))
            .collect();
        if !behind.is_empty() {
            let wanted: Vec<_> = behind.iter().map(|(row, page)| (row.id, *page)).collect();
            let pages = store::sketches::after(&mut *self.store.connection().await?, &wanted).await?;
            let mut pages = pages.into_iter().into_group_map_by(|page| page.subject);
            for (row, _) in behind {
                let pages = pages.remove(&row.id).unwrap_or_default();
                known.entry(row.id).and_modify(|entry| {
                    *entry = entry.clone().and_then(|old| self.with_pages(row, &old, &pages))
                });
            }
        }
        Ok(known)
    }

    pub(super) async fn known_of(self: &Arc<Self>, subject: &SubjectRow) -> Result<Arc<Known>> {
        let known = self.known(&[subject]).await?.remove(&subject.id);
        known.unwrap_or_else(|| Err(Error::UnknownSubject(subject.name.clone())))
    }

    /// The cohort as it was at `epoch` or later.
    pub(super) async fn cohort(self: &Arc<Self>, epoch: i64) -> Result<Arc<Cohort>> {
        let cached = || self.models.cohort().clone().filter(|(loaded, _)| *loaded >= epoch);
        if let Some((_, cohort)) = cached() {
            return Ok(cohort);
        }
        let _turn = self.models.loading_cohort.lock().await;
        if let Some((_, cohort)) = cached() {
            return Ok(cohort);
        }
        let mut db = self.store.connection().await?;
        let ids = store::models::cohort(&mut db, &[], COHORT_SIZE).await?;
        let rows = store::subjects::by_ids(&mut db, &ids).await?;
        drop(db);
        let known = self.known(&rows.iter().collect_vec()).await?;
        // A member whom a passing fault left out would stay out until the next epoch.
        if let Some(error) = known
            .values()
            .filter_map(|known| known.as_ref().err())
            .find(|error| error.retry_after().is_some())
        {
            return Err(error.clone());
        }
        let member = |row: &SubjectRow| Some((row.id, known.get(&row.id)?.as_ref().ok()?.model.clone()));
        let cohort = Arc::new(Cohort::new(rows.iter().filter_map(member), &self.population));
        *self.models.cohort() = Some((epoch, cohort.clone()));
        Ok(cohort)
    }

    pub(super) fn matcher(
        &self,
        subject: &SubjectRow,
        known: &Known,
        cohort: &Arc<Cohort>,
    ) -> Result<Matcher> {
        let matcher = Matcher::new(subject.id, known.model.clone(), cohort.clone(), self.population.clone());
        matcher.ok_or_else(|| Error::internal("a model was made for another population model"))
    }

    /// A model that is missing, or was made by another engine or population model, is rebuilt first.
    async fn load_models(
        self: &Arc<Self>,
        subjects: &[&SubjectRow],
    ) -> Result<Vec<(i64, Result<Arc<Known>>)>> {
        let (ids, versions): (Vec<_>, Vec<_>) = subjects.iter().map(|row| (row.id, row.version)).unzip();
        let sealed = store::models::models(&mut *self.store.connection().await?, &ids, &versions).await?;
        let sealed: HashMap<_, _> = sealed.into_iter().collect();
        let enrolled = store::sketches::enrolled(&mut *self.store.connection().await?, &ids).await?;
        let enrolled: HashMap<_, _> = enrolled.into_iter().collect();
        let mut loaded = Vec::new();
        for row in subjects {
            let open = |sealed: &Vec<u8>| {
                self.master.key_of(row)?.open::<Model>(Place::Model { version: row.version }, sealed)
            };
            let model = match sealed.get(&row.id).map(open).transpose() {
                Ok(Some(model)) if model.is_made_for(&self.population) => Ok(model),
                Ok(_) => self.rebuild(row, super::SERVER).await,
                Err(error) => Err(error),
            };
            let model_bytes = sealed.get(&row.id).map_or(1 << 15, Vec::len);
            let known = |model| {
                let open = |sealed: &Vec<u8>| self.master.key_of(row)?.open(Place::EnrolledSketch, sealed);
                let enrolled = enrolled.get(&row.id).map(open).transpose()?.unwrap_or_default();
                let known = Known {
                    model: Arc::new(model),
                    stamp: row.model_stamp,
                    model_bytes,
                    last_page: 0,
                    pages: Vec::new(),
                    enrolled,
                };
                Ok(self.remember(row.id, known))
            };
            loaded.push((row.id, model.and_then(known)));
        }
        Ok(loaded)
    }

    fn with_pages(
        &self,
        subject: &SubjectRow,
        old: &Known,
        pages: &[store::sketches::PageRow],
    ) -> Result<Arc<Known>> {
        let (key, mut known) = (self.master.key_of(subject)?, old.clone());
        for page in pages {
            known.pages.push((page.page, key.open(Place::SketchPage, &page.sketch)?));
        }
        known.pages.retain(|(number, _)| *number >= subject.first_page);
        known.last_page = pages.last().map_or(0, |page| page.page).max(subject.last_page);
        Ok(self.remember(subject.id, known))
    }

    fn remember(&self, subject: i64, known: Known) -> Arc<Known> {
        let known = Arc::new(known);
        self.models.subjects.insert(subject, known.clone());
        known
    }
}
