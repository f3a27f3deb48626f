//! Divides each person's recordings into enrollment and probes that never share a moment.

use std::collections::BTreeMap;

use itertools::Itertools;
use stridegate_engine::{SECOND, signal::Recording, stride::Activity};
use stridegate_recordings::datasets::Entry;

type Recordings = BTreeMap<String, Vec<Recording>>;

#[derive(Default)]
pub(super) struct Split {
    pub enroll: Recordings,
    pub probe: Recordings,
}

/// What a recording is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Enroll,
    Probe,
    Neither,
}

/// What each half of a session is for: of the first fitting, then of later ones.
pub(super) struct Plan {
    pub first: [Use; 2],
    pub later: [Use; 2],
}

pub(super) const LATER_SESSION: Plan = Plan { first: [Use::Enroll; 2], later: [Use::Probe; 2] };
pub(super) const SAME_SESSION: Plan = Plan { first: [Use::Enroll, Use::Probe], later: [Use::Neither; 2] };

/// The study's own split, of walks only, and how it is made.
pub(super) fn main(entries: &[Entry]) -> (&'static str, Split) {
    hardest(entries, is_walk)
}

/// By session where there are several, and otherwise by time.
pub(super) fn hardest(entries: &[Entry], wanted: fn(&Entry) -> bool) -> (&'static str, Split) {
    match Split::new(entries, wanted, &LATER_SESSION) {
        split if split.people().count() >= 2 => {
            ("enrolled in the first session, probed in later ones", split)
        }
        _ => (
            "enrolled on the first half of each walk, probed on the second",
            Split::new(entries, wanted, &SAME_SESSION),
        ),
    }
}

/// A free walk, and not one on a treadmill.
pub(super) fn is_walk(entry: &Entry) -> bool {
    entry.gait() == Some(Activity::Walking) && !["treadmill", "incline"].contains(&entry.activity.as_str())
}

impl Split {
    pub fn new(entries: &[Entry], wanted: fn(&Entry) -> bool, plan: &Plan) -> Self {
        let mut split = Self::default();
        for (name, own) in
            entries.iter().filter(|entry| wanted(entry)).into_group_map_by(|entry| &entry.subject)
        {
            // `day1-left` and `day1-right` may have been recorded together, so they are one fitting.
            let visit =
                |entry: &Entry| entry.session.split(['-', '_', ' ']).next().unwrap_or_default().to_owned();
            let by_visit = !own.iter().map(|entry| visit(entry)).all_equal();
            let is_first = |entry: &Entry| {
                if by_visit { visit(entry) == visit(own[0]) } else { entry.session == own[0].session }
            };
            let groups = own.iter().into_group_map_by(|entry| (&entry.session, &entry.activity));
            for (_, group) in groups.into_iter().sorted_by_key(|(key, _)| *key) {
                let uses = if is_first(group[0]) { plan.first } else { plan.later };
                let recordings = group.iter().map(|entry| entry.recording.clone()).collect_vec();
                let parts = if uses[0] == uses[1] { [recordings, Vec::new()] } else { halves(recordings) };
                for (used, part) in uses.into_iter().zip(parts) {
                    match used {
                        Use::Enroll => split.enroll.entry(name.clone()).or_default().extend(part),
                        Use::Probe => split.probe.entry(name.clone()).or_default().extend(part),
                        Use::Neither => {}
                    }
                }
            }
        }
        split
    }

    /// Those who have both an enrollment and probes, by name.
    pub fn people(&self) -> impl Iterator<Item = &str> {
        self.enroll.keys().filter(|name| self.probe.contains_key(*name)).map(String::as_str)
    }

    pub fn map(
        &self,
        enroll: impl Fn(&Recording) -> Recording,
        probe: impl Fn(&Recording) -> Recording,
    ) -> Self {
        fn each(all: &Recordings, change: impl Fn(&Recording) -> Recording) -> Recordings {
            all.iter().map(|(name, own)| (name.clone(), own.iter().map(&change).collect())).collect()
        }
        Self { enroll: each(&self.enroll, enroll), probe: each(&self.probe, probe) }
    }
}

/// By recordings if there are several, and otherwise by time, with a second left out between.
fn halves(mut recordings: Vec<Recording>) -> [Vec<Recording>; 2] {
    if let [whole] = &recordings[..] {
        let middle = whole.start().midpoint(whole.end());
        return [whole.start()..middle, middle + SECOND..whole.end() + 1].map(|span| vec![whole.slice(span)]);
    }
    let later = recordings.split_off(recordings.len().div_ceil(2));
    [recordings, later]
}
