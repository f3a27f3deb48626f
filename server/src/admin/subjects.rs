//! What an operator does to a subject.

use std::sync::Arc;

use stridegate_engine::{
    device::{Lockout, SensorReport},
    trust::{Answer, Reason},
};
use stridegate_proto::{self as api, timestamp};

use super::{App, Grant, device, may, subject, text, training, verify};
use crate::{
    error::{Error, Result},
    store::{
        self, Db, Lock,
        changes::ChangeRow,
        devices::{DeviceRow, SubjectStatus},
        models::VersionRow,
        subjects::SubjectRow,
    },
};

const MOST_ALIASES: usize = 16;

type Operator = Grant<may::Operate>;

impl App {
    pub async fn list_subjects(
        &self,
        _: &Operator,
        request: api::ListSubjectsRequest,
    ) -> Result<api::ListSubjectsResponse> {
        let (page, after) =
            (text::Page::of(request.page_size), text::note("page_token", &request.page_token, 200)?);
        let mut rows =
            store::subjects::page(&mut *self.store.connection().await?, after, page.fetch()).await?;
        let next_page_token = page.close(&mut rows, |row| row.name.clone());
        Ok(api::ListSubjectsResponse { subjects: rows.iter().map(describe).collect(), next_page_token })
    }

    pub async fn get_subject(
        self: &Arc<Self>,
        by: &Operator,
        request: api::GetSubjectRequest,
    ) -> Result<api::GetSubjectResponse> {
        let mut db = self.store.connection().await?;
        let subject = subject(&mut db, &request.subject).await?;
        let aliases = store::subjects::aliases(&mut db, subject.id).await?;
        let versions = store::models::versions(&mut db, subject.id).await?;
        let enrolling = store::enrollments::find(&mut db, subject.id).await?.is_some();
        let devices = store::devices::of_subject(&mut db, subject.id).await?;
        self.audit(&mut db, &by.name, "show", &subject, String::new()).await?;
        drop(db);

        let model =
            if subject.version > 0 { Some(self.known_of(&subject).await?.model.clone()) } else { None };
        let (key, policy, now) =
            (self.master.key_of(&subject)?, self.rules().default_policy(), self.clock.now());
        let statuses: Vec<_> = devices.iter().map(|row| row.status.clone()).collect();
        let device = |row: &DeviceRow| {
            let device = device::open_device(row, &key)?;
            let sensor = |sensor: &SensorReport| api::Sensor {
                position: sensor.position.to_string(),
                rate_hz: verify::tenths(sensor.rate),
                clipped_share: verify::probability(sensor.clipped_share),
                last_sample: Some(timestamp(sensor.last_sample)),
            };
            let situation =
                device::situation(&subject, device::others_lockout(&row.status, &statuses), policy, now);
            let (name, answer) = (&row.status.name, device.status.answer(&situation));
            let locked_until = device.status.locked_until(&situation);
            Ok(api::Device {
                name: name.to_string(),
                last_heard: Some(timestamp(row.heard_at)),
                sensors: device.sensors.iter().map(sensor).collect(),
                answer: (!name.is_inline())
                    .then(|| verify::describe(&answer, &subject, name.to_string(), now)),
                failures: device.status.lockout.failures,
                locked: locked_until.is_some(),
                locked_until: locked_until.filter(|until| *until != Lockout::FOR_GOOD).map(timestamp),
            })
        };
        let version =
            |VersionRow { version, created_at, created_by, consent, method, .. }| api::ModelVersion {
                version: version as u32,
                create_time: Some(timestamp(created_at)),
                created_by,
                method,
                consent,
            };
        let worn = SubjectStatus { subject: subject.clone(), devices: statuses.clone() };
        let (answer, answering) = self.stored_answer(&worn, "", &policy)?;
        Ok(api::GetSubjectResponse {
            subject: Some(describe(&subject)),
            aliases,
            model: model.map(|model| training::describe(&model, subject.version)),
            versions: versions.into_iter().map(version).collect(),
            devices: devices.iter().filter(|row| !row.status.orphaned).map(device).collect::<Result<_>>()?,
            enrollment_open: enrolling,
            answer: Some(verify::describe(&answer, &subject, answering, now)),
        })
    }

    pub async fn set_suspended(
        &self,
        by: &Operator,
        request: api::SetSuspendedRequest,
    ) -> Result<api::SetSuspendedResponse> {
        let (action, reason) =
            if request.suspended { ("suspend", Reason::Suspended) } else { ("resume", Reason::NoEvidence) };
        let mut tx = self.store.begin().await?;
        let subject = subject(&mut tx, &request.subject).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        store::subjects::set_suspended(&mut tx, subject.id, request.suspended).await?;
        self.audit(&mut tx, &by.name, action, &subject, String::new()).await?;
        if subject.suspended != request.suspended {
            self.announce_subject(&mut tx, &subject, reason, Vec::new()).await?;
        }
        tx.commit().await?;
        Ok(api::SetSuspendedResponse {})
    }

    pub async fn update_aliases(
        &self,
        by: &Operator,
        request: api::UpdateAliasesRequest,
    ) -> Result<api::UpdateAliasesResponse> {
        let too_many = || Error::TooLarge(format!("a subject has at most {MOST_ALIASES} aliases"));
        if request.add.len().max(request.remove.len()) > MOST_ALIASES {
            return Err(too_many());
        }
        request
            .add
            .iter()
            .chain(&request.remove)
            .try_for_each(|alias| text::name("an alias", alias, 200).map(drop))?;
        let mut tx = self.store.begin().await?;
        let subject = subject(&mut tx, &request.subject).await?;
        store::subjects::lock(&mut tx, subject.id).await?;
        store::subjects::remove_aliases(&mut tx, subject.id, &request.remove).await?;
        for alias in &request.add {
            let added = store::subjects::add_name(&mut tx, subject.id, alias, true).await?;
            if !added && super::subject(&mut tx, alias).await?.id != subject.id {
                return Err(Error::Exists(format!("{alias:?} names another subject; remove it there first")));
            }
        }
        let aliases = store::subjects::aliases(&mut tx, subject.id).await?;
        if aliases.len() > MOST_ALIASES {
            return Err(too_many());
        }
        let detail = format!("added {}, removed {}", request.add.len(), request.remove.len());
        self.audit(&mut tx, &by.name, "alias", &subject, detail).await?;
        tx.commit().await?;
        Ok(api::UpdateAliasesResponse { aliases })
    }

    pub async fn unlock(&self, by: &Operator, request: api::UnlockRequest) -> Result<api::UnlockResponse> {
        let mut tx = self.store.begin().await?;
        let subject = subject(&mut tx, &request.subject).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        let mut devices = store::devices::of_subject(&mut tx, subject.id).await?;
        devices.iter_mut().for_each(|row| row.status.lockout = row.status.lockout.cleared());
        store::devices::write(&mut tx, &devices.iter().map(|row| (subject.id, row)).collect::<Vec<_>>())
            .await?;
        self.audit(&mut tx, &by.name, "unlock", &subject, String::new()).await?;
        tx.commit().await?;
        Ok(api::UnlockResponse {})
    }

    pub async fn roll_back(
        self: &Arc<Self>,
        by: &Operator,
        request: api::RollBackRequest,
    ) -> Result<api::RollBackResponse> {
        let subject = subject(&mut *self.store.connection().await?, &request.subject).await?;
        let leaving = self.present_sketch(&subject).await?;
        let mut tx = self.store.begin().await?;
        self.begin_model_change(&mut tx, &subject, &[]).await?;
        self.keep_enrolled_sketches(&mut tx, &subject, leaving.into_iter().collect()).await?;
        let wanted = |row: &VersionRow| match request.version {
            0 => row.version < subject.version,
            version => row.version as u32 == version,
        };
        let found = store::models::versions(&mut tx, subject.id).await?.into_iter().find(wanted);
        let row = found.ok_or_else(|| {
            Error::NotFound("no such version is kept; see `stridegate subject show`".into())
        })?;
        self.make_present(&mut tx, subject.id, row.version, &row.parts).await?;
        self.audit(
            &mut tx,
            &by.name,
            "rollback",
            &subject,
            format!("version {} to {}", subject.version, row.version),
        )
        .await?;
        tx.commit().await?;
        Ok(api::RollBackResponse { version: row.version as u32 })
    }

    pub async fn retrain(
        self: &Arc<Self>,
        by: &Operator,
        request: api::RetrainRequest,
    ) -> Result<api::RetrainResponse> {
        let subject = subject(&mut *self.store.connection().await?, &request.subject).await?;
        let model = self.rebuild(&subject, &by.name).await?;
        Ok(api::RetrainResponse { model: Some(training::describe(&model, subject.version)) })
    }

    pub async fn erase_subject(
        &self,
        by: &Operator,
        request: api::EraseSubjectRequest,
    ) -> Result<api::EraseSubjectResponse> {
        let mut tx = self.store.begin().await?;
        let subject = subject(&mut tx, &request.subject).await?;
        store::lock(&mut tx, Lock::Cohort).await?;
        // Whoever gets one of these names next must not inherit its gateways and verifiers.
        let mut names = store::subjects::aliases(&mut tx, subject.id).await?;
        names.push(subject.name.clone());
        let also_told = store::tokens::remove_from_scopes(&mut tx, &names).await?;
        store::devices::review(&mut tx, &[subject.id]).await?;
        store::models::leave_cohort(&mut tx, subject.id).await?;
        store::subjects::delete(&mut tx, subject.id).await?;
        store::models::forget_donor(&mut tx, subject.id).await?;
        store::settings::subject_erased(&mut tx).await?;
        store::changes::forget(&mut tx, &subject.name).await?;
        self.audit(&mut tx, &by.name, "erase", &subject, String::new()).await?;
        self.announce_subject(&mut tx, &subject, Reason::NoEvidence, also_told).await?;
        self.commit_access_change(tx).await?;
        // The log lets an erasure be applied again after a backup is restored.
        tracing::info!(subject = ?subject.name, "erased");
        Ok(api::EraseSubjectResponse {})
    }

    async fn announce_subject(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        reason: Reason,
        also_told: Vec<String>,
    ) -> Result<()> {
        let change = ChangeRow::new(self.clock.now(), &subject.name, String::new(), &Answer::bare(reason));
        Ok(store::changes::append(db, &[&ChangeRow { also_told, ..change }]).await?)
    }
}

fn describe(row: &SubjectRow) -> api::Subject {
    api::Subject {
        name: row.name.clone(),
        model_version: row.version as u32,
        suspended: row.suspended,
        create_time: Some(timestamp(row.created_at)),
    }
}
