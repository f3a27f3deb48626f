//! Changes a subject's present model, in one transaction.

use stridegate_engine::{
    matching::{COHORT_SIZE, Model},
    trust::Sketch,
};

use crate::{
    error::{Error, Result},
    store::{self, Lock, Store, Tx, engine::Engine, format::Place, subjects::SubjectRow},
    vault::MasterKey,
};

/// Eighteen hours of one position.
const ENROLLED_SKETCH_BYTES: usize = 1 << 20;

/// Holds the locks for a change of model until it is committed.
pub struct ModelChange<'a> {
    pub tx: Tx,
    subject: &'a SubjectRow,
}

impl<'a> ModelChange<'a> {
    /// Fails if the subject's version or key has changed since they were read, one of `donors` has been
    /// erased, or `engine` is no longer in force.
    pub async fn begin(
        store: &Store,
        subject: &'a SubjectRow,
        donors: &[i64],
        engine: Engine,
    ) -> Result<Self> {
        let mut tx = store.begin().await?;
        store::lock(&mut tx, Lock::Cohort).await?;
        store::settings::epochs(&mut tx).await?.engine.check(engine).map_err(Error::CannotServe)?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        let present = store::subjects::lock(&mut tx, subject.id).await?;
        let is_unchanged = present
            .is_some_and(|now| now.version == subject.version && now.wrapped_key == subject.wrapped_key);
        let donors_remain =
            donors.is_empty() || store::subjects::by_ids(&mut tx, donors).await?.len() == donors.len();
        if is_unchanged && donors_remain { Ok(Self { tx, subject }) } else { Err(Error::Conflict) }
    }

    /// Keeps enrolled movement known as a replay although it leaves the present model.
    pub async fn keep_sketches(&mut self, master: &MasterKey, leaving: Vec<Sketch>) -> Result<()> {
        if leaving.is_empty() {
            return Ok(());
        }
        let mut kept = match store::sketches::enrolled(&mut self.tx, &[self.subject.id]).await?.pop() {
            Some(sealed) => sealed.open(master, Place::EnrolledSketch)?,
            None => Sketch::default(),
        };
        for sketch in leaving {
            kept.append(sketch, ENROLLED_SKETCH_BYTES);
        }
        let sealed = self.subject.key(master)?.seal(Place::EnrolledSketch, &kept)?;
        Ok(store::sketches::save_enrolled(&mut self.tx, self.subject.id, &sealed).await?)
    }

    /// Makes `version`, which was enrolled at `body_parts`, the present one.
    pub async fn commit(mut self, version: i32, body_parts: &[String]) -> Result<()> {
        store::subjects::set_version(&mut self.tx, self.subject.id, version).await?;
        if store::cohort::join(&mut self.tx, self.subject.id, body_parts, COHORT_SIZE).await? {
            store::settings::cohort_changed(&mut self.tx).await?;
        }
        Ok(self.tx.commit().await?)
    }
}

pub fn body_parts(model: &Model) -> Vec<String> {
    model.parts().map(|part| part.name().to_owned()).collect()
}
