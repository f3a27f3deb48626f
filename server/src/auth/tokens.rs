//! Creates, rotates and revokes tokens.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use itertools::Itertools;
use rand::RngExt;
use stridegate_engine::Micros;
use stridegate_proto::{self as api, Role, timestamp};

use super::{App, Grant, may, text};
use crate::{
    clock::{DAY, HOUR},
    error::{Error, Result},
    store::{self, Db, tokens::TokenRow},
    vault::sha256,
};

const YEAR: Micros = 365 * DAY;
const LARGEST_SCOPE: usize = 10_000;
const MOST_AUDIENCES: usize = 100;

type Admin = Grant<may::Administer>;

/// Gives the token `admin` a new secret, which is returned, and ends the old one.
pub async fn new_admin_token(db: &mut Db, now: Micros) -> Result<String> {
    let token = api::Token { name: "admin".into(), role: Role::Admin.into(), ..Default::default() };
    let mut row = checked(token)?;
    let secret = renew(&mut row, now + YEAR);
    store::tokens::save(db, &row, true).await?;
    Ok(secret)
}

impl App {
    pub async fn create_token(
        &self,
        by: &Admin,
        request: api::CreateTokenRequest,
    ) -> Result<api::CreateTokenResponse> {
        let mut row = checked(request.token.unwrap_or_default())?;
        let secret = renew(&mut row, self.expiry(request.lifetime)?);
        let mut tx = self.store.begin().await?;
        let policies = store::policies::all(&mut tx).await?;
        if let Some(unknown) =
            row.policies.iter().find(|name| policies.iter().all(|policy| policy.name != **name))
        {
            return Err(super::policies::unknown(unknown));
        }
        if !store::tokens::save(&mut tx, &row, false).await? {
            return Err(Error::Exists(format!(
                "a token {:?} exists; rotate or revoke it, or use another name",
                row.name
            )));
        }
        self.audit(&mut tx, &by.name, "token.create", &*row.name, row.role.clone()).await?;
        self.commit_access_change(tx).await?;
        Ok(api::CreateTokenResponse { token: Some(describe(row)), secret })
    }

    pub async fn list_tokens(
        &self,
        _: &Admin,
        request: api::ListTokensRequest,
    ) -> Result<api::ListTokensResponse> {
        let (page, after) =
            (text::Page::of(request.page_size), text::note("page_token", &request.page_token, 64)?);
        let mut rows = store::tokens::page(&mut *self.store.connection().await?, after, page.fetch()).await?;
        let next_page_token = page.close(&mut rows, |row| row.name.clone());
        Ok(api::ListTokensResponse { tokens: rows.into_iter().map(describe).collect(), next_page_token })
    }

    pub async fn update_scope(
        &self,
        by: &Admin,
        request: api::UpdateScopeRequest,
    ) -> Result<api::UpdateScopeResponse> {
        let (added, removed) = (scope(request.add)?, scope(request.remove)?);
        let mut tx = self.store.begin().await?;
        let mut row = existing(&mut tx, &request.name).await?;
        if row.all_subjects && !(added.is_empty() && removed.is_empty()) {
            return Err(Error::Invalid("the token has all subjects; create one with a scope instead".into()));
        }
        row.audiences.retain(|audience| !request.remove_audiences.contains(audience));
        row.audiences = audiences(&row.role, [row.audiences, request.add_audiences].concat())?;
        let detail =
            format!("added {}, removed {}, audiences {}", added.len(), removed.len(), row.audiences.len());
        row.subjects.retain(|subject| removed.binary_search(subject).is_err());
        row.subjects = scope([row.subjects, added].concat())?;
        store::tokens::save(&mut tx, &row, true).await?;
        store::devices::orphan(&mut tx, &row.name, Some(&removed)).await?;
        store::enrollments::hold_vouches(&mut tx, &row.name, Some(&removed)).await?;
        self.audit(&mut tx, &by.name, "token.scope", &*row.name, detail).await?;
        self.commit_access_change(tx).await?;
        Ok(api::UpdateScopeResponse { token: Some(describe(row)) })
    }

    pub async fn rotate_token(
        &self,
        by: &Admin,
        request: api::RotateTokenRequest,
    ) -> Result<api::RotateTokenResponse> {
        let overlap = text::duration("overlap", request.overlap, HOUR, 30 * DAY)?;
        let mut tx = self.store.begin().await?;
        let mut row = existing(&mut tx, &request.name).await?;
        row.previous_hash = Some(row.hash.clone());
        row.previous_expires_at = row.expires_at.min(self.clock.now() + overlap);
        let secret = renew(&mut row, self.expiry(request.lifetime)?);
        store::tokens::save(&mut tx, &row, true).await?;
        self.audit(&mut tx, &by.name, "token.rotate", &*row.name, String::new()).await?;
        self.commit_access_change(tx).await?;
        Ok(api::RotateTokenResponse { token: Some(describe(row)), secret })
    }

    pub async fn revoke_token(
        &self,
        by: &Admin,
        request: api::RevokeTokenRequest,
    ) -> Result<api::RevokeTokenResponse> {
        let mut tx = self.store.begin().await?;
        let row = existing(&mut tx, &request.name).await?;
        if row.name == by.name {
            return Err(Error::Invalid(
                "a token cannot revoke itself; rotate it, or use another admin's".into(),
            ));
        }
        store::tokens::delete(&mut tx, &row.name).await?;
        store::devices::orphan(&mut tx, &row.name, None).await?;
        store::enrollments::hold_vouches(&mut tx, &row.name, None).await?;
        self.audit(&mut tx, &by.name, "token.revoke", &*row.name, String::new()).await?;
        self.commit_access_change(tx).await?;
        tracing::info!(token = row.name, "revoked");
        Ok(api::RevokeTokenResponse {})
    }

    fn expiry(&self, lifetime: Option<prost_types::Duration>) -> Result<Micros> {
        Ok(self.clock.now() + text::duration("lifetime", lifetime, YEAR, 10 * YEAR)?)
    }
}

pub(super) async fn existing(db: &mut Db, name: &str) -> Result<TokenRow> {
    let row = store::tokens::by_name(db, text::label("a token's name", name)?).await?;
    row.ok_or_else(|| Error::NotFound(format!("there is no token {name:?}; see `stridegate token list`")))
}

/// The secret is 256 random bits, so a fast hash is enough to store it by.
fn renew(row: &mut TokenRow, expires_at: Micros) -> String {
    let secret = format!("sg_{}", BASE64_URL_SAFE_NO_PAD.encode(rand::rng().random::<[u8; 32]>()));
    (row.hash, row.expires_at) = (sha256(secret.as_bytes()).to_vec(), expires_at);
    secret
}

fn checked(token: api::Token) -> Result<TokenRow> {
    let (role, scoped) = (token.role(), !token.subjects.is_empty());
    let fault = match role {
        Role::Unspecified => Some("give a role: gateway, verifier, operator or admin"),
        _ if scoped && token.all_subjects => Some("give either subjects or all subjects, not both"),
        Role::Gateway if !scoped && !token.all_subjects => {
            Some("a gateway needs a scope: --subject ID, or --all-subjects")
        }
        Role::Gateway if token.inline || token.vouch => Some("a gateway cannot verify or vouch"),
        Role::Operator | Role::Admin if scoped => Some("only a gateway or a verifier can have a scope"),
        _ if role != Role::Verifier && !token.policies.is_empty() => Some("only a verifier has policies"),
        _ => None,
    };
    if let Some(fault) = fault {
        return Err(Error::Invalid(fault.into()));
    }
    let policies = match role {
        Role::Verifier if token.policies.is_empty() => vec!["default".into(), "strict".into()],
        _ => token.policies.into_iter().unique().collect(),
    };
    let rate_limit = match (token.rate_limit, role) {
        (0, Role::Gateway) => 2000,
        (0, Role::Admin) => 200_000,
        (0, _) => 20_000,
        (given, _) => given.min(1_000_000) as i32,
    };
    Ok(TokenRow {
        name: text::label("a token's name", &token.name)?.to_owned(),
        role: role.name(),
        audiences: audiences(&role.name(), token.audiences)?,
        all_subjects: !scoped,
        subjects: scope(token.subjects)?,
        policies,
        inline: token.inline,
        vouch: token.vouch,
        rate_limit,
        ..TokenRow::default()
    })
}

fn audiences(role: &str, given: Vec<String>) -> Result<Vec<String>> {
    given.iter().try_for_each(|audience| text::name("an audience", audience, 500).map(drop))?;
    let audiences = given.into_iter().unique().collect_vec();
    if Role::named(role) == Some(Role::Gateway) && !audiences.is_empty() {
        return Err(Error::Invalid("a gateway cannot verify, so it has no audiences".into()));
    }
    if audiences.len() > MOST_AUDIENCES {
        return Err(Error::TooLarge(format!("a token has at most {MOST_AUDIENCES} audiences")));
    }
    Ok(audiences)
}

/// Checked and sorted.
fn scope(mut subjects: Vec<String>) -> Result<Vec<String>> {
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

fn describe(row: TokenRow) -> api::Token {
    api::Token {
        role: Role::named(&row.role).unwrap_or_default().into(),
        name: row.name,
        subjects: row.subjects,
        all_subjects: row.all_subjects,
        policies: row.policies,
        audiences: row.audiences,
        inline: row.inline,
        vouch: row.vouch,
        rate_limit: row.rate_limit as u32,
        expire_time: Some(timestamp(row.expires_at)),
    }
}
