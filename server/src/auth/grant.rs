//! Permissions. Each operation takes a [`Grant`], which only a caller who holds its permission can
//! obtain, so a handler that skips the check does not compile.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use super::caller::Caller;
use crate::{
    error::{Error, Result},
    role::Role,
};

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
        VerifyInline needs "the permission inline": |caller| caller.inline;
        Vouch needs "the permission vouch": |caller| caller.vouch || caller.role == Role::Operator;
        VouchPresent needs "the permission present": |caller| caller.present;
        Operate needs "the role operator": |caller| caller.role == Role::Operator;
        Administer needs "the role admin": |_| false;
    }
}

impl<P: Permission> Grant<P> {
    pub fn of(caller: &Arc<Caller>) -> Result<Self> {
        if caller.role == Role::Admin || P::is_held_by(caller) {
            Ok(Self(caller.clone(), PhantomData))
        } else {
            Err(Error::Forbidden(P::NEEDS))
        }
    }
}

impl<P> Deref for Grant<P> {
    type Target = Arc<Caller>;

    fn deref(&self) -> &Arc<Caller> {
        &self.0
    }
}
