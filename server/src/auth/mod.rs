//! Who may do what: tokens, grants, quotas and the keys that sign.

mod access;
mod caller;
mod grant;
pub mod quotas;
mod rules;
mod signer;
mod signing;
mod tokens;

pub use access::{Access, token_hash};
pub use caller::Caller;
pub use grant::{Grant, Permission, may};
pub use rules::{DEFAULT_POLICY, unknown_policy};
pub use signing::{SigningKeys, new_signing_key};
pub use tokens::{NewToken, ScopeChange, Tokens, existing_token, new_admin_token};
