//! `TokenService`.

use std::sync::Arc;

use stridegate_proto::{self as api, timestamp, token_service_server::TokenService};
use tonic::Request;

use super::call::{Answer, answer, authorise, length};
use crate::{
    auth::{NewToken, ScopeChange, SigningKeys, Tokens},
    paging::PageRequest,
    role::Role,
    store::tokens::TokenRow,
};

pub(super) struct Service {
    pub tokens: Arc<Tokens>,
    pub signing_keys: Arc<SigningKeys>,
}

#[tonic::async_trait]
impl TokenService for Service {
    async fn create_token(
        &self,
        request: Request<api::CreateTokenRequest>,
    ) -> Answer<api::CreateTokenResponse> {
        let (by, request) = authorise(request)?;
        let given = request.token.unwrap_or_default();
        let new = NewToken {
            role: role(given.role()),
            name: given.name,
            subjects: given.subjects,
            all_subjects: given.all_subjects,
            policies: given.policies,
            audiences: given.audiences,
            inline: given.inline,
            vouch: given.vouch,
            present: given.present,
            rate_limit: given.rate_limit,
            lifetime: request.lifetime.map(length),
        };
        let (token, secret) = self.tokens.create(&by, new).await?;
        answer(api::CreateTokenResponse { token: Some(describe(token)), secret })
    }

    async fn list_tokens(&self, request: Request<api::ListTokensRequest>) -> Answer<api::ListTokensResponse> {
        let (by, request) = authorise(request)?;
        let page = self.tokens.list(&by, PageRequest::new(request.page_size, request.page_token)?).await?;
        answer(api::ListTokensResponse {
            tokens: page.items.into_iter().map(describe).collect(),
            next_page_token: page.next_token,
        })
    }

    async fn update_scope(
        &self,
        request: Request<api::UpdateScopeRequest>,
    ) -> Answer<api::UpdateScopeResponse> {
        let (by, request) = authorise(request)?;
        let api::UpdateScopeRequest { name, add, remove, add_audiences, remove_audiences } = request;
        let token = self
            .tokens
            .change_scope(&by, &name, ScopeChange { add, remove, add_audiences, remove_audiences })
            .await?;
        answer(api::UpdateScopeResponse { token: Some(describe(token)) })
    }

    async fn rotate_token(
        &self,
        request: Request<api::RotateTokenRequest>,
    ) -> Answer<api::RotateTokenResponse> {
        let (by, request) = authorise(request)?;
        let (overlap, lifetime) = (request.overlap.map(length), request.lifetime.map(length));
        let (token, secret) = self.tokens.rotate(&by, &request.name, overlap, lifetime).await?;
        answer(api::RotateTokenResponse { token: Some(describe(token)), secret })
    }

    async fn revoke_token(
        &self,
        request: Request<api::RevokeTokenRequest>,
    ) -> Answer<api::RevokeTokenResponse> {
        let (by, request) = authorise(request)?;
        self.tokens.revoke(&by, &request.name).await?;
        answer(api::RevokeTokenResponse {})
    }

    async fn rotate_signing_key(
        &self,
        request: Request<api::RotateSigningKeyRequest>,
    ) -> Answer<api::RotateSigningKeyResponse> {
        let (by, _) = authorise(request)?;
        let key = self.signing_keys.rotate(&by).await?;
        answer(api::RotateSigningKeyResponse { key_id: key.id, start_time: Some(timestamp(key.signs_from)) })
    }
}

fn role(given: api::Role) -> Option<Role> {
    match given {
        api::Role::Unspecified => None,
        api::Role::Gateway => Some(Role::Gateway),
        api::Role::Verifier => Some(Role::Verifier),
        api::Role::Operator => Some(Role::Operator),
        api::Role::Admin => Some(Role::Admin),
    }
}

fn describe(row: TokenRow) -> api::Token {
    let role = match row.role {
        Role::Gateway => api::Role::Gateway,
        Role::Verifier => api::Role::Verifier,
        Role::Operator => api::Role::Operator,
        Role::Admin => api::Role::Admin,
    };
    api::Token {
        role: role.into(),
        name: row.name,
        subjects: row.subjects,
        all_subjects: row.all_subjects,
        policies: row.policies,
        audiences: row.audiences,
        inline: row.inline,
        vouch: row.vouch,
        present: row.present,
        rate_limit: row.rate_limit as u32,
        expire_time: Some(timestamp(row.expires_at)),
    }
}
