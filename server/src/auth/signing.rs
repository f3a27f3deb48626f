//! Makes and rotates the keys that sign assertions, which all servers share.

use std::sync::Arc;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use stridegate_engine::{DAY, HOUR, MINUTE, Micros};

use super::{
    access::Access,
    grant::{Grant, may},
};
use crate::{
    audit::{self, Entry, SERVER},
    clock::Clock,
    error::{Error, Result},
    store::{self, Db, Store, format::Place, signing_keys::SigningKeyRow},
    text::unique_id,
    vault::MasterKey,
};

const ROTATE_AFTER: Micros = 30 * DAY;

/// A key is published this long before it signs and after, for the servers and caches that lag.
const PUBLISHED_BEFORE: Micros = 10 * MINUTE;
const PUBLISHED_AFTER: Micros = HOUR;

pub struct SigningKeys {
    pub store: Store,
    pub master: Arc<MasterKey>,
    pub access: Arc<Access>,
    pub clock: Clock,
}

/// Publishes a new key.
pub async fn new_signing_key(db: &mut Db, master: &MasterKey, now: Micros) -> Result<SigningKeyRow> {
    master.check(&store::settings::pin_key(db).await?)?;
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(Error::internal)?;
    let id = unique_id();
    let private_key =
        master.wrap(Place::SigningKey { id: &id }, pair.to_pkcs8v1().map_err(Error::internal)?.as_ref())?;
    let row = SigningKeyRow { id, created_at: now, private_key, signs_from: now + PUBLISHED_BEFORE };
    store::signing_keys::replace(db, &row, row.signs_from + PUBLISHED_AFTER).await?;
    Ok(row)
}

impl SigningKeys {
    pub async fn rotate(&self, by: &Grant<may::Administer>) -> Result<SigningKeyRow> {
        self.replace(&by.name).await
    }

    pub async fn rotate_if_old(&self) -> Result<()> {
        if !self.access.rules().signer.has_key_newer_than(self.clock.now() - ROTATE_AFTER) {
            self.replace(SERVER).await?;
        }
        Ok(())
    }

    async fn replace(&self, actor: &str) -> Result<SigningKeyRow> {
        let (mut tx, now) = (self.store.begin().await?, self.clock.now());
        // Raising the epoch first locks its row, so that two servers rotate one after the other.
        store::settings::rules_changed(&mut tx).await?;
        let key = new_signing_key(&mut tx, &self.master, now).await?;
        audit::record(&mut tx, Entry::on_name(now, actor, "key.rotate", &key.id)).await?;
        self.access.commit_change(tx).await?;
        Ok(key)
    }
}
