//! Which subjects a caller may touch.
//!
//! The store gives a subject whom a caller named as [`Unchecked`], and only [`Scope::check`] gets them
//! out of that. So an operation that skips the check does not compile.

use std::{collections::HashSet, ops::Deref};

use crate::error::{Error, Result};

pub enum Scope {
    All,
    /// By their own names.
    Only(HashSet<String>),
}

/// Whatever belongs to one subject.
pub trait Named {
    /// Their own name, and never an alias.
    fn subject_name(&self) -> &str;
}

/// What was found, if anything, under a name or an alias.
pub struct Unchecked<T> {
    asked: String,
    found: Option<T>,
}

/// Proof that the caller may touch this subject.
#[derive(Clone)]
pub struct InScope<T>(T);

impl Scope {
    /// Outside the scope, a subject who exists and one who does not get the same refusal.
    pub fn check<T: Named>(&self, unchecked: Unchecked<T>) -> Result<InScope<T>> {
        match unchecked.found {
            Some(found) if self.covers(found.subject_name()) => Ok(InScope(found)),
            None if self.covers(&unchecked.asked) => Err(Error::UnknownSubject(unchecked.asked)),
            _ => Err(Error::OutOfScope),
        }
    }

    /// As [`Self::check`], where it is no fault that nobody has the name.
    pub fn check_if_found<T: Named>(&self, unchecked: Unchecked<T>) -> Result<Option<InScope<T>>> {
        match self.check(unchecked) {
            Err(Error::UnknownSubject(_)) => Ok(None),
            checked => checked.map(Some),
        }
    }

    pub fn covers(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}

impl<T> Unchecked<T> {
    pub fn new(asked: &str, found: Option<T>) -> Self {
        Self { asked: asked.to_owned(), found }
    }
}

impl<T> Deref for InScope<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Named> Named for &T {
    fn subject_name(&self) -> &str {
        T::subject_name(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Named for String {
        fn subject_name(&self) -> &str {
            self
        }
    }

    #[test]
    fn a_scope_goes_by_the_subjects_own_name_and_hides_who_exists() {
        let scope = Scope::Only(["alice".to_owned(), "newcomer".to_owned()].into());
        let refusal = |asked, found: Option<&str>| {
            scope.check(Unchecked::new(asked, found.map(str::to_owned))).err().map(|error| error.reason())
        };
        assert_eq!(refusal("alias", Some("alice")), None);
        assert_eq!(refusal("newcomer", None), Some("UNKNOWN_SUBJECT"));
        for (asked, found) in [("bob", Some("bob")), ("bob", None), ("newcomer", Some("bob"))] {
            assert_eq!(refusal(asked, found), Some("OUT_OF_SCOPE"));
        }
    }
}
