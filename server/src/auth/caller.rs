//! Whoever has shown a valid token.

use std::sync::Arc;

use stridegate_engine::Micros;

use super::{quotas::Allowance, rules::DEFAULT_POLICY};
use crate::{
    error::{Error, Result},
    role::Role,
    scope::{InScope, Scope},
    store::{self, Db, subjects::SubjectRow, tokens::TokenRow},
    text,
};

pub struct Caller {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
    pub allowance: Arc<Allowance>,
    /// Of the secret that was shown.
    pub hash: [u8; 32],
    pub(super) expires_at: Micros,
    pub(super) inline: bool,
    pub(super) vouch: bool,
    pub(super) present: bool,
    policies: Vec<String>,
    audiences: Vec<String>,
}

impl Caller {
    pub(super) fn new(token: TokenRow, hash: [u8; 32], allowance: Arc<Allowance>) -> Self {
        Self {
            name: token.name,
            role: token.role,
            scope: if token.all_subjects {
                Scope::All
            } else {
                Scope::Only(token.subjects.into_iter().collect())
            },
            allowance,
            hash,
            expires_at: if token.hash == hash { token.expires_at } else { token.previous_expires_at },
            inline: token.inline,
            vouch: token.vouch,
            present: token.present,
            policies: token.policies,
            audiences: token.audiences,
        }
    }

    /// The subject of this name or alias, if the caller may touch them.
    pub async fn find_subject(&self, db: &mut Db, name: &str) -> Result<InScope<SubjectRow>> {
        self.scope.check(store::subjects::find(db, text::subject(name)?).await?)
    }

    /// The policy to use when the caller asks for `asked`, which may be empty.
    pub fn policy<'a>(&'a self, asked: &'a str) -> Result<&'a str> {
        let allowed = |name: &str| self.role != Role::Verifier || self.policies.iter().any(|own| own == name);
        match asked {
            "" if allowed(DEFAULT_POLICY) => Ok(DEFAULT_POLICY),
            "" => self.policies.first().map(String::as_str).ok_or(Error::Forbidden("a policy")),
            _ if allowed(asked) => Ok(asked),
            _ => Err(Error::Forbidden("that policy among the token's")),
        }
    }

    pub fn check_audience(&self, audience: &str) -> Result<()> {
        if self.audiences.iter().any(|own| own == audience) {
            Ok(())
        } else {
            Err(Error::Forbidden("that audience among the token's"))
        }
    }
}
