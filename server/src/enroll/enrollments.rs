//! Opens, fills and finishes enrollments.

use std::sync::Arc;

use itertools::Itertools;
use stridegate_engine::{
    Micros, SECOND,
    matching::{Coverage, EnrolledStrides, Method},
    signal::{Origin, Recording, Signal},
};
use stridegate_proto::{self as api, Mode, Role, timestamp};

use super::{App, Grant, may, text, tokens, training};
use crate::{
    clock::DAY,
    error::{Error, Result},
    store::{
        self, Db,
        enrollments::{EnrollmentRow, NewPiece, PieceRow},
        models::VersionRow,
        subjects::SubjectRow,
    },
    vault::{Key, Place, unique_id},
};

pub(super) const MOST_SAMPLES: i64 = stridegate_engine::matching::MOST_SAMPLES as i64;

/// An enrollment that is not finished in this time is abandoned.
pub(super) const LIFETIME: Micros = DAY;

/// A live enrollment takes samples from up to this long before it opened, as `stream` dates a file
/// back. A gateway's older backlog may be another wearer's.
const BACKLOG: Micros = 120 * SECOND;

/// A position that has sent nothing for this long, while others have, is silent.
const SILENT: Micros = 5 * SECOND;

type Operator = Grant<may::Operate>;

/// What an open enrollment has gathered: one recording for each upload and each stream.
pub(super) struct Takes {
    pub all: Vec<Recording>,
    /// The batches that left their device accepted.
    pub accepted: Vec<Recording>,
}

impl App {
    pub async fn open_enrollment(
        &self,
        by: &Operator,
        request: api::OpenEnrollmentRequest,
    ) -> Result<api::OpenEnrollmentResponse> {
        let (name, now) = (text::subject(&request.subject)?, self.clock.now());
        if !request.method.is_empty() {
            request.method.parse::<Method>()?;
        }
        let mut tx = self.store.begin().await?;
        if !request.gateway.is_empty() {
            let gateway = tokens::existing(&mut tx, &request.gateway).await?;
            let in_scope = gateway.all_subjects || gateway.subjects.iter().any(|subject| subject == name);
            if !matches!(Role::named(&gateway.role), Some(Role::Gateway | Role::Admin)) || !in_scope {
                return Err(Error::Invalid(format!(
                    "{:?} is not a gateway for this subject; see `stridegate token scope`",
                    request.gateway
                )));
            }
        }
        let subject = match (store::subjects::find(&mut tx, name).await?, request.mode()) {
            (Some(subject), Mode::Unspecified) if subject.version > 0 => {
                return Err(Error::AlreadyEnrolled(name.to_owned()));
            }
            (Some(subject), mode) if mode != Mode::Add || subject.version > 0 => subject,
            (_, Mode::Add) => return Err(Error::UnknownSubject(name.to_owned())),
            _ => self.new_subject(&mut tx, name).await?,
        };
        if let Some(open) = store::enrollments::find(&mut tx, subject.id).await? {
            // An upload that broke off can be run again. Movement that a gateway sent cannot.
            if !open.gateway.is_empty() || open.opened_by != by.name {
                return Err(already_open(&open));
            }
            store::enrollments::delete(&mut tx, &open).await?;
        }
        let row = EnrollmentRow {
            subject: subject.id,
            id: unique_id(),
            opened_by: by.name.clone(),
            opened_at: now,
            expires_at: now + LIFETIME,
            adds: request.mode() == Mode::Add,
            consent: text::note("consent", &request.consent, 500)?.to_owned(),
            method: request.method,
            gateway: request.gateway,
            ..EnrollmentRow::default()
        };
        store::enrollments::insert(&mut tx, &row).await?;
        self.audit(&mut tx, &by.name, "enrollment.open", &subject, format!("gateway {:?}", row.gateway))
            .await?;
        tx.commit().await?;
        Ok(api::OpenEnrollmentResponse { enrollment_id: row.id })
    }

    pub async fn add_recording(
        &self,
        by: &Operator,
        request: api::AddRecordingRequest,
    ) -> Result<api::AddRecordingResponse> {
        let recording = request.recording.unwrap_or_default();
        let _room = self.ingest.admit(by, recording.samples.iter().map(|samples| samples.x.len()).sum())?;
        let recording = Recording::try_from(&recording)?;
        let mut tx = self.store.begin().await?;
        let (subject, open) = find_open(&mut tx, &request.subject, &request.enrollment_id).await?;
        let part = part(&open, unique_id(), &recording, &self.master.key_of(&subject)?)?;
        if !store::enrollments::add_part(&mut tx, &part, MOST_SAMPLES).await? {
            return Err(full());
        }
        self.audit(&mut tx, &by.name, "enrollment.record", &subject, format!("{} samples", part.samples))
            .await?;
        tx.commit().await?;
        Ok(api::AddRecordingResponse {})
    }

    pub async fn get_enrollment(
        &self,
        _: &Operator,
        request: api::GetEnrollmentRequest,
    ) -> Result<api::GetEnrollmentResponse> {
        let mut db = self.store.connection().await?;
        let (subject, open) = find_open(&mut db, &request.subject, &request.enrollment_id).await?;
        let takes = self.takes(&mut db, &subject, &open).await?.all;
        drop(db);
        let (population, live_at) =
            (self.population.clone(), (!open.gateway.is_empty()).then(|| self.clock.now()));
        let is_full = open.dropped > 0;
        let positions: Vec<_> = self
            .compute(move || {
                let coverage = EnrolledStrides::new(&Signal::from_iter(&takes), &population).coverage();
                coverage.iter().map(|coverage| progress(coverage, &takes, live_at, is_full)).collect()
            })
            .await?;
        Ok(api::GetEnrollmentResponse {
            ready: positions.iter().any(|position| position.missing_seconds == 0.0),
            positions,
            enrollment_id: open.id,
            gateway: open.gateway,
            expire_time: Some(timestamp(open.expires_at)),
            dropped_samples: open.dropped as u64,
        })
    }

    pub async fn finish_enrollment(
        self: &Arc<Self>,
        by: &Operator,
        request: api::FinishEnrollmentRequest,
    ) -> Result<api::FinishEnrollmentResponse> {
        let override_reason = text::note("override_reason", &request.override_reason, 500)?;
        let (subject, open) =
            find_open(&mut *self.store.connection().await?, &request.subject, &request.enrollment_id).await?;
        self.finish(&by.name, &subject, &open, override_reason).await
    }

    pub async fn abandon_enrollment(
        &self,
        by: &Operator,
        request: api::AbandonEnrollmentRequest,
    ) -> Result<api::AbandonEnrollmentResponse> {
        let mut tx = self.store.begin().await?;
        let (subject, open) = find_open(&mut tx, &request.subject, &request.enrollment_id).await?;
        if !store::enrollments::delete(&mut tx, &open).await? {
            return Err(Error::Conflict);
        }
        if subject.version == 0 {
            store::subjects::delete(&mut tx, subject.id).await?;
        }
        self.audit(&mut tx, &by.name, "enrollment.abandon", &subject, String::new()).await?;
        tx.commit().await?;
        Ok(api::AbandonEnrollmentResponse {})
    }

    pub(super) async fn finish(
        self: &Arc<Self>,
        actor: &str,
        subject: &SubjectRow,
        open: &EnrollmentRow,
        override_reason: &str,
    ) -> Result<api::FinishEnrollmentResponse> {
        let mut db = self.store.connection().await?;
        let takes = Arc::new(self.takes(&mut db, subject, open).await?);
        let (mut method, mut signal, mut versions) = (Method::default(), Signal::default(), Vec::new());
        if subject.version > 0 {
            (method, signal) = self.signal(&mut db, subject, subject.version).await?;
            versions = store::models::versions(&mut db, subject.id).await?;
        }
        drop(db);
        let doubt = if open.adds { self.doubt_about(subject, takes.clone()).await? } else { None };
        if let (Some(doubt), "") = (&doubt, override_reason) {
            return Err(Error::AdditionMismatch(doubt.to_string()));
        }
        let method = if open.method.is_empty() { method } else { open.method.parse()? };
        let vouched = open.device.is_some() && override_reason.is_empty();
        signal.takes.retain(|_| open.adds);
        if vouched {
            signal.add(self.learnable(subject, takes).await?, Origin::Vouched);
        } else {
            let takes = self.compute(move || Signal::from_iter(&takes.all).takes).await?;
            signal.add(takes, if open.adds { Origin::Added } else { Origin::Enrolled });
        }
        let trained = self.train(subject.id, signal, method).await??;

        let present =
            versions.iter().find(|row| row.version == subject.version).filter(|_| open.consent.is_empty());
        let about = VersionRow {
            version: versions.first().map_or(1, |newest| newest.version + 1),
            created_at: self.clock.now(),
            created_by: actor.to_owned(),
            consent: present.map_or(&open.consent, |present| &present.consent).clone(),
            method: method.to_string(),
            parts: training::parts(&trained.model),
            vouched,
        };
        let (key, version) = (self.master.key_of(subject)?, about.version);
        let signal = key.seal(Place::Signal { version }, trained.survey.signal())?;
        let model = key.seal(Place::Model { version }, &trained.model)?;

        let mut leaving: Vec<_> = trained.survey.unthinned().cloned().into_iter().collect();
        if !open.adds {
            leaving.extend(self.present_sketch(subject).await?);
        }

        let mut tx = self.store.begin().await?;
        self.begin_model_change(&mut tx, subject, &trained.donors).await?;
        if !store::enrollments::delete(&mut tx, open).await? {
            return Err(Error::Conflict);
        }
        store::models::insert(&mut tx, subject.id, &about, &signal, &model, &trained.donors).await?;
        self.make_present(&mut tx, subject.id, version, &about.parts).await?;
        self.keep_enrolled_sketches(&mut tx, subject, leaving).await?;
        if let Some(doubt) = doubt {
            self.audit(
                &mut tx,
                actor,
                "enroll.override",
                subject,
                format!("{}: {override_reason}", doubt.why),
            )
            .await?;
        }
        let detail = format!("version {version}, {method}, consent {:?}", about.consent);
        self.audit(&mut tx, actor, if open.adds { "enroll.add" } else { "enroll" }, subject, detail).await?;
        tx.commit().await?;

        let short = trained.survey.coverage().into_iter().filter(|coverage| coverage.missing_seconds() > 0.0);
        Ok(api::FinishEnrollmentResponse {
            model: Some(training::describe(&trained.model, version)),
            left_out: short.map(|coverage| coverage.position.to_string()).collect(),
        })
    }

    pub(super) async fn takes(
        &self,
        db: &mut Db,
        subject: &SubjectRow,
        open: &EnrollmentRow,
    ) -> Result<Takes> {
        let key = self.master.key_of(subject)?;
        let (mut all, mut accepted) = (Vec::new(), Vec::new());
        for PieceRow { take, recording, accepted: was_accepted } in
            store::enrollments::parts(db, subject.id).await?
        {
            let part: Recording =
                key.open(Place::EnrollmentPart { enrollment: &open.id, take: &take }, &recording)?;
            // A device's positions were worn together, even if each had a stream of its own.
            let source = take.split('/').next().unwrap_or_default();
            if was_accepted && open.device.is_some() {
                join(&mut accepted, source, part.clone());
            }
            join(&mut all, source, part);
        }
        let recordings =
            |takes: Vec<(String, Recording)>| takes.into_iter().map(|(_, recording)| recording).collect();
        Ok(Takes { all: recordings(all), accepted: recordings(accepted) })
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

impl EnrollmentRow {
    /// What enters the enrollment of a batch that its gateway sent for `device`.
    pub(super) fn share_of(&self, device: &str, samples: &Recording) -> Option<Recording> {
        let span = self.closes_at.map_or(self.opened_at - BACKLOG..Micros::MAX, |end| self.opened_at..end);
        let wanted = self.device.as_ref().is_none_or(|vouched| vouched == device);
        wanted.then(|| samples.slice(span)).filter(|share| !share.tracks().is_empty())
    }
}

fn join(takes: &mut Vec<(String, Recording)>, source: &str, part: Recording) {
    match takes.iter().rposition(|(other, so_far)| other == source && so_far.is_continued_by(&part)) {
        Some(index) => takes[index].1.extend(part),
        // A resent upload, or one file given twice.
        None if takes.iter().any(|(_, so_far)| *so_far == part) => {}
        None => takes.push((source.to_owned(), part)),
    }
}

pub(super) fn full() -> Error {
    Error::TooLarge(format!("the enrollment is full, at {MOST_SAMPLES} samples; finish it with what it has"))
}

pub(super) fn part(open: &EnrollmentRow, take: String, recording: &Recording, key: &Key) -> Result<NewPiece> {
    Ok(NewPiece {
        subject: open.subject,
        enrollment: open.id.clone(),
        // Tiny batches count for more, which bounds the number of parts too.
        samples: recording.sample_count().max(100) as i64,
        recording: key.seal(Place::EnrollmentPart { enrollment: &open.id, take: &take }, recording)?,
        take,
        accepted: false,
    })
}

pub(super) fn already_open(open: &EnrollmentRow) -> Error {
    Error::Exists(format!(
        "an enrollment that {} opened is still open; end it with `stridegate enrollment finish` or `abandon`",
        open.opened_by
    ))
}

async fn find_open(db: &mut Db, name: &str, id: &str) -> Result<(SubjectRow, EnrollmentRow)> {
    let subject = super::subject(db, name).await?;
    let open = store::enrollments::find(db, subject.id).await?.filter(|open| id.is_empty() || open.id == id);
    let closed =
        || Error::NotFound(format!("that enrollment of {name:?} is not open; `stridegate enroll` opens one"));
    Ok((subject, open.ok_or_else(closed)?))
}

/// `live_at` is the time now, if a gateway is sending.
fn progress(
    coverage: &Coverage,
    takes: &[Recording],
    live_at: Option<Micros>,
    is_full: bool,
) -> api::Progress {
    let tracks =
        takes.iter().flat_map(Recording::tracks).filter(|track| track.position() == coverage.position);
    let heard = tracks.map(|track| track.end()).max().unwrap_or(0);
    let advice = if is_full {
        "the enrollment is full; finish it".to_owned()
    } else if live_at.is_some_and(|now| now - heard > SILENT) {
        format!("{} is silent", coverage.position.to_string().replace('_', " "))
    } else if coverage.usable_seconds == 0.0 {
        "start walking".to_owned()
    } else if coverage.missing_seconds() > 0.0 {
        "keep walking".to_owned()
    } else {
        match coverage.missing_paces().map(|pace| pace.name()).join(" and a ").as_str() {
            "" => "done".to_owned(),
            paces => format!("enough; better with a {paces} walk too"),
        }
    };
    let missing_seconds = super::verify::tenths(coverage.missing_seconds());
    api::Progress { coverage: Some(training::describe_coverage(coverage)), missing_seconds, advice }
}
