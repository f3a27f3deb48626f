//! Who may do what: tokens, grants, scopes, quotas and the keys that sign.

mod access;
mod caller;
mod grant;
pub mod quotas;
mod role;
mod rules;
mod scope;
mod signer;
mod signing;
mod tokens;

pub use access::{Access, token_hash};
pub use caller::Caller;
pub use grant::{Grant, Permission, may};
pub use role::Role;
pub use rules::{DEFAULT_POLICY, unknown_policy};
pub use scope::{InScope, Named, Unchecked};
pub use signing::{SigningKeys, new_signing_key};
pub use tokens::{NewToken, ScopeChange, Tokens, existing_token, new_admin_token};
