//! Puts samples in order of time.
//!
//! Time can run backwards for two reasons. Rows that are delivered late, or twice, are mended by
//! sorting. After a clock that was set back or a counter that wrapped, sorting would put the later
//! movement first, and whoever moved earlier would be judged last. So that stretch is moved to after
//! a gap instead.

use std::ops::RangeInclusive;

use super::sample::{LONGEST_STEP, Sample};
use crate::{Micros, SECOND};

/// Fewer rising rows than this say nothing of the time that they fill.
const SHORTEST_STRETCH: usize = 10;

/// Rows that span less than this cannot be scored, so it matters little where they are put.
const HARMLESS: Micros = 2 * SECOND;

pub(super) fn put_in_order(samples: &mut Vec<Sample>) {
    if !samples.is_sorted_by_key(|sample| sample.at) {
        if !is_shuffled(samples) {
            undo_clock_jumps(samples);
        }
        samples.sort_by_key(|sample| sample.at);
    }
    samples.dedup();
}

/// Whether the order of the rows says nothing, or is newest first. No clock goes back this often.
fn is_shuffled(samples: &[Sample]) -> bool {
    let steps_back = |by: Micros| samples.windows(2).filter(|pair| pair[0].at - pair[1].at > by).count();
    steps_back(HARMLESS) > 3 + samples.len() / 20 || steps_back(0) > samples.len() / 2
}

fn undo_clock_jumps(samples: &mut [Sample]) {
    let (mut shift, mut previous, mut latest) = (0, samples[0].at, samples[0].at);
    let mut leading: &[Sample] = &[];
    for stretch in samples.chunk_by_mut(|a, b| a.at <= b.at) {
        stretch.iter_mut().for_each(|sample| sample.at += shift);
        let has_jumped = !leading.is_empty() && follows_a_jump(leading, previous, stretch);
        if has_jumped {
            let jump = latest + 2 * LONGEST_STEP - stretch[0].at;
            stretch.iter_mut().for_each(|sample| sample.at += jump);
            shift += jump;
        }
        previous = end(stretch);
        latest = latest.max(previous);
        if leading.is_empty() || has_jumped || (stretch.len() >= SHORTEST_STRETCH && previous == latest) {
            leading = stretch;
        }
    }
}

/// `later` comes right after a row at the time `previous`.
fn follows_a_jump(earlier: &[Sample], previous: Micros, later: &[Sample]) -> bool {
    let start = later[0].at;
    let shared = earlier[0].at.max(start)..=end(earlier).min(end(later));
    let (old, new) = (within(earlier, &shared), within(later, &shared));
    if new.get(new.len() / 2).is_some_and(|sample| old.contains(sample)) {
        return false;
    }
    let runs_over = old.len().min(new.len()) >= SHORTEST_STRETCH && 2 * old.len() >= new.len();
    let catches_up = end(later) > previous && end(within(later, &(start..=previous))) - start <= HARMLESS;
    let fills_a_hole = !within(earlier, &(start - LONGEST_STEP..=start)).is_empty()
        && (old.len() <= 1 || later.len() >= SHORTEST_STRETCH);
    runs_over || (previous - start > HARMLESS && !catches_up && !fills_a_hole)
}

fn end(stretch: &[Sample]) -> Micros {
    stretch[stretch.len() - 1].at
}

fn within<'a>(stretch: &'a [Sample], span: &RangeInclusive<Micros>) -> &'a [Sample] {
    let from = stretch.partition_point(|sample| sample.at < *span.start());
    let to = stretch.partition_point(|sample| sample.at <= *span.end());
    &stretch[from..to.max(from)]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The row numbers in the order in which they are judged, given each row's time in fiftieths of
    /// a second.
    fn judged(times: impl IntoIterator<Item = i64>) -> Vec<usize> {
        let sample = |(row, time): (usize, i64)| Sample { at: time * 20_000, value: [row as f32; 3] };
        let mut samples = times.into_iter().enumerate().map(sample).collect();
        put_in_order(&mut samples);
        samples.iter().map(|sample| sample.value[0] as usize).collect()
    }

    #[test]
    fn rows_after_a_jump_stay_last() {
        let before_everything = judged((9000..9500).chain(0..500));
        let into_a_pause = judged((0..250).chain(9000..9250).chain(4000..4500));
        let just_after_the_start = judged((9000..9003).chain(0..997));
        let wrapping = judged((200..1200).map(|row| row % 256));
        let just_before_the_end = judged((9000..9997).chain(0..3));
        for order in [before_everything, into_a_pause, just_after_the_start, just_before_the_end, wrapping] {
            assert!(order.into_iter().eq(0..1000));
        }
    }

    #[test]
    fn swapped_rows_hide_no_jump() {
        let swapped = (0..500).map(|row| if row % 8 < 2 { row ^ 1 } else { row });
        let order = judged((9000..9500).chain(swapped));
        assert!(order[..500].iter().copied().eq(0..500));
    }

    #[test]
    fn rows_that_come_newest_first_are_turned_round() {
        assert!(judged((0..200).chain(900..1000).rev()).into_iter().eq((0..300).rev()));
    }

    #[test]
    fn a_late_block_goes_back_into_its_hole() {
        let order = judged((0..100).chain(400..500).chain(100..400));
        assert!(order.into_iter().eq((0..100).chain(200..500).chain(100..200)));
    }
}
