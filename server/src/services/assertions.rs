//! Signs answers as short-lived JWTs, with keys that all servers share.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, JwkSet, PublicKeyUse},
};
use serde_json::json;
use stridegate_engine::{Micros, SECOND};
use stridegate_proto as api;

use super::{App, Grant, SERVER, may};
use crate::{
    clock::{DAY, HOUR},
    error::{Error, Result},
    store::{self, Db, signing_keys::SigningKeyRow},
    vault::{MasterKey, Place, unique_id},
};

const LIFETIME_SECONDS: i64 = 60;
const ROTATE_AFTER: Micros = 30 * DAY;

/// A replaced key stays published this long, for the servers and caches that lag.
const PUBLISHED_AFTER: Micros = HOUR;

pub(super) struct Signer {
    header: Header,
    key: EncodingKey,
    created_at: Micros,
    published: JwkSet,
}

/// Puts a new key to use, and returns its id.
pub async fn new_signing_key(db: &mut Db, master: &MasterKey, now: Micros) -> Result<String> {
    master.check(&store::settings::pin_key(db).await?)?;
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(Error::internal)?;
    let id = unique_id();
    let private_key =
        master.wrap(Place::SigningKey { id: &id }, pair.to_pkcs8v1().map_err(Error::internal)?.as_ref())?;
    let row = SigningKeyRow { id, created_at: now, private_key };
    store::signing_keys::replace(db, &row, now + PUBLISHED_AFTER).await?;
    Ok(row.id)
}

impl Signer {
    /// The first of `rows` signs.
    pub fn new(rows: &[SigningKeyRow], master: &MasterKey) -> Result<Self> {
        let key = |row: &SigningKeyRow| {
            master
                .unwrap(Place::SigningKey { id: &row.id }, &row.private_key)
                .map(|der| EncodingKey::from_ec_der(&der))
        };
        let public = |row: &SigningKeyRow| {
            let mut jwk = Jwk::from_encoding_key(&key(row)?, Algorithm::ES256).map_err(Error::internal)?;
            jwk.common.key_id = Some(row.id.clone());
            jwk.common.public_key_use = Some(PublicKeyUse::Signature);
            Ok(jwk)
        };
        let newest = rows.first().ok_or_else(|| Error::internal("no signing key"))?;
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(newest.id.clone());
        let published = JwkSet { keys: rows.iter().map(public).collect::<Result<_>>()? };
        Ok(Self { header, key: key(newest)?, created_at: newest.created_at, published })
    }
}

impl App {
    /// Public keys, and so open to all. They are read afresh, as another server may have just rotated.
    pub async fn public_keys(&self) -> Result<JwkSet> {
        self.refresh_rules().await?;
        Ok(self.rules().signer.published.clone())
    }

    pub async fn rotate_signing_key(
        &self,
        by: &Grant<may::Administer>,
        _: api::RotateSigningKeyRequest,
    ) -> Result<api::RotateSigningKeyResponse> {
        Ok(api::RotateSigningKeyResponse { key_id: self.replace_signing_key(&by.name).await? })
    }

    pub(super) async fn rotate_old_signing_key(&self) -> Result<()> {
        if self.clock.now() - self.rules().signer.created_at > ROTATE_AFTER {
            self.replace_signing_key(SERVER).await?;
        }
        Ok(())
    }

    pub(super) fn assertion(&self, answer: &api::Answer, audience: &str, nonce: &str) -> Result<String> {
        let now = self.clock.now() / SECOND;
        let claims = json!({
            "iss": self.tuning.issuer,
            "sub": answer.subject,
            "aud": audience,
            "iat": now,
            "exp": now + LIFETIME_SECONDS,
            "jti": unique_id(),
            "nonce": nonce,
            "device": answer.device,
            "decision": answer.decision().name(),
            "reason": answer.reason().name(),
            "confidence": answer.confidence,
            "policy": answer.policy,
            "evidence_time": answer.evidence_time.map(|time| time.seconds),
        });
        let signer = &self.rules().signer;
        jsonwebtoken::encode(&signer.header, &claims, &signer.key).map_err(Error::internal)
    }

    async fn replace_signing_key(&self, actor: &str) -> Result<String> {
        let mut tx = self.store.begin().await?;
        // Raising the epoch first locks its row, so that two servers rotate one after the other.
        store::settings::access_changed(&mut tx).await?;
        let id = new_signing_key(&mut tx, &self.master, self.clock.now()).await?;
        self.audit(&mut tx, actor, "key.rotate", &id, String::new()).await?;
        self.commit_access_change(tx).await?;
        Ok(id)
    }
}
