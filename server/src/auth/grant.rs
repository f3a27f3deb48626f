//! Who may do what.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use stridegate_proto::Role;

use super::Caller;
use crate::error::{Error, Result};

pub trait Permission {
    /// What a token needs, for the refusal.
    const NEEDS: &'static str;

    /// An admin may do everything, and is not asked.
    fn is_held_by(caller: &Caller) -> bool;
}

/// Proof that a caller holds the permission `P`.
pub struct Grant<P>(Arc<Caller>, PhantomData<fn() -> P>);

/// The permissions.
pub mod may {
    use super::{Caller, Permission, Role};

    macro_rules! permissions {
        ($($name:ident needs $needs:literal: |$caller:pat_param| $rule:expr;)*) => {$(
            pub enum $name {}

            impl Permission for $name {
                const NEEDS: &'static str = $needs;

                fn is_held_by($caller: &Caller) -> bool {
                    $rule
                }
            }
        )*};
    }

    permissions! {
        Ingest needs "the role gateway": |caller| caller.role == Role::Gateway;
        Verify needs "the role verifier or operator": |caller| matches!(caller.role, Role::Verifier | Role::Operator);
        VerifyInline needs "the permission inline (token create --inline)": |caller| caller.inline;
        Vouch needs "the permission vouch (token create --vouch)": |caller| caller.vouch || caller.role == Role::Operator;
        Operate needs "the role operator": |caller| caller.role == Role::Operator;
        Administer needs "the role admin": |_| false;
    }
}

impl Caller {
    pub fn grant<P: Permission>(self: &Arc<Self>) -> Result<Grant<P>> {
        if self.role == Role::Admin || P::is_held_by(self) {
            Ok(Grant(self.clone(), PhantomData))
        } else {
            Err(Error::Forbidden(P::NEEDS))
        }
    }

    pub(super) fn covers(&self, subject: &str) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.contains(subject))
    }

    /// The subject that was `found` under the name or alias `asked`. Outside the caller's scope,
    /// one that exists and one that does not get the same refusal.
    pub(super) fn sees<T>(&self, asked: &str, found: Option<T>, name: impl Fn(&T) -> &str) -> Result<T> {
        match found {
            Some(found) if self.covers(name(&found)) => Ok(found),
            None if self.covers(asked) => Err(Error::UnknownSubject(asked.to_owned())),
            _ => Err(Error::OutOfScope),
        }
    }

    /// The policy to use when the caller asks for `asked`, which may be empty.
    pub(super) fn policy<'a>(&'a self, asked: &'a str) -> Result<&'a str> {
        let allowed = |name: &str| self.role != Role::Verifier || self.policies.iter().any(|own| own == name);
        match asked {
            "" if allowed("default") => Ok("default"),
            "" => self.policies.first().map(String::as_str).ok_or(Error::Forbidden("a policy")),
            _ if allowed(asked) => Ok(asked),
            _ => Err(Error::Forbidden("that policy (token create --policy)")),
        }
    }
}

impl<P> Deref for Grant<P> {
    type Target = Arc<Caller>;

    fn deref(&self) -> &Arc<Caller> {
        &self.0
    }
}
