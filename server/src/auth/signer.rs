//! The keys that sign assertions, ready for use.

use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, JwkSet, PublicKeyUse},
};
use stridegate_engine::Micros;

use crate::{
    error::{Error, Result},
    store::{format::Place, signing_keys::SigningKeyRow},
    vault::MasterKey,
};

pub struct Signer {
    /// The newest first.
    keys: Vec<SigningKey>,
    pub published: JwkSet,
}

struct SigningKey {
    id: String,
    key: EncodingKey,
    created_at: Micros,
    signs_from: Micros,
}

impl Signer {
    pub(super) fn new(rows: &[SigningKeyRow], master: &MasterKey) -> Result<Self> {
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

    pub fn sign(&self, claims: &serde_json::Value, now: Micros) -> Result<String> {
        // A key that has none before it signs at once.
        let due = self.keys.iter().find(|key| key.signs_from <= now).or(self.keys.last());
        let signing = due.ok_or_else(|| Error::internal("no signing key"))?;
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(signing.id.clone());
        jsonwebtoken::encode(&header, claims, &signing.key).map_err(Error::internal)
    }

    pub(super) fn has_key_newer_than(&self, time: Micros) -> bool {
        self.keys.iter().any(|key| key.created_at >= time)
    }
}
