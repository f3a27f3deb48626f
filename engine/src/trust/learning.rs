//! Decides what a vouch may teach a model. Learning never has a lower bar than accepting.

use std::ops::Range;

use itertools::Itertools;

use super::{Evidence, Memory, Policy, Reason, Sketch, StreamScorer, observe_alone};
use crate::{
    Micros, SECOND,
    matching::{ENOUGH_SECONDS, Matcher},
    signal::{RATE, Recording, Take},
};

/// A match speaks for this much movement before it.
const MATCHED: Micros = 4 * SECOND;

/// A lookalike is accepted now and then. Only the subject is accepted for this share of a walk.
const LEAST_SHARE: f32 = 0.8;

#[derive(Debug, thiserror::Error)]
pub enum Unlearnable {
    #[error("part of the movement does not match the subject")]
    Mismatch,
    #[error("Verify accepted only {matched_seconds:.0} s of the {walked_seconds:.0} s that were walked")]
    TooLittleAccepted { matched_seconds: f32, walked_seconds: f32 },
}

/// The stretches to learn of all that a device sent during a vouch, if it is the subject's
/// throughout. `accepted` is the part that was accepted as it came, when replays could be told.
pub fn learnable(
    sent: &[Recording],
    accepted: &[Recording],
    matcher: &Matcher,
    policy: &Policy,
) -> Result<Vec<Take>, Unlearnable> {
    let mut walked_seconds = 0.0;
    for recording in sent {
        let seen = observe_alone(recording, matcher);
        if seen.usable && seen.resembles() != Some(true) {
            return Err(Unlearnable::Mismatch);
        }
        walked_seconds += seen.seconds();
    }
    let takes: Vec<_> = accepted.iter().map(|recording| matching_part(recording, matcher, policy)).collect();
    let matched_seconds = takes.iter().map(Take::ticks).sum::<usize>() as f32 / RATE as f32;
    if matched_seconds < ENOUGH_SECONDS.max(LEAST_SHARE * walked_seconds) {
        return Err(Unlearnable::TooLittleAccepted { matched_seconds, walked_seconds });
    }
    Ok(takes)
}

/// What matches under `policy` and under the shipped default, which an operator cannot loosen.
fn matching_part(recording: &Recording, matcher: &Matcher, policy: &Policy) -> Take {
    let (mut scorer, mut evidence, mut sketch) =
        (StreamScorer::default(), Evidence::default(), Sketch::default());
    let mut spans: Vec<Range<Micros>> = Vec::new();
    for second in recording.pieces(SECOND) {
        let seen = scorer.observe(&second, matcher, Memory::only(&mut sketch));
        let is_walking = seen.usable;
        evidence.absorb(seen);
        let summary = evidence.summary(matcher.model());
        let matches = |policy: &Policy| policy.judge(&summary, second.end()).reason == Reason::Match;
        if is_walking && matches(policy) && matches(&Policy::default()) {
            spans.push(second.start() - MATCHED..second.end() + 1);
        }
    }
    let mut matched = Recording::default();
    let joined =
        spans.into_iter().coalesce(|a, b| if b.start <= a.end { Ok(a.start..b.end) } else { Err((a, b)) });
    joined.for_each(|span| matched.extend(recording.slice(span)));
    as_enrolled(Take::from(&matched), matcher)
}

/// Names each position as the one that it was compared with, so that no new one is learned.
fn as_enrolled(take: Take, matcher: &Matcher) -> Take {
    let worn = take.positions().map(|(position, _)| position).collect_vec();
    let renamed = take.positions.into_iter().filter_map(|(position, runs)| {
        let template = matcher.template_for(position, &worn)?;
        Some((matcher.model().templates[template].coverage.position, runs))
    });
    Take { positions: renamed.unique_by(|(position, _)| *position).collect(), ..take }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        BodyPart,
        matching::{EnrolledStrides, Method, Model},
        population::Population,
        signal::Signal,
        simulate::Walker,
    };

    #[test]
    fn a_walk_that_was_accepted_only_now_and_then_teaches_nothing() {
        let (walker, population) = (Walker::new(1, [BodyPart::Pocket]), Population::shipped());
        let enrollment = EnrolledStrides::new(&Signal::from_iter([&walker.walk(0.0..30.0)]), &population);
        let model = Model::train(&enrollment, Method::Stride, &[], &population).unwrap();
        let matcher = Matcher::new(0, Arc::new(model), Arc::default(), population).unwrap();
        let is_learned = |accepted| {
            learnable(&[walker.walk(100.0..160.0)], &[walker.walk(accepted)], &matcher, &Policy::default())
                .is_ok()
        };
        assert!(is_learned(105.0..160.0) && !is_learned(120.0..160.0));
    }
}
