//! A subject's present model and what is remembered of their movement, as the cache holds them.

use std::sync::Arc;

use stridegate_engine::{
    matching::{Cohort, Matcher, Model},
    population::Population,
    trust::Sketch,
};

use crate::error::{Error, Result};

#[derive(Clone)]
pub struct LoadedModel {
    pub model: Arc<Model>,
    pub(super) subject: i64,
    /// The subject's `model_stamp` when it was loaded.
    pub(super) stamp: i64,
    pub(super) model_bytes: usize,
    /// What was enrolled but is not in the model.
    pub(super) enrolled: Arc<Sketch>,
    /// With their numbers.
    pub(super) pages: Vec<(i64, Arc<Sketch>)>,
    pub(super) last_page: i64,
}

impl LoadedModel {
    pub fn sketches(&self) -> impl Iterator<Item = &Sketch> {
        self.pages.iter().map(|(_, page)| &**page).chain([&*self.enrolled])
    }

    /// Of all that was ever enrolled.
    pub fn enrolled_sketches(&self) -> impl Iterator<Item = &Sketch> {
        [self.model.sketch(), &*self.enrolled].into_iter()
    }

    pub fn matcher(&self, cohort: &Arc<Cohort>, population: &Arc<Population>) -> Result<Matcher> {
        let matcher = Matcher::new(self.subject, self.model.clone(), cohort.clone(), population.clone());
        matcher.ok_or_else(|| Error::internal("a model was made for another population model"))
    }

    pub(super) fn bytes(&self) -> usize {
        self.model_bytes + self.sketches().map(Sketch::bytes).sum::<usize>()
    }
}
