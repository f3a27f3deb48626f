//! Shows an operator who is enrolled, and why one person is not getting in.

use std::sync::Arc;

use itertools::Itertools;
use stridegate_engine::{
    Micros,
    device::{Presence, SensorReport},
    matching::Model,
    trust::InStep,
};

use crate::{
    audit::{self, Entry},
    auth::{Access, Grant, may},
    clock::Clock,
    devices,
    error::{Error, Result},
    models::Models,
    paging::{Page, PageRequest},
    store::{
        self, Store, devices::DeviceName, enrollments::EnrollmentRow, models::VersionRow,
        subjects::SubjectRow,
    },
    vault::MasterKey,
    verify::stored::{self, Verdict},
};

pub struct Overviews {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub access: Arc<Access>,
    pub models: Arc<Models>,
    pub clock: Clock,
}

/// Its answers are under the default policy.
pub struct Overview {
    pub subject: SubjectRow,
    pub aliases: Vec<String>,
    pub model: Option<Arc<Model>>,
    pub versions: Vec<VersionRow>,
    pub enrollment: Option<EnrollmentRow>,
    pub devices: Vec<DeviceOverview>,
    pub verdict: Verdict,
}

pub struct DeviceOverview {
    pub name: DeviceName,
    pub heard_at: Micros,
    pub sensors: Vec<SensorReport>,
    pub in_step: Vec<InStep>,
    pub verdict: Verdict,
    pub failures: u32,
    pub presence: Presence,
    pub locked_until: Option<Micros>,
}

impl Overviews {
    pub async fn list(&self, _: &Grant<may::Operate>, page: PageRequest) -> Result<Page<SubjectRow>> {
        let rows =
            store::subjects::page(&mut *self.store.connection().await?, &page.token, page.rows_to_fetch())
                .await?;
        Ok(page.page(rows, |row| row.name.clone()))
    }

    pub async fn show(&self, by: &Grant<may::Operate>, name: &str) -> Result<Overview> {
        let mut tx = self.store.begin().await?;
        let id = by.find_subject(&mut tx, name).await?.id;
        let subject = store::subjects::pin(&mut tx, id).await?.ok_or(Error::Conflict)?;
        let aliases = store::subjects::aliases(&mut tx, id).await?;
        let versions = store::models::versions(&mut tx, id).await?;
        let enrollment = store::enrollments::find(&mut tx, id).await?;
        let rows = store::devices::of_subject(&mut tx, id).await?;
        audit::record(&mut tx, Entry::on_subject(self.clock.now(), &by.name, "show", &subject)).await?;
        tx.commit().await?;

        let model =
            if subject.version > 0 { Some(self.models.of(&subject).await?.model.clone()) } else { None };
        let (key, policy, now) =
            (subject.key(&self.master)?, self.access.rules().default_policy(), self.clock.now());
        let statuses = rows.iter().map(|row| row.status.clone()).collect_vec();
        let mut devices = Vec::new();
        for row in rows.iter().filter(|row| !row.status.orphaned) {
            let (name, device) = (row.status.name.clone(), devices::open_device(row, &key)?);
            let situation =
                devices::situation(&subject, devices::others_lockout(&row.status, &statuses), policy, now);
            devices.push(DeviceOverview {
                verdict: Verdict::new(device.status.answer(&situation), &subject, Some(name.clone()), now),
                failures: device.status.lockout.failures,
                locked_until: device.status.locked_until(&situation),
                in_step: device.status.summary.map(|summary| summary.in_step).unwrap_or_default(),
                presence: device.status.presence,
                heard_at: device.heard_at,
                sensors: device.sensors,
                name,
            });
        }
        let verdict = stored::judge(&subject, &statuses, &key, "", policy, now)?;
        Ok(Overview { subject, aliases, model, versions, enrollment, devices, verdict })
    }
}
