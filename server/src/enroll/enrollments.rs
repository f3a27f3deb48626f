//! An operator opens, fills, finishes and abandons enrollments.

use std::sync::Arc;

use stridegate_engine::{
    matching::{MOST_SAMPLES, Method},
    population::Population,
    signal::Recording,
};

use super::{
    finisher::{Finished, Finisher},
    pieces,
    progress::Progress,
};
use crate::{
    audit::{self, Entry},
    auth::{Grant, existing_token, may, quotas::SampleRoom},
    clock::Clock,
    error::{Error, Result},
    role::Role,
    scope::InScope,
    store::{self, Db, Store, enrollments::EnrollmentRow, subjects::SubjectRow},
    text,
    vault::MasterKey,
    workers::Processors,
};

type Operator = Grant<may::Operate>;

pub struct Enrollments {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub finisher: Arc<Finisher>,
    pub population: Arc<Population>,
    pub room: SampleRoom,
    pub processors: Processors,
    pub clock: Clock,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    First,
    Add,
    Replace,
}

/// Any text but the subject may be empty.
pub struct NewEnrollment {
    pub subject: String,
    pub mode: Mode,
    pub gateway: String,
    pub method: String,
    pub consent: String,
}

/// An enrollment is named by its subject and its id. An empty id names whichever is open.
impl Enrollments {
    /// Returns its id.
    pub async fn open(&self, by: &Operator, new: NewEnrollment) -> Result<String> {
        let (name, now) = (text::subject(&new.subject)?, self.clock.now());
        text::note("consent", &new.consent, text::LONGEST_NOTE)?;
        if !new.method.is_empty() {
            new.method.parse::<Method>()?;
        }
        let mut tx = self.store.begin().await?;
        if !new.gateway.is_empty() {
            check_gateway(&mut tx, &new.gateway, name).await?;
        }
        let existing = by.scope.check_if_found(store::subjects::find(&mut tx, name).await?)?;
        let is_enrolled = existing.as_ref().is_some_and(|subject| subject.version > 0);
        let subject = match (existing, new.mode) {
            (_, Mode::First) if is_enrolled => return Err(Error::AlreadyEnrolled(name.to_owned())),
            (_, Mode::Add) if !is_enrolled => return Err(Error::UnknownSubject(name.to_owned())),
            (Some(subject), _) => SubjectRow::clone(&subject),
            (None, _) => self.new_subject(&mut tx, name).await?,
        };
        if let Some(open) = store::enrollments::find(&mut tx, subject.id).await? {
            // An upload that broke off can be run again. Movement that a gateway sent cannot.
            if !open.gateway.is_empty() || open.opened_by != by.name {
                return Err(already_open(&open));
            }
            store::enrollments::delete(&mut tx, &open).await?;
        }
        let row = EnrollmentRow {
            adds: new.mode == Mode::Add,
            consent: new.consent,
            method: new.method,
            gateway: new.gateway,
            ..EnrollmentRow::new(subject.id, &by.name, now)
        };
        store::enrollments::insert(&mut tx, &row).await?;
        let entry = Entry::on_subject(now, &by.name, "enrollment.open", &subject)
            .with(format!("gateway {:?}", row.gateway));
        audit::record(&mut tx, entry).await?;
        tx.commit().await?;
        Ok(row.id)
    }

    pub async fn add_recording(
        &self,
        by: &Operator,
        subject: &str,
        id: &str,
        recording: Recording,
    ) -> Result<()> {
        let _room = self.room.take(&by.allowance, recording.sample_count())?;
        let mut tx = self.store.begin().await?;
        let (subject, open) = find_open(&mut tx, by, subject, id).await?;
        let key =
            store::subjects::pin(&mut tx, subject.id).await?.ok_or(Error::Conflict)?.key(&self.master)?;
        let piece = pieces::of_upload(&open, &recording, &key)?;
        if !store::enrollments::add_piece(&mut tx, &piece, MOST_SAMPLES as i64).await? {
            return Err(pieces::full());
        }
        let entry = Entry::on_subject(self.clock.now(), &by.name, "enrollment.record", &subject);
        audit::record(&mut tx, entry.with(format!("{} samples", piece.samples))).await?;
        Ok(tx.commit().await?)
    }

    pub async fn progress(&self, by: &Operator, subject: &str, id: &str) -> Result<Progress> {
        let mut db = self.store.connection().await?;
        let (_, open) = find_open(&mut db, by, subject, id).await?;
        let takes = pieces::takes(&mut db, &self.master, &open).await?;
        drop(db);
        let (population, now) = (self.population.clone(), self.clock.now());
        self.processors.run(move || Progress::new(open, &takes.all, &population, now)).await
    }

    pub async fn finish(
        &self,
        by: &Operator,
        subject: &str,
        id: &str,
        override_reason: &str,
    ) -> Result<Finished> {
        text::note("override_reason", override_reason, text::LONGEST_NOTE)?;
        let (subject, open) = find_open(&mut *self.store.connection().await?, by, subject, id).await?;
        self.finisher.finish(&by.name, &subject, &open, override_reason).await
    }

    pub async fn abandon(&self, by: &Operator, subject: &str, id: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let (subject, open) = find_open(&mut tx, by, subject, id).await?;
        store::subjects::pin(&mut tx, subject.id).await?;
        if !store::enrollments::delete(&mut tx, &open).await? {
            return Err(Error::Conflict);
        }
        if subject.version == 0 {
            store::subjects::delete(&mut tx, subject.id).await?;
        }
        audit::record(&mut tx, Entry::on_subject(self.clock.now(), &by.name, "enrollment.abandon", &subject))
            .await?;
        Ok(tx.commit().await?)
    }

    async fn new_subject(&self, db: &mut Db, name: &str) -> Result<SubjectRow> {
        // After a rotation, a server that still has the old master key must not wrap with it.
        self.master.check(&store::settings::pin_key(db).await?)?;
        let id = store::subjects::next_id(db).await?;
        let row = store::subjects::insert(db, id, name, &self.master.new_subject_key(id)?, self.clock.now())
            .await?;
        if store::subjects::add_name(db, id, name, false).await? { Ok(row) } else { Err(Error::Conflict) }
    }
}

pub(super) fn already_open(open: &EnrollmentRow) -> Error {
    Error::Exists(format!(
        "an enrollment that {} opened is still open; finish or abandon that enrollment first",
        open.opened_by
    ))
}

async fn check_gateway(db: &mut Db, gateway: &str, subject: &str) -> Result<()> {
    let token = existing_token(db, gateway).await?;
    let is_in_scope = token.all_subjects || token.subjects.iter().any(|name| name == subject);
    if matches!(token.role, Role::Gateway | Role::Admin) && is_in_scope {
        Ok(())
    } else {
        Err(Error::Invalid(format!("{gateway:?} is not a gateway that has this subject in its scope")))
    }
}

async fn find_open(
    db: &mut Db,
    by: &Operator,
    name: &str,
    id: &str,
) -> Result<(InScope<SubjectRow>, EnrollmentRow)> {
    let subject = by.find_subject(db, name).await?;
    match store::enrollments::find(db, subject.id).await? {
        Some(open) if id.is_empty() || open.id == id => Ok((subject, open)),
        _ => Err(Error::NotFound(format!("that enrollment of {name:?} is not open"))),
    }
}
