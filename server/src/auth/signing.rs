//! Signs accepts as short-lived JWTs, with keys that all servers share.
//!
//! Many who read a JWT take a valid signature for success, so nothing but a real accept is signed.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, JwkSet, PublicKeyUse},
};
use serde_json::json;
use stridegate_engine::{Micros, SECOND, trust::Policy};
use stridegate_proto as api;

use super::{App, Caller, Grant, SERVER, may};
use crate::{
    clock::{DAY, HOUR, MINUTE},
    error::{Error, Result},
    store::{self, Db, signing_keys::SigningKeyRow},
    vault::{MasterKey, Place, unique_id},
};

const LIFETIME_SECONDS: i64 = 60;
const ROTATE_AFTER: Micros = 30 * DAY;

/// A key is published this long before it signs and after, for the servers and caches that lag.
const PUBLISHED_BEFORE: Micros = 10 * MINUTE;
const PUBLISHED_AFTER: Micros = HOUR;

pub(super) struct Signer {
    /// The newest first.
    keys: Vec<SigningKey>,
    published: JwkSet,
}

struct SigningKey {
    id: String,
    key: EncodingKey,
    created_at: Micros,
    signs_from: Micros,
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

impl Signer {
    pub fn new(rows: &[SigningKeyRow], master: &MasterKey) -> Result<Self> {
        let mut signer = Self { keys: Vec::new(), published: JwkSet { keys: Vec::new() } };
        for row in rows {
            let key = EncodingKey::from_ec_der(
                &master.unwrap(Place::SigningKey { id: &row.id }, &row.private_key)?,
            );
            let mut public = Jwk::from_encoding_key(&key, Algorithm::ES256).map_err(Error::internal)?;
            public.common.key_id = Some(row.id.clone());
            public.common.public_key_use = Some(PublicKeyUse::Signature);
            signer.published.keys.push(public);
            signer.keys.push(SigningKey {
                id: row.id.clone(),
                key,
                created_at: row.created_at,
                signs_from: row.signs_from,
            });
        }
        Ok(signer)
    }

    /// A new database's first key signs at once, as nobody can know an older one.
    fn key_at(&self, now: Micros) -> Result<&SigningKey> {
        let due = self.keys.iter().find(|key| key.signs_from <= now);
        due.or(self.keys.last()).ok_or_else(|| Error::internal("no signing key"))
    }
}

impl App {
    /// Public keys, and so open to all.
    pub fn public_keys(&self) -> JwkSet {
        self.rules().signer.published.clone()
    }

    pub async fn rotate_signing_key(
        &self,
        by: &Grant<may::Administer>,
        _: api::RotateSigningKeyRequest,
    ) -> Result<api::RotateSigningKeyResponse> {
        let key = self.replace_signing_key(&by.name).await?;
        Ok(api::RotateSigningKeyResponse { key_id: key.id, start_time: Some(api::timestamp(key.signs_from)) })
    }

    pub(super) async fn rotate_old_signing_key(&self) -> Result<()> {
        if self.rules().signer.keys.iter().all(|key| self.clock.now() - key.created_at > ROTATE_AFTER) {
            self.replace_signing_key(SERVER).await?;
        }
        Ok(())
    }

    pub(super) fn check_audience(&self, caller: &Caller, audience: &str, policy: &Policy) -> Result<()> {
        if !caller.audiences.iter().any(|own| own == audience) {
            return Err(Error::Forbidden("that audience (token scope --add-audience)"));
        }
        if !policy.is_as_strict_as(&self.rules().default_policy()) {
            return Err(Error::Invalid(
                "an assertion needs a policy that is at least as strict as default".into(),
            ));
        }
        Ok(())
    }

    pub(super) fn assertion(
        &self,
        caller: &Caller,
        answer: &api::Answer,
        audience: &str,
        nonce: &str,
    ) -> Result<String> {
        let now = self.clock.now() / SECOND;
        let claims = json!({
            "iss": self.tuning.issuer,
            "sub": answer.subject,
            "aud": audience,
            "azp": caller.name,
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
        let rules = self.rules();
        let signing = rules.signer.key_at(self.clock.now())?;
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(signing.id.clone());
        jsonwebtoken::encode(&header, &claims, &signing.key).map_err(Error::internal)
    }

    async fn replace_signing_key(&self, actor: &str) -> Result<SigningKeyRow> {
        let mut tx = self.store.begin().await?;
        // Raising the epoch first locks its row, so that two servers rotate one after the other.
        store::settings::access_changed(&mut tx).await?;
        let key = new_signing_key(&mut tx, &self.master, self.clock.now()).await?;
        self.audit(&mut tx, actor, "key.rotate", &*key.id, String::new()).await?;
        self.commit_access_change(tx).await?;
        Ok(key)
    }
}
