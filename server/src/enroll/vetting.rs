//! Looks over what an operator enrolls, once a model has been trained on it.

use std::sync::Arc;

use stridegate_engine::{matching::Matcher, signal::Signal};

use crate::{
    error::{Error, Result},
    models::{Models, Trained},
    store::{self, Store},
    workers::Processors,
};

pub(super) struct Vetting<'a> {
    pub store: &'a Store,
    pub models: &'a Models,
    pub processors: &'a Processors,
    pub subject: i64,
    pub trained: Arc<Trained>,
    /// The first of the signal's takes that is new.
    pub first_take: usize,
}

/// Why an enrollment needs an operator's override.
pub(super) struct Concern {
    pub why: String,
    /// Whose it seems to be. The operator is told; the subject's own records must not name them.
    pub whose: Option<String>,
}

impl Vetting<'_> {
    /// `whole` is the signal as it was given.
    pub async fn concern(&self, whole: Signal) -> Result<Option<Concern>> {
        let (trained, first_take, population) =
            (self.trained.clone(), self.first_take, self.models.population().clone());
        let look = move || {
            (
                trained.strides.flaw(&whole, first_take, &population),
                trained.strides.fingerprints_to_seek(first_take),
            )
        };
        let (flaw, fingerprints) = self.processors.run(look).await?;
        Ok(match self.copied_from(&fingerprints).await? {
            Some(other) => Some(Concern {
                why: "the movement is a copy of another subject's enrollment".into(),
                whose: Some(other),
            }),
            None => flaw.map(|flaw| Concern { why: flaw.to_string(), whose: None }),
        })
    }

    /// A member of the cohort for whom the subject may be taken.
    pub async fn lookalike(&self) -> Result<Option<String>> {
        let epoch = store::settings::cohort_epoch(&mut *self.store.connection().await?).await?;
        let (cohort, population) = (self.models.cohort(epoch).await?, self.models.population().clone());
        let (trained, subject) = (self.trained.clone(), self.subject);
        let find = move || {
            trained.strides.lookalike(&Matcher::new(subject, trained.model.clone(), cohort, population)?)
        };
        let Some(other) = self.processors.run(find).await? else { return Ok(None) };
        let found = store::subjects::by_ids(&mut *self.store.connection().await?, &[other]).await?;
        Ok(found.into_iter().next().map(|other| other.name))
    }

    /// Fingerprints meet by chance now and then, so the other's sketches have the last word.
    async fn copied_from(&self, fingerprints: &[i64]) -> Result<Option<String>> {
        let mut db = self.store.connection().await?;
        let ids = store::models::sharing(&mut db, self.subject, fingerprints).await?;
        if ids.is_empty() {
            return Ok(None);
        }
        let others = store::subjects::by_ids(&mut db, &ids).await?;
        drop(db);
        for other in others {
            let loaded = match self.models.of(&other).await {
                Ok(loaded) => loaded,
                Err(error) if error.retry_after().is_some() => return Err(error),
                Err(_) => continue,
            };
            let (trained, first_take) = (self.trained.clone(), self.first_take);
            let is_copy = move || {
                loaded.enrolled_sketches().any(|sketch| trained.strides.is_copy_of(sketch, first_take))
            };
            if self.processors.run(is_copy).await? {
                return Ok(Some(other.name));
            }
        }
        Ok(None)
    }
}

impl From<Concern> for Error {
    fn from(Concern { why, whose }: Concern) -> Self {
        Self::DoubtfulEnrollment(whose.map_or(why.clone(), |name| format!("{why}, that of {name:?}")))
    }
}
