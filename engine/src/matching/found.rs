//! The strides that were found in an enrollment signal.

use itertools::Itertools;

use crate::{
    signal::RATE,
    stride::{Activity, Pace, Stride, WINDOW},
};

/// Strides in a stretch, which then spans about eight seconds. Less is a passing moment or a mistake of the gate.
const STRETCH: usize = 12;

const STAIRS_MARGIN: f32 = 0.4;
const REGULARITY_MARGIN: f32 = 0.1;

/// A stride, and the take it is in.
pub(super) struct FoundStride {
    pub take: usize,
    pub stride: Stride,
}

/// Some consecutive strides of one take, with their median pace and commonest activity.
pub(super) struct Stretch<'a> {
    pub strides: &'a [FoundStride],
    pub pace: Pace,
    pub activity: Activity,
}

pub(super) fn usable_seconds(found: &[FoundStride]) -> f32 {
    let added = |(before, next): (&FoundStride, &FoundStride)| match before.take == next.take {
        true => (next.stride.end - before.stride.end).min(WINDOW as i64),
        false => WINDOW as i64,
    };
    let first = found.first().map_or(0, |_| WINDOW as i64);
    (first + found.iter().tuple_windows().map(added).sum::<i64>()) as f32 / RATE as f32
}

pub(super) fn by_take(found: &[FoundStride]) -> impl Iterator<Item = &[FoundStride]> {
    found.chunk_by(|a, b| a.take == b.take)
}

pub(super) fn stretches(found: &[FoundStride]) -> Vec<Stretch<'_>> {
    let chunks = by_take(found).flat_map(|take| take.chunks(STRETCH));
    let mut all = chunks.filter(|strides| strides.len() >= STRETCH / 2).map(Stretch::of).collect_vec();
    // The gate takes some walks for stairs. Those that are least like them are walks, and so are any as even as that.
    let stairs = |stretch: &Stretch| mean_share(stretch.strides, Activity::Stairs);
    let regularity = |stretch: &Stretch| {
        median(stretch.strides.iter().map(|found| found.stride.harmonics.regularity)).unwrap_or(0.0)
    };
    let on_foot =
        all.iter().filter(|stretch| matches!(stretch.activity, Activity::Walking | Activity::Stairs));
    let level =
        on_foot.min_by(|a, b| stairs(a).total_cmp(&stairs(b))).map(|walk| (stairs(walk), regularity(walk)));
    let Some((least_stairs, walking_regularity)) = level else { return all };
    for stretch in all.iter_mut().filter(|stretch| stretch.activity == Activity::Stairs) {
        if stairs(stretch) < least_stairs + STAIRS_MARGIN
            || regularity(stretch) > walking_regularity - REGULARITY_MARGIN
        {
            stretch.activity = Activity::Walking;
        }
    }
    all
}

fn mean_share(strides: &[FoundStride], activity: Activity) -> f32 {
    strides.iter().map(|found| found.stride.votes.share(activity)).sum::<f32>() / strides.len() as f32
}

pub(super) fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let sorted = values.sorted_by(f32::total_cmp).collect_vec();
    sorted.get(sorted.len() / 2).copied()
}

impl<'a> Stretch<'a> {
    pub fn take(&self) -> usize {
        self.strides[0].take
    }

    fn of(strides: &'a [FoundStride]) -> Self {
        let middle = |value: fn(Pace) -> f32| {
            median(strides.iter().map(|found| value(found.stride.harmonics.pace))).unwrap_or(1.0)
        };
        let votes = |activity: &Activity| mean_share(strides, *activity);
        let activity = Activity::ALL.into_iter().max_by(|a, b| votes(a).total_cmp(&votes(b)));
        Self {
            strides,
            pace: Pace { period: middle(|pace| pace.period), vigour: middle(|pace| pace.vigour) },
            activity: activity.unwrap_or(Activity::Walking),
        }
    }
}
