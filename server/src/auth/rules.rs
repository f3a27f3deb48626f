//! The tokens, policies and signing keys as they stood at one epoch.

use std::collections::{HashMap, HashSet};

use stridegate_engine::trust::Policy;

use super::signer::Signer;
use crate::{
    error::{Error, Result},
    store::{self, Db},
    vault::MasterKey,
};

pub const DEFAULT_POLICY: &str = "default";

pub struct Rules {
    pub signer: Signer,
    policies: HashMap<String, Policy>,
    /// Of every token's secrets, so that a wrong token costs the database nothing.
    pub(super) hashes: HashSet<[u8; 32]>,
}

impl Rules {
    pub(super) async fn load(db: &mut Db, master: &MasterKey) -> Result<Self> {
        let policies = store::policies::all(db).await?;
        Ok(Self {
            signer: Signer::new(&store::signing_keys::all(db).await?, master)?,
            policies: policies.iter().map(|row| (row.name.clone(), row.into())).collect(),
            hashes: store::tokens::hashes(db).await?.into_iter().collect(),
        })
    }

    pub fn policy(&self, name: &str) -> Result<Policy> {
        self.policies.get(name).copied().ok_or_else(|| unknown_policy(name))
    }

    pub fn default_policy(&self) -> Policy {
        self.policy(DEFAULT_POLICY).unwrap_or_default()
    }
}

pub fn unknown_policy(name: &str) -> Error {
    Error::NotFound(format!("there is no policy {name:?}"))
}
