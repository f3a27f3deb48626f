//! Follows whole walks, asking every second, as an SSO system that polls would.

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use stridegate_engine::{
    MINUTE, Micros, SECOND,
    device::{Analysis, Batch, Device, Scoring, Situation},
    matching::Matcher,
    signal::Recording,
    trust::Decision,
};

use super::{Fold, split::Split};

/// How long the owner walks before a takeover.
const BEFORE_TAKEOVER: Micros = 30 * SECOND;

const MOST_STRANGERS: usize = 20;

/// Times are medians in seconds, and none if over half never got there. Shares are in percent.
#[derive(Debug, Serialize)]
pub struct Continuous {
    /// The median length of the walks that were followed: a minute where the data has it.
    pub walk_seconds: Option<usize>,
    pub genuine_walks: usize,
    pub stranger_walks: usize,
    pub takeovers: usize,
    pub time_to_first_accept: Option<usize>,
    pub genuine_ever_rejected: f64,
    pub strangers_ever_accepted: f64,
    pub takeover_leaves_accept: Option<usize>,
    pub takeover_reaches_reject: Option<usize>,
}

impl Continuous {
    pub(super) fn measure(folds: &[Fold], split: &Split) -> Self {
        let walk = |name: &str, length: Micros| {
            let all = Recording::in_sequence(split.probe[name].iter().cloned());
            all.slice(all.start()..all.start() + length)
        };
        let subjects = folds.iter().flat_map(|fold| {
            fold.members.iter().filter_map(move |name| Some((fold, *name, fold.deployment.matcher(name)?)))
        });
        let follow_subject = |(fold, name, matcher): (&Fold, &str, &Matcher)| {
            let owner = walk(name, BEFORE_TAKEOVER);
            let held = follow(&owner, matcher);
            let strangers = split.people().filter(|other| !fold.members.contains(other)).take(MOST_STRANGERS);
            let strangers: Vec<_> = strangers.map(|other| walk(other, MINUTE)).collect();
            let take_over = |thief: &Recording| {
                follow(&Recording::in_sequence([owner.clone(), thief.clone()]), matcher).split_off(held.len())
            };
            let takeovers = strangers
                .iter()
                .filter(|_| held.last() == Some(&Decision::Accept))
                .map(take_over)
                .collect_vec();
            (
                follow(&walk(name, MINUTE), matcher),
                strangers.iter().map(|walk| follow(walk, matcher)).collect_vec(),
                takeovers,
            )
        };
        let all: Vec<_> = subjects.collect_vec().into_par_iter().map(follow_subject).collect();
        let (genuine, strangers, takeovers): (Vec<_>, Vec<_>, Vec<_>) = all.into_iter().multiunzip();
        let (strangers, takeovers) = (strangers.concat(), takeovers.concat());

        let ever = |walks: &[Vec<Decision>], decision| {
            100.0 * walks.iter().filter(|walk| walk.contains(&decision)).count() as f64
                / walks.len().max(1) as f64
        };
        let until = |walks: &[Vec<Decision>], reached: fn(&Decision) -> bool| {
            median(walks.iter().map(|walk| Some(walk.iter().position(reached)? + 1)))
        };
        Self {
            walk_seconds: median(genuine.iter().map(|walk| Some(walk.len()))),
            genuine_walks: genuine.len(),
            stranger_walks: strangers.len(),
            takeovers: takeovers.len(),
            time_to_first_accept: until(&genuine, |decision| *decision == Decision::Accept),
            genuine_ever_rejected: ever(&genuine, Decision::Reject),
            strangers_ever_accepted: ever(&strangers, Decision::Accept),
            takeover_leaves_accept: until(&takeovers, |decision| *decision != Decision::Accept),
            takeover_reaches_reject: until(&takeovers, |decision| *decision == Decision::Reject),
        }
    }
}

/// The decision after each second of `walk`, sent in one-second batches.
fn follow(walk: &Recording, matcher: &Matcher) -> Vec<Decision> {
    let (mut device, analysis) = (Device::default(), Analysis::Score(Scoring::alone(matcher)));
    let second = |(samples, sequence): (Recording, u64)| {
        let situation = Situation { now: samples.end(), ..Situation::default() };
        let batch = Batch { sequence, samples, ..Batch::default() };
        device.receive(&batch, &analysis, &situation).expect("sequence numbers rise");
        device.status.answer(&situation).decision()
    };
    walk.pieces(SECOND).zip(0..).map(second).collect()
}

/// None counts as longer than any time.
fn median(times: impl Iterator<Item = Option<usize>>) -> Option<usize> {
    let sorted: Vec<_> = times.sorted_by_key(|time| time.unwrap_or(usize::MAX)).collect();
    *sorted.get(sorted.len() / 2)?
}
