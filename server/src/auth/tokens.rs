//! Creates, rotates and revokes tokens.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use itertools::Itertools;
use stridegate_engine::{DAY, HOUR, Micros};

use super::{
    access::Access,
    grant::{Grant, may},
    rules::{DEFAULT_POLICY, unknown_policy},
};
use crate::{
    audit::{self, Entry},
    clock::Clock,
    error::{Error, Result},
    paging::{Page, PageRequest},
    role::Role,
    store::{self, Db, Store, Tx, policies::STRICT_POLICY, tokens::TokenRow},
    text,
    vault::sha256,
};

const YEAR: Micros = 365 * DAY;
const LARGEST_SCOPE: usize = 10_000;
const MOST_AUDIENCES: usize = 100;

type Admin = Grant<may::Administer>;

pub struct Tokens {
    pub store: Store,
    pub access: Arc<Access>,
    pub clock: Clock,
}

#[derive(Default)]
pub struct NewToken {
    pub name: String,
    pub role: Option<Role>,
    pub subjects: Vec<String>,
    pub all_subjects: bool,
    pub policies: Vec<String>,
    pub audiences: Vec<String>,
    pub inline: bool,
    pub vouch: bool,
    pub present: bool,
    /// Zero for the role's usual one.
    pub rate_limit: u32,
    pub lifetime: Option<Micros>,
}

pub struct ScopeChange {
    pub add: Vec<String>,
    pub remove: Vec<String>,
    pub add_audiences: Vec<String>,
    pub remove_audiences: Vec<String>,
}

/// Gives the token `admin` a new secret, which is returned, and ends the old one.
pub async fn new_admin_token(db: &mut Db, now: Micros) -> Result<String> {
    let (token, secret) =
        NewToken { name: "admin".into(), role: Some(Role::Admin), ..NewToken::default() }.issue(now)?;
    store::tokens::save(db, &token, true).await?;
    Ok(secret)
}

/// Locks its row.
pub async fn existing_token(db: &mut Db, name: &str) -> Result<TokenRow> {
    let row = store::tokens::by_name(db, text::label("a token's name", name)?).await?;
    row.ok_or_else(|| Error::NotFound(format!("there is no token {name:?}")))
}

impl Tokens {
    /// Returns the token and its secret.
    pub async fn create(&self, by: &Admin, new: NewToken) -> Result<(TokenRow, String)> {
        let (token, secret) = new.issue(self.clock.now())?;
        let mut tx = self.store.begin().await?;
        let policies = store::policies::all(&mut tx).await?;
        if let Some(unknown) =
            token.policies.iter().find(|name| policies.iter().all(|policy| policy.name != **name))
        {
            return Err(unknown_policy(unknown));
        }
        if !store::tokens::save(&mut tx, &token, false).await? {
            return Err(Error::Exists(format!(
                "a token {:?} exists; rotate or revoke it, or use another name",
                token.name
            )));
        }
        self.commit(tx, by, "token.create", &token, token.role.name()).await?;
        Ok((token, secret))
    }

    pub async fn list(&self, _: &Admin, request: PageRequest) -> Result<Page<TokenRow>> {
        let tokens = store::tokens::page(
            &mut *self.store.connection().await?,
            &request.token,
            request.rows_to_fetch(),
        )
        .await?;
        Ok(request.page(tokens, |token| token.name.clone()))
    }

    pub async fn change_scope(&self, by: &Admin, name: &str, change: ScopeChange) -> Result<TokenRow> {
        let (added, removed) = (checked_scope(change.add)?, checked_scope(change.remove)?);
        let mut tx = self.store.begin().await?;
        let mut token = existing_token(&mut tx, name).await?;
        if token.all_subjects && !(added.is_empty() && removed.is_empty()) {
            return Err(Error::Invalid("the token has all subjects; create one with a scope instead".into()));
        }
        token.audiences.retain(|audience| !change.remove_audiences.contains(audience));
        token.audiences = checked_audiences(token.role, [token.audiences, change.add_audiences].concat())?;
        let detail =
            format!("added {}, removed {}, audiences {}", added.len(), removed.len(), token.audiences.len());
        token.subjects.retain(|subject| removed.binary_search(subject).is_err());
        token.subjects = checked_scope([token.subjects, added].concat())?;
        store::tokens::save(&mut tx, &token, true).await?;
        disown(&mut tx, name, Some(&removed)).await?;
        self.commit(tx, by, "token.scope", &token, &detail).await?;
        Ok(token)
    }

    /// Returns the token and its new secret.
    pub async fn rotate(
        &self,
        by: &Admin,
        name: &str,
        overlap: Option<Micros>,
        lifetime: Option<Micros>,
    ) -> Result<(TokenRow, String)> {
        let (overlap, now) = (text::duration("overlap", overlap, HOUR, 30 * DAY)?, self.clock.now());
        let mut tx = self.store.begin().await?;
        let mut token = existing_token(&mut tx, name).await?;
        let secret = new_secret();
        token.previous_hash = Some(token.hash);
        token.previous_expires_at = token.expires_at.min(now + overlap);
        token.hash = sha256(secret.as_bytes());
        token.expires_at = expiry(now, lifetime)?;
        store::tokens::save(&mut tx, &token, true).await?;
        self.commit(tx, by, "token.rotate", &token, "").await?;
        Ok((token, secret))
    }

    pub async fn revoke(&self, by: &Admin, name: &str) -> Result<()> {
        let mut tx = self.store.begin().await?;
        let token = existing_token(&mut tx, name).await?;
        if token.name == by.name {
            return Err(Error::Invalid(
                "a token cannot revoke itself; rotate it, or use another admin's".into(),
            ));
        }
        store::tokens::delete(&mut tx, name).await?;
        disown(&mut tx, name, None).await?;
        self.commit(tx, by, "token.revoke", &token, "").await?;
        tracing::info!(token = name, "revoked");
        Ok(())
    }

    async fn commit(
        &self,
        mut tx: Tx,
        by: &Admin,
        action: &str,
        token: &TokenRow,
        detail: &str,
    ) -> Result<()> {
        audit::record(&mut tx, Entry::on_name(self.clock.now(), &by.name, action, &token.name).with(detail))
            .await?;
        self.access.commit_change(tx).await
    }
}

impl NewToken {
    fn issue(self, now: Micros) -> Result<(TokenRow, String)> {
        let role = self.checked_role().map_err(|fault| Error::Invalid(fault.into()))?;
        let policies = match role {
            Role::Verifier if self.policies.is_empty() => vec![DEFAULT_POLICY.into(), STRICT_POLICY.into()],
            _ => self.policies.into_iter().unique().collect(),
        };
        let rate_limit = match (self.rate_limit, role) {
            (0, Role::Gateway) => 2000,
            (0, Role::Admin) => 200_000,
            (0, _) => 20_000,
            (given, _) => given.min(1_000_000) as i32,
        };
        let secret = new_secret();
        let token = TokenRow {
            name: text::label("a token's name", &self.name)?.to_owned(),
            hash: sha256(secret.as_bytes()),
            expires_at: expiry(now, self.lifetime)?,
            previous_hash: None,
            previous_expires_at: 0,
            role,
            all_subjects: self.subjects.is_empty(),
            subjects: checked_scope(self.subjects)?,
            policies,
            audiences: checked_audiences(role, self.audiences)?,
            inline: self.inline,
            vouch: self.vouch,
            present: self.present,
            rate_limit,
        };
        Ok((token, secret))
    }

    fn checked_role(&self) -> Result<Role, &'static str> {
        let has_scope = !self.subjects.is_empty();
        match self.role.ok_or("give a role: gateway, verifier, operator or admin")? {
            _ if has_scope && self.all_subjects => Err("give either subjects or all subjects, not both"),
            Role::Gateway if !has_scope && !self.all_subjects => {
                Err("a gateway needs a scope: some subjects, or all")
            }
            Role::Gateway if self.inline || self.vouch || self.present => {
                Err("a gateway cannot verify or vouch")
            }
            Role::Operator | Role::Admin if has_scope => Err("only a gateway or a verifier can have a scope"),
            role if role != Role::Verifier && !self.policies.is_empty() => {
                Err("only a verifier has policies")
            }
            role => Ok(role),
        }
    }
}

/// Undoes what a token has sent or vouched for, for some subjects or for all.
async fn disown(db: &mut Db, token: &str, subjects: Option<&[String]>) -> Result<()> {
    store::devices::orphan(db, token, subjects).await?;
    store::devices::forget_logins(db, token, subjects).await?;
    Ok(store::enrollments::hold_vouches(db, token, subjects).await?)
}

/// It is 256 random bits, so a fast hash is enough to store it by.
fn new_secret() -> String {
    format!("sg_{}", BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>()))
}

fn expiry(now: Micros, lifetime: Option<Micros>) -> Result<Micros> {
    Ok(now + text::duration("lifetime", lifetime, YEAR, 10 * YEAR)?)
}

fn checked_audiences(role: Role, given: Vec<String>) -> Result<Vec<String>> {
    given
        .iter()
        .try_for_each(|audience| text::name("an audience", audience, text::LONGEST_NOTE).map(drop))?;
    let audiences = given.into_iter().unique().collect_vec();
    if role == Role::Gateway && !audiences.is_empty() {
        return Err(Error::Invalid("a gateway cannot verify, so it has no audiences".into()));
    }
    if audiences.len() > MOST_AUDIENCES {
        return Err(Error::TooLarge(format!("a token has at most {MOST_AUDIENCES} audiences")));
    }
    Ok(audiences)
}

/// Sorted.
fn checked_scope(mut subjects: Vec<String>) -> Result<Vec<String>> {
    subjects.iter().try_for_each(|subject| text::subject(subject).map(drop))?;
    subjects.sort();
    subjects.dedup();
    if subjects.len() > LARGEST_SCOPE {
        return Err(Error::TooLarge(format!(
            "a scope holds at most {LARGEST_SCOPE} subjects; use all subjects"
        )));
    }
    Ok(subjects)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new(role: Role) -> NewToken {
        NewToken { name: "name".into(), role: Some(role), ..NewToken::default() }
    }

    #[test]
    fn a_token_is_given_only_what_its_role_can_use() {
        let some = || vec!["alice".to_owned()];
        let refused = [
            new(Role::Gateway),
            NewToken { all_subjects: true, vouch: true, ..new(Role::Gateway) },
            NewToken { all_subjects: true, audiences: some(), ..new(Role::Gateway) },
            NewToken { subjects: some(), ..new(Role::Operator) },
            NewToken { policies: some(), ..new(Role::Admin) },
            NewToken { lifetime: Some(-1), ..new(Role::Admin) },
        ];
        for (index, token) in refused.into_iter().enumerate() {
            assert!(matches!(token.issue(0), Err(Error::Invalid(_))), "case {index}");
        }
        let (verifier, secret) = new(Role::Verifier).issue(0).unwrap();
        assert_eq!(verifier.policies, ["default", "strict"]);
        assert_eq!(verifier.hash, sha256(secret.as_bytes()));
    }
}
