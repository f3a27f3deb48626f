//! Checks that an addition is the subject's own movement.

use stridegate_engine::{
    Micros, SECOND,
    matching::{Matcher, Owner},
    signal::Recording,
    trust::observe_alone,
};

use crate::error::{Error, Result};

/// How much of a recording is compared with each member of the cohort.
const GLANCE: Micros = 30 * SECOND;

/// Why an addition needs an operator's override.
pub(super) struct Objection {
    pub why: &'static str,
    /// Whom it matches instead. The operator is told; the subject's own records must not name them.
    pub likest: Option<Owner>,
}

/// Each of `takes` must match on its own.
pub(super) fn object(takes: &[Recording], subject: Owner, matcher: &Matcher) -> Result<Option<Objection>> {
    let mut has_movement = false;
    for take in takes {
        let seen = observe_alone(take, matcher);
        has_movement |= seen.usable;
        let why = match seen.resembles() {
            _ if !seen.usable => continue,
            Some(true) => continue,
            Some(false) => "the addition does not match the subject",
            None => "the addition holds another activity or position, so it cannot be checked",
        };
        return Ok(Some(Objection { why, likest: likest_other(take, subject, matcher) }));
    }
    if has_movement {
        Ok(None)
    } else {
        Err(Error::TooLittleMovement("the addition holds no usable movement".into()))
    }
}

fn likest_other(take: &Recording, subject: Owner, matcher: &Matcher) -> Option<Owner> {
    let glance = take.slice(take.start()..take.start() + GLANCE);
    let mut matches = Vec::new();
    for (other, model) in matcher.cohort().members().iter().filter(|(other, _)| *other != subject) {
        let Some(rival) = matcher.of_rival(*other) else {
            continue;
        };
        let seen = observe_alone(&glance, &rival);
        if seen.resembles() == Some(true) {
            matches.push((seen.summary(model).score().unwrap_or(0.0), *other));
        }
    }
    matches.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, other)| other)
}
