//! Gathers all that is held about one person.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};
use stridegate_engine::{
    Micros,
    matching::Model,
    signal::{RATE, Run, Take},
    trust::{Sketch, UnansweredReject},
};

use crate::{
    audit::{self, DeferredAudit, Entry},
    auth::{Grant, may},
    clock::Clock,
    devices,
    enroll::pieces,
    error::{Error, Result},
    models::Trainer,
    store::{
        self, Db, Store,
        audit::{EntryRow, Search},
        changes::ChangeRow,
        format::{Derived, Place},
        subjects::SubjectRow,
    },
    vault::MasterKey,
    workers::Processors,
};

/// The logs can be long, so other calls get the connection between their pages.
const PAGE: i64 = 5000;

pub struct Exports {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub trainer: Arc<Trainer>,
    pub deferred_audit: Arc<DeferredAudit>,
    pub processors: Processors,
    pub clock: Clock,
}

#[derive(serde::Serialize)]
struct Document {
    #[serde(flatten)]
    about: Value,
    changes: Vec<ExportedChange>,
    audit: Vec<EntryRow>,
}

#[derive(serde::Serialize)]
struct ExportedChange {
    id: i64,
    at: Micros,
    subject: String,
    device: String,
    decision: &'static str,
    reason: &'static str,
    confidence: f32,
    since: Option<Micros>,
    last_reject: Option<UnansweredReject>,
}

impl Exports {
    /// One JSON document. Times are microseconds since 1970.
    pub async fn export(&self, by: &Grant<may::Operate>, name: &str) -> Result<Vec<u8>> {
        self.deferred_audit.flush().await?;
        let mut tx = self.store.begin().await?;
        let id = by.find_subject(&mut tx, name).await?.id;
        let subject = store::subjects::pin(&mut tx, id).await?.ok_or(Error::Conflict)?;
        audit::record(&mut tx, Entry::on_subject(self.clock.now(), &by.name, "export", &subject)).await?;
        let about = self.about(&mut tx, &subject).await?;
        tx.commit().await?;

        let document =
            Document { about, changes: self.changes(&subject).await?, audit: self.audit(&subject).await? };
        self.processors.run(move || serde_json::to_vec(&document)).await?.map_err(Error::internal)
    }

    async fn about(&self, db: &mut Db, subject: &SubjectRow) -> Result<Value> {
        let mut enrollment = Value::Null;
        if let Some(open) = store::enrollments::find(db, subject.id).await? {
            enrollment =
                json!({ "recordings": pieces::takes(db, &self.master, &open).await?.all, "about": open });
        }
        let pages = store::sketches::after(db, &[(subject.id, 0)]).await?;
        let sketches: Vec<Sketch> =
            pages.iter().map(|page| page.sketch.open(&self.master, Place::SketchPage)).try_collect()?;
        let enrolled = store::sketches::enrolled(db, &[subject.id]).await?.pop();
        let enrolled: Option<Sketch> =
            enrolled.map(|sealed| sealed.open(&self.master, Place::EnrolledSketch)).transpose()?;
        Ok(json!({
            "subject": subject.name,
            "aliases": store::subjects::aliases(db, subject.id).await?,
            "created_at": subject.created_at,
            "suspended": subject.suspended,
            "model_version": subject.version,
            "models": self.models(db, subject).await?,
            "open_enrollment": enrollment,
            "devices": self.devices(db, subject).await?,
            "sketches": sketches,
            "enrolled_sketch": enrolled,
        }))
    }

    async fn models(&self, db: &mut Db, subject: &SubjectRow) -> Result<Vec<Value>> {
        let mut models = Vec::new();
        for about in store::models::versions(db, subject.id).await? {
            let version = about.version;
            let Derived::<Model>(model) =
                match store::models::models(db, &[subject.id], &[version]).await?.pop() {
                    Some(sealed) => sealed.open(&self.master, Place::Model { version })?,
                    None => Derived(None),
                };
            let (_, signal) = self.trainer.signal(db, subject, version).await?;
            models.push(json!({ "about": about, "signal": signal.takes.iter().map(readable).collect_vec(), "model": model }));
        }
        Ok(models)
    }

    async fn devices(&self, db: &mut Db, subject: &SubjectRow) -> Result<Vec<Value>> {
        let (key, mut exported) = (subject.key(&self.master)?, Vec::new());
        for row in store::devices::of_subject(db, subject.id).await? {
            let device = devices::open_device(&row, &key)?;
            exported.push(json!({
                "name": row.status.name.to_string(),
                "heard_at": device.heard_at,
                "failures": device.status.lockout.failures,
                "locked_until": device.status.lockout.own_until,
                "has_matched": device.status.lockout.has_matched,
                "summary": device.status.summary.unwrap_or_default(),
                "evidence": device.evidence,
                "sensors": device.sensors,
                "inline_answers": device.inline_calls.iter().map(|call| &call.answer).collect_vec(),
                "sketch": device.sketch,
                "unscored": device.streams,
                "confirmed_at": device.status.confirmed_at,
                "rejected_at": device.status.rejected_at,
                "presence": device.status.presence,
                "vouched_by": device.vouched_by,
                "last_walk": device.last_walk.ended_at().map(|_| &device.last_walk),
                "today": device.today,
            }));
        }
        Ok(exported)
    }

    async fn changes(&self, subject: &SubjectRow) -> Result<Vec<ExportedChange>> {
        let (mut changes, mut after) = (Vec::new(), 0);
        loop {
            let page =
                store::changes::after(&mut *self.store.connection().await?, after, Some(&subject.name), PAGE)
                    .await?;
            let Some(last) = page.last() else { return Ok(changes) };
            after = last.id;
            // The last change of an earlier subject who had the name is kept for watchers.
            changes.extend(
                page.into_iter().filter(|row| row.change.at >= subject.created_at).map(ExportedChange::from),
            );
        }
    }

    async fn audit(&self, subject: &SubjectRow) -> Result<Vec<EntryRow>> {
        let search = Search { target: &subject.name, subject: Some(subject.id), ..Search::default() };
        let (mut entries, mut before) = (Vec::new(), i64::MAX);
        loop {
            let page =
                store::audit::search(&mut *self.store.connection().await?, &search, before, PAGE).await?;
            let Some(last) = page.last() else { return Ok(entries) };
            before = last.id;
            // A token may have the same name.
            entries.extend(page.into_iter().filter(|row| row.entry.subject.is_some()));
        }
    }
}

impl From<ChangeRow> for ExportedChange {
    fn from(ChangeRow { id, change }: ChangeRow) -> Self {
        Self {
            id,
            at: change.at,
            subject: change.subject,
            device: change.device,
            decision: change.reason.decision().name(),
            reason: change.reason.name(),
            confidence: change.confidence,
            since: change.since,
            last_reject: change.last_reject,
        }
    }
}

/// The signal in m/s² and rad/s, so that the person can use it elsewhere.
fn readable(take: &Take) -> Vec<Value> {
    let stretch = |position: String, run: &Run| {
        let rounded = |value: f32| (f64::from(value) * 1000.0).round() / 1000.0;
        let rate = |tick: i64| run.rates(tick..tick + 1)?.next().map(|rate| rate.map(rounded));
        json!({
            "position": position,
            "start_seconds": run.ticks().start as f64 / RATE as f64,
            "rate_hz": RATE,
            "xyz": run.values(run.ticks()).map(|value| value.map(rounded)).collect_vec(),
            "gyro_xyz": (!run.gyro.is_empty()).then(|| run.ticks().map(rate).collect_vec()),
        })
    };
    take.positions()
        .flat_map(|(position, runs)| runs.iter().map(move |run| stretch(position.to_string(), run)))
        .collect()
}
