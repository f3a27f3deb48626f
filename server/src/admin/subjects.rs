//! What an operator does to a subject.

use std::sync::Arc;

use itertools::Itertools;
use stridegate_engine::{
    matching::Model,
    trust::{Answer, Reason},
};

use super::keys;
use crate::{
    audit::{self, Entry},
    auth::{Access, Grant, may},
    clock::Clock,
    error::{Error, Result},
    models::{Models, Trainer},
    scope::InScope,
    store::{self, Db, Lock, Store, changes::Change, subjects::SubjectRow},
    text,
    vault::MasterKey,
};

const MOST_ALIASES: usize = 16;

type Operator = Grant<may::Operate>;

pub struct Subjects {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub access: Arc<Access>,
    pub models: Arc<Models>,
    pub trainer: Arc<Trainer>,
    pub clock: Clock,
}

impl Subjects {
    pub async fn set_suspended(&self, by: &Operator, name: &str, suspended: bool) -> Result<()> {
        let (action, reason) =
            if suspended { ("suspend", Reason::Suspended) } else { ("resume", Reason::NoEvidence) };
        let mut tx = self.store.begin().await?;
        let subject = by.find_subject(&mut tx, name).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        if suspended {
            store::devices::forget_presence(&mut tx, subject.id).await?;
        }
        store::subjects::set_suspended(&mut tx, subject.id, suspended).await?;
        audit::record(&mut tx, self.entry(by, action, &subject)).await?;
        if subject.suspended != suspended {
            self.announce(&mut tx, &subject, reason, Vec::new()).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Returns all that the subject has now.
    pub async fn change_aliases(
        &self,
        by: &Operator,
        name: &str,
        add: &[String],
        remove: &[String],
    ) -> Result<Vec<String>> {
        check_alias_count(add.len().max(remove.len()))?;
        for alias in add.iter().chain(remove) {
            text::name("an alias", alias, text::LONGEST_NAME)?;
        }
        let mut tx = self.store.begin().await?;
        let subject = by.find_subject(&mut tx, name).await?;
        store::subjects::lock(&mut tx, subject.id).await?;
        store::subjects::remove_aliases(&mut tx, subject.id, remove).await?;
        for alias in add {
            let is_added = store::subjects::add_name(&mut tx, subject.id, alias, true).await?;
            if !is_added && by.find_subject(&mut tx, alias).await?.id != subject.id {
                return Err(Error::Exists(format!("{alias:?} names another subject; remove it there first")));
            }
        }
        let aliases = store::subjects::aliases(&mut tx, subject.id).await?;
        check_alias_count(aliases.len())?;
        let detail = format!("added {}, removed {}", add.len(), remove.len());
        audit::record(&mut tx, self.entry(by, "alias", &subject).with(detail)).await?;
        tx.commit().await?;
        Ok(aliases)
    }

    pub async fn unlock(&self, by: &Operator, name: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let subject = by.find_subject(&mut tx, name).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        let mut devices = store::devices::of_subject(&mut tx, subject.id).await?;
        for device in &mut devices {
            device.status.lockout = device.status.lockout.cleared();
            device.status.rejected_at = None;
        }
        let rows = devices.iter().map(|row| (subject.id, &subject.wrapped_key[..], row)).collect_vec();
        store::devices::write(&mut tx, &rows).await?;
        audit::record(&mut tx, self.entry(by, "unlock", &subject)).await?;
        Ok(tx.commit().await?)
    }

    /// Goes back to `version`, or else to the one before the present, and returns which that is.
    pub async fn roll_back(&self, by: &Operator, name: &str, version: Option<u32>) -> Result<i32> {
        let subject = self.find(by, name).await?;
        let leaving = self.models.sketch(&subject).await?;
        let mut change = self.trainer.begin_change(&subject, &[]).await?;
        let versions = store::models::versions(&mut change.tx, subject.id).await?;
        let found = match version {
            Some(version) => versions.iter().find(|row| row.version as u32 == version),
            None => versions.iter().find(|row| row.version < subject.version),
        };
        let row =
            found.ok_or_else(|| Error::NotFound("no such version of the subject's model is kept".into()))?;
        change.keep_sketches(&self.master, Vec::from_iter(leaving)).await?;
        let detail = format!("version {} to {}", subject.version, row.version);
        audit::record(&mut change.tx, self.entry(by, "rollback", &subject).with(detail)).await?;
        change.commit(row.version, &row.parts).await?;
        Ok(row.version)
    }

    /// Returns the model and its version.
    pub async fn retrain(&self, by: &Operator, name: &str) -> Result<(Arc<Model>, i32)> {
        let subject = self.find(by, name).await?;
        Ok((self.trainer.rebuild(&subject, &by.name).await?, subject.version))
    }

    pub async fn replace_key(&self, by: &Operator, name: &str) -> Result<()> {
        keys::replace(&self.store, &self.master, self.find(by, name).await?.id, &by.name, &self.clock).await
    }

    pub async fn erase(&self, by: &Operator, name: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let subject = by.find_subject(&mut tx, name).await?;
        store::lock(&mut tx, Lock::Cohort).await?;
        // Whoever gets one of these names next must not inherit its gateways and verifiers.
        let mut names = store::subjects::aliases(&mut tx, subject.id).await?;
        names.push(subject.name.clone());
        let also_told = store::tokens::remove_from_scopes(&mut tx, &names).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        store::cohort::leave(&mut tx, subject.id).await?;
        store::subjects::delete(&mut tx, subject.id).await?;
        store::models::forget_donor(&mut tx, subject.id).await?;
        store::settings::subject_erased(&mut tx).await?;
        store::changes::forget(&mut tx, &subject.name).await?;
        audit::record(&mut tx, self.entry(by, "erase", &subject)).await?;
        self.announce(&mut tx, &subject, Reason::NoEvidence, also_told).await?;
        self.access.commit_change(tx).await?;
        self.models.note_erasures(self.access.epochs().erasure);
        // The log lets an erasure be applied again after a backup is restored.
        tracing::info!(subject = ?subject.name, "erased");
        Ok(())
    }

    async fn find(&self, by: &Operator, name: &str) -> Result<InScope<SubjectRow>> {
        by.find_subject(&mut *self.store.connection().await?, name).await
    }

    fn entry(&self, by: &Operator, action: &str, subject: &SubjectRow) -> Entry {
        Entry::on_subject(self.clock.now(), &by.name, action, subject)
    }

    /// Tells watchers of a change to the subject as a whole.
    async fn announce(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        reason: Reason,
        also_told: Vec<String>,
    ) -> Result<()> {
        let change = Change::new(self.clock.now(), &subject.name, String::new(), &Answer::bare(reason));
        Ok(store::changes::append(db, &[Change { also_told, ..change }]).await?)
    }
}

fn check_alias_count(count: usize) -> Result<()> {
    if count <= MOST_ALIASES {
        Ok(())
    } else {
        Err(Error::TooLarge(format!("a subject has at most {MOST_ALIASES} aliases")))
    }
}
