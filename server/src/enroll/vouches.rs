//! Lets a model follow a gait that drifts, without ever learning from unconfirmed movement.

use std::{fmt, sync::Arc};

use stridegate_engine::{
    Micros, SECOND,
    matching::Matcher,
    signal::Take,
    trust::{Observation, learnable, observe_alone},
};
use stridegate_proto::{self as api, timestamp};

use super::{
    App, Grant, SERVER,
    enrollment::{self, Takes},
    may, text, verify,
};
use crate::{
    clock::MINUTE,
    error::{Error, Result},
    store::{self, enrollments::EnrollmentRow, subjects::SubjectRow},
    vault::unique_id,
};

/// Time for the last batches of a vouched device to arrive.
const GRACE: Micros = 5 * SECOND;

/// How much of each recording is compared with each member of the cohort.
const GLANCE: Micros = 30 * SECOND;

pub(super) struct Doubt {
    pub why: &'static str,
    /// Whom it matches instead. The operator is told; the subject's own records must not name them.
    like: Option<String>,
}

impl App {
    pub async fn vouch(
        &self,
        by: &Grant<may::Vouch>,
        request: api::VouchRequest,
    ) -> Result<api::VouchResponse> {
        let now = self.clock.now();
        let end = now + text::duration("duration", request.duration, 3 * MINUTE, 10 * MINUTE)?;
        let worn = self.worn(by, &request.subject).await?;
        if worn.subject.suspended {
            return Err(Error::Suspended);
        }
        let unknown = || {
            Error::NotFound("that device has not been heard for this subject; stream from it first".into())
        };
        let device =
            verify::named(&worn.devices, text::name("device", &request.device, 200)?)?.ok_or_else(unknown)?;

        let mut tx = self.store.begin().await?;
        match store::enrollments::find(&mut tx, worn.subject.id).await? {
            Some(open) if open.device.is_none() || open.pending => {
                return Err(enrollment::already_open(&open));
            }
            Some(unmatched) => {
                store::enrollments::delete(&mut tx, &unmatched).await?;
                self.audit(&mut tx, &by.name, "enrollment.abandon", &worn.subject, String::new()).await?;
            }
            None => {}
        }
        let row = EnrollmentRow {
            subject: worn.subject.id,
            id: unique_id(),
            opened_by: by.name.clone(),
            opened_at: now,
            expires_at: now + enrollment::LIFETIME,
            adds: true,
            gateway: device.name.gateway.clone(),
            device: Some(device.name.device.clone()),
            closes_at: Some(end),
            pending: true,
            ..EnrollmentRow::default()
        };
        store::enrollments::insert(&mut tx, &row).await?;
        self.audit(&mut tx, &by.name, "vouch", &worn.subject, device.name.to_string()).await?;
        tx.commit().await?;
        Ok(api::VouchResponse { end_time: Some(timestamp(end)) })
    }

    /// Finishes the vouched additions whose time is up. One that does not match waits for an operator.
    pub(super) async fn finish_vouched(self: &Arc<Self>) -> Result<()> {
        let closed =
            store::enrollments::closed(&mut *self.store.connection().await?, self.clock.now() - GRACE)
                .await?;
        for open in closed {
            let subjects =
                store::subjects::by_ids(&mut *self.store.connection().await?, &[open.subject]).await?;
            let Some(subject) = subjects.first() else { continue };
            match self.finish(&open.opened_by, subject, &open, "").await {
                Err(error) if error.retry_after().is_none() => {
                    let mut tx = self.store.begin().await?;
                    if store::enrollments::leave_to_operator(&mut tx, &open).await? {
                        self.audit(&mut tx, SERVER, "vouch.held", subject, error.kind().1.to_lowercase())
                            .await?;
                    }
                    tx.commit().await?;
                }
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    /// The part of a vouch that may be learned without an operator's word.
    pub(super) async fn learnable(
        self: &Arc<Self>,
        subject: &SubjectRow,
        takes: Arc<Takes>,
    ) -> Result<Vec<Take>> {
        let (matcher, policy) = (self.present_matcher(subject).await?, self.rules().default_policy());
        let learnable =
            self.compute(move || learnable(&takes.all, &takes.accepted, &matcher, &policy)).await?;
        learnable.ok_or_else(|| {
            Error::AdditionMismatch("Verify would not accept the vouched movement throughout".into())
        })
    }

    async fn present_matcher(self: &Arc<Self>, subject: &SubjectRow) -> Result<Matcher> {
        let epoch = store::settings::cohort_epoch(&mut *self.store.connection().await?).await?;
        self.matcher(subject, &*self.known_of(subject).await?, &self.cohort(epoch).await?)
    }

    /// Why `takes` may not be the subject's, if there is a reason. Each must match on its own.
    pub(super) async fn doubt_about(
        self: &Arc<Self>,
        subject: &SubjectRow,
        takes: Arc<Takes>,
    ) -> Result<Option<Doubt>> {
        let matcher = self.present_matcher(subject).await?;
        let (id, population) = (subject.id, self.population.clone());
        let check = move || {
            let seen: Vec<_> = takes
                .all
                .iter()
                .map(|take| (take, observe_alone(take, &matcher)))
                .filter(|(_, seen)| seen.usable)
                .collect();
            if seen.is_empty() {
                return Err(Error::TooLittleMovement("the addition holds no usable movement".into()));
            }
            let Some((take, own)) = seen.iter().find(|(_, seen)| seen.resembles() != Some(true)) else {
                return Ok(None);
            };
            let glance = take.slice(take.start()..take.start() + GLANCE);
            let cohort = matcher.cohort();
            let like =
                cohort.members().iter().filter(|(other, _)| *other != id).filter_map(|(other, model)| {
                    let seen: Observation = observe_alone(
                        &glance,
                        &Matcher::new(*other, model.clone(), cohort.clone(), population.clone())?,
                    );
                    (seen.resembles() == Some(true))
                        .then(|| (seen.summary(model).score().unwrap_or(0.0), *other))
                });
            Ok(Some((own.resembles(), like.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other))))
        };
        let Some((resembles, like)) = self.compute(check).await?? else { return Ok(None) };
        let like = store::subjects::by_ids(&mut *self.store.connection().await?, like.as_slice()).await?;
        let why = match resembles {
            Some(_) => "the addition does not match the subject",
            None => "the addition holds another activity or position, so it cannot be checked",
        };
        Ok(Some(Doubt { why, like: like.into_iter().next().map(|other| other.name) }))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.why)?;
        self.like.iter().try_for_each(|other| write!(f, ", and matches {other:?}"))
    }
}
