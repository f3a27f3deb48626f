//! Deletes what has been kept long enough.

use stridegate_engine::{DAY, HOUR, Micros, device::STREAM_LIFETIME};

use crate::{
    clock::Clock,
    error::Result,
    store::{self, Store, expiry::Kind},
};

/// Changes that Watch can still resume from.
const CHANGES_KEPT: Micros = 7 * DAY;

/// The greatest age that a policy can allow. An expired gateway's evidence is not cut short before it.
const OLDEST_EVIDENCE: Micros = HOUR;

pub struct Retention {
    pub store: Store,
    pub clock: Clock,
    pub evidence: Micros,
    pub audit: Micros,
}

impl Retention {
    /// What lasts for minutes.
    pub async fn expire_samples(&self) -> Result<()> {
        self.expire(Kind::Streams, STREAM_LIFETIME).await?;
        self.expire(Kind::Patterns, 0).await?;
        self.expire(Kind::Enrollments, 0).await?;
        self.expire(Kind::SigningKeys, 0).await
    }

    /// What lasts for days.
    pub async fn expire_records(&self) -> Result<()> {
        self.orphan_devices_of_expired_gateways().await?;
        self.expire(Kind::Devices, self.evidence).await?;
        self.expire(Kind::Sketches, self.evidence).await?;
        self.expire(Kind::Changes, CHANGES_KEPT).await?;
        self.expire(Kind::Audit, self.audit).await
    }

    async fn orphan_devices_of_expired_gateways(&self) -> Result<()> {
        let mut db = self.store.connection().await?;
        for gateway in
            store::devices::of_expired_gateways(&mut db, self.clock.now() - OLDEST_EVIDENCE).await?
        {
            store::devices::orphan(&mut db, &gateway, None).await?;
        }
        Ok(())
    }

    async fn expire(&self, kind: Kind, age: Micros) -> Result<()> {
        let before = self.clock.now() - age;
        while store::expiry::expire(&mut *self.store.connection().await?, kind, before).await? {}
        Ok(())
    }
}
