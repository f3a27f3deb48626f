//! Takes an SSO system's word that a strong login was just made with one of a subject's devices.

use std::{num::NonZeroU32, sync::Arc};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock as _};

use super::vouches::vouched_device;
use crate::{
    audit::Entry,
    auth::{Access, Grant, may},
    clock::Clock,
    devices::{self, OpenDevices, Update},
    error::{Error, Result},
    store::{self, Store, changes::Change, devices::DeviceAddress},
    vault::MasterKey,
    verify::StatusReader,
};

/// For each subject: so many at once, and then so many an hour.
const AT_ONCE: NonZeroU32 = NonZeroU32::new(10).unwrap();
const AN_HOUR: NonZeroU32 = NonZeroU32::new(30).unwrap();

pub struct Logins {
    store: Store,
    master: Arc<MasterKey>,
    access: Arc<Access>,
    statuses: StatusReader,
    clock: Clock,
    rates: DefaultKeyedRateLimiter<i64>,
}

/// What the device has after the login.
pub struct SignedIn {
    pub has_hold: bool,
    pub has_template: bool,
}

impl Logins {
    pub fn new(
        store: Store,
        master: Arc<MasterKey>,
        access: Arc<Access>,
        statuses: StatusReader,
        clock: Clock,
    ) -> Self {
        let rates = RateLimiter::keyed(Quota::per_hour(AN_HOUR).allow_burst(AT_ONCE));
        Self { store, master, access, statuses, clock, rates }
    }

    pub async fn sign_in(
        &self,
        by: &Grant<may::VouchPresent>,
        subject: &str,
        device: &str,
    ) -> Result<SignedIn> {
        let status = self.statuses.read(by, subject).await?;
        let address = DeviceAddress {
            subject: status.subject.name.clone(),
            name: vouched_device(&status, device)?.clone(),
        };
        let too_soon =
            |wait: governor::NotUntil<_>| Error::TooManyLogins(wait.wait_time_from(self.rates.clock().now()));
        self.rates.check_key(&status.subject.id).map_err(too_soon)?;
        devices::retrying(|| self.try_once(by, status.subject.id, &address)).await
    }

    async fn try_once(
        &self,
        by: &Grant<may::VouchPresent>,
        subject: i64,
        address: &DeviceAddress,
    ) -> Result<SignedIn> {
        let mut read = store::devices::read(&mut *self.store.connection().await?, &[address]).await?;
        let own = read
            .subjects
            .remove(&subject)
            .filter(|own| own.asked.contains_key(&address.name))
            .ok_or(Error::Conflict)?;
        self.access.catch_up_with(read.rules_epoch).await?;
        if !self.access.caller(by.hash).await?.scope.covers(&own.subject.name) {
            return Err(Error::OutOfScope);
        }

        let (key, policy, now) =
            (own.subject.key(&self.master)?, self.access.rules().default_policy(), self.clock.now());
        // A login adds nothing to the sketches, so the number of positions is of no account.
        let mut devices = OpenDevices::new(&own, &key, 1, now)?;
        let (signed_in, news) = devices.apply(&address.name, |open, others| {
            if open.is_orphaned {
                return Err(Error::Conflict);
            }
            let situation = devices::situation(&own.subject, others.lockout, policy, now);
            open.device.sign_in(&by.name, &situation);
            open.is_changed = true;
            let presence = &open.device.status.presence;
            let signed_in =
                SignedIn { has_hold: presence.hold.is_some(), has_template: presence.today.is_some() };
            Ok((signed_in, open.device.review(&situation)))
        })?;

        let changes = Vec::from_iter(
            news.map(|answer| Change::new(now, &own.subject.name, address.name.to_string(), &answer)),
        );
        let detail =
            format!("{}, hold {}, template {}", address.name, signed_in.has_hold, signed_in.has_template);
        let audit = vec![Entry::on_subject(now, &by.name, "vouch.present", &own.subject).with(detail)];
        devices::commit_one(&self.store, Update { changes, audit, ..devices.seal()? }).await?;
        Ok(signed_in)
    }
}
