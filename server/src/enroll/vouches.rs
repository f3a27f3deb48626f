//! Lets a model follow a gait that drifts, after an SSO system has vouched for a device.

use std::sync::Arc;

use stridegate_engine::{MINUTE, Micros, SECOND};

use super::{enrollments::already_open, finisher::Finisher};
use crate::{
    audit::{self, Entry, SERVER},
    auth::{Grant, may},
    clock::Clock,
    error::{Error, Result},
    store::{
        self, Store,
        devices::{DeviceName, SubjectStatus},
        enrollments::EnrollmentRow,
        subjects::SubjectRow,
    },
    text,
    verify::{StatusReader, stored},
};

/// Time for the last batches of a vouched device to arrive.
const GRACE: Micros = 5 * SECOND;

pub struct Vouches {
    pub store: Store,
    pub statuses: StatusReader,
    pub finisher: Arc<Finisher>,
    pub clock: Clock,
}

impl Vouches {
    /// Opens an addition of the device's movement, and returns when that ends.
    pub async fn vouch(
        &self,
        by: &Grant<may::Vouch>,
        subject: &str,
        device: &str,
        length: Option<Micros>,
    ) -> Result<Micros> {
        let now = self.clock.now();
        let end = now + text::duration("duration", length, 3 * MINUTE, 10 * MINUTE)?;
        let status = self.statuses.read(by, subject).await?;
        let (subject, device) = (&status.subject, vouched_device(&status, device)?);

        let mut tx = self.store.begin().await?;
        match store::enrollments::find(&mut tx, subject.id).await? {
            Some(open) if open.device.is_none() || open.pending => return Err(already_open(&open)),
            Some(unmatched) => {
                store::enrollments::delete(&mut tx, &unmatched).await?;
                audit::record(&mut tx, Entry::on_subject(now, &by.name, "enrollment.abandon", subject))
                    .await?;
            }
            None => {}
        }
        let row = EnrollmentRow {
            adds: true,
            gateway: device.gateway.clone(),
            device: Some(device.device.clone()),
            closes_at: Some(end),
            pending: true,
            ..EnrollmentRow::new(subject.id, &by.name, now)
        };
        store::enrollments::insert(&mut tx, &row).await?;
        audit::record(&mut tx, Entry::on_subject(now, &by.name, "vouch", subject).with(device.to_string()))
            .await?;
        tx.commit().await?;
        Ok(end)
    }

    /// Finishes the additions whose time is up.
    pub async fn finish_due(&self) -> Result<()> {
        let due = store::enrollments::closed(&mut *self.store.connection().await?, self.clock.now() - GRACE)
            .await?;
        for open in due {
            let subjects =
                store::subjects::by_ids(&mut *self.store.connection().await?, &[open.subject]).await?;
            let Some(subject) = subjects.first() else { continue };
            match self.finisher.finish(&open.opened_by, subject, &open, "").await {
                Ok(_) => {}
                Err(error) if error.retry_after().is_some() => return Err(error),
                Err(error) => self.leave_to_operator(subject, &open, &error).await?,
            }
        }
        Ok(())
    }

    async fn leave_to_operator(
        &self,
        subject: &SubjectRow,
        open: &EnrollmentRow,
        error: &Error,
    ) -> Result<()> {
        let why = match error {
            Error::AdditionMismatch { why, .. } => why.clone(),
            other => other.message(),
        };
        let mut tx = self.store.begin().await?;
        if store::enrollments::leave_to_operator(&mut tx, open, &why).await? {
            let entry = Entry::on_subject(self.clock.now(), SERVER, "vouch.held", subject);
            audit::record(&mut tx, entry.with(format!("{}: {why}", error.reason().to_lowercase()))).await?;
        }
        Ok(tx.commit().await?)
    }
}

/// The device that is `asked` for, if it can be vouched for.
pub(super) fn vouched_device<'a>(status: &'a SubjectStatus, asked: &str) -> Result<&'a DeviceName> {
    if status.subject.suspended {
        return Err(Error::Suspended);
    }
    match stored::named(&status.devices, text::name("device", asked, text::LONGEST_NAME)?)? {
        Some(device) => Ok(&device.name),
        None => Err(Error::NotFound(
            "that device has not been heard for this subject; stream from it first".into(),
        )),
    }
}
