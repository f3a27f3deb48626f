//! Gathers all that is held about one person.

use itertools::Itertools;
use serde_json::{Value, json};
use stridegate_engine::{
    matching::Model,
    signal::{RATE, Run, Take},
    trust::Sketch,
};
use stridegate_proto as api;

use super::{App, Grant, device, may, subject};
use crate::{
    error::{Error, Result},
    store::{
        self, Db,
        audit::{AuditRow, Search},
        changes::ChangeRow,
        subjects::SubjectRow,
    },
    vault::{Key, Place},
};

const PAGE: i64 = 5000;

#[derive(serde::Serialize)]
struct Document {
    #[serde(flatten)]
    about: Value,
    changes: Vec<ChangeRow>,
    audit: Vec<AuditRow>,
}

impl App {
    /// One JSON document. Times are microseconds since 1970.
    pub async fn export_subject(
        &self,
        by: &Grant<may::Operate>,
        request: api::ExportSubjectRequest,
    ) -> Result<Vec<u8>> {
        self.flush_verify_log().await?;
        let mut tx = self.store.begin().await?;
        let subject = subject(&mut tx, &request.subject).await?;
        let key = self.master.key_of(&subject)?;
        self.audit(&mut tx, &by.name, "export", &subject, String::new()).await?;

        let mut enrollment = Value::Null;
        if let Some(open) = store::enrollments::find(&mut tx, subject.id).await? {
            enrollment =
                json!({ "recordings": self.takes(&mut tx, &subject, &open).await?.all, "about": open });
        }
        let pages = store::sketches::after(&mut tx, &[(subject.id, 0)]).await?;
        let sketches: Vec<Sketch> =
            pages.iter().map(|page| key.open(Place::SketchPage, &page.sketch)).try_collect()?;
        let enrolled = store::sketches::enrolled(&mut tx, &[subject.id]).await?.pop();
        let enrolled: Option<Sketch> =
            enrolled.map(|(_, sealed)| key.open(Place::EnrolledSketch, &sealed)).transpose()?;
        let search = Search { target: &subject.name, subject: Some(subject.id), ..Search::default() };
        let about = json!({
            "subject": subject.name,
            "aliases": store::subjects::aliases(&mut tx, subject.id).await?,
            "created_at": subject.created_at,
            "suspended": subject.suspended,
            "model_version": subject.version,
            "models": self.exported_models(&mut tx, &subject, &key).await?,
            "open_enrollment": enrollment,
            "devices": exported_devices(&mut tx, &subject, &key).await?,
            "sketches": sketches,
            "enrolled_sketch": enrolled,
        });
        tx.commit().await?;

        // The logs can be long, so other calls get the connection between their pages.
        let (mut changes, mut audit): (Vec<ChangeRow>, Vec<AuditRow>) = Default::default();
        loop {
            let mut db = self.store.connection().await?;
            let (after, before) =
                (changes.last().map_or(0, |row| row.id), audit.last().map_or(i64::MAX, |row| row.id));
            let known = changes.len() + audit.len();
            changes.extend(store::changes::after(&mut db, after, Some(&subject.name), PAGE).await?);
            audit.extend(store::audit::search(&mut db, &search, before, PAGE).await?);
            if changes.len() + audit.len() == known {
                break;
            }
        }
        // A token may share the name, and the last change of an earlier subject who had it is kept.
        audit.retain(|entry| entry.subject.is_some());
        changes.retain(|change| change.at >= subject.created_at);
        self.compute(move || serde_json::to_vec(&Document { about, changes, audit }))
            .await?
            .map_err(Error::internal)
    }

    async fn exported_models(&self, db: &mut Db, subject: &SubjectRow, key: &Key) -> Result<Vec<Value>> {
        let mut models = Vec::new();
        for about in store::models::versions(db, subject.id).await? {
            let version = about.version;
            let sealed = store::models::models(db, &[subject.id], &[version]).await?;
            let model: Option<Model> =
                sealed.first().map(|(_, sealed)| key.open(Place::Model { version }, sealed)).transpose()?;
            let takes: Vec<_> =
                self.signal(db, subject, version).await?.1.takes.iter().map(readable).collect();
            models.push(json!({ "about": about, "signal": takes, "model": model }));
        }
        Ok(models)
    }
}

async fn exported_devices(db: &mut Db, subject: &SubjectRow, key: &Key) -> Result<Vec<Value>> {
    let export = |row: store::devices::DeviceRow| {
        let device = device::open_device(&row, key)?;
        Ok(json!({
            "name": row.status.name.to_string(),
            "heard_at": device.heard_at,
            "failures": device.status.lockout.failures,
            "locked_until": device.status.lockout.own_until,
            "has_matched": device.status.lockout.has_matched,
            "summary": device.status.summary.unwrap_or_default(),
            "evidence": device.evidence,
            "sensors": device.sensors,
            "inline_answers": device.inline_answers.iter().map(|(_, answer)| answer).collect_vec(),
            "sketch": device.sketch,
            "unscored": device.streams,
        }))
    };
    store::devices::of_subject(db, subject.id).await?.into_iter().map(export).collect()
}

/// The signal in m/s², so that the person can use it elsewhere.
fn readable(take: &Take) -> Vec<Value> {
    let stretch = |position: String, run: &Run| {
        let hundredths = |value: f32| (f64::from(value) * 100.0).round() / 100.0;
        json!({
            "position": position,
            "start_seconds": run.ticks().start as f64 / RATE as f64,
            "rate_hz": RATE,
            "xyz": run.values(run.ticks()).map(|value| value.map(hundredths)).collect_vec(),
        })
    };
    take.positions()
        .flat_map(|(position, runs)| runs.iter().map(move |run| stretch(position.to_string(), run)))
        .collect()
}
