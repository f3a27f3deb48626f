//! Puts samples in order of time.
//!
//! Time can run backwards for two reasons. Rows that are delivered late, or twice, are mended by
//! sorting. After a clock that was set back or a counter that wrapped, sorting would put the later
//! movement first, and whoever moved earlier would be judged last. So that stretch is moved to after
//! a gap instead.

use std::ops::RangeInclusive;

use super::track::{LONGEST_STEP, Sample};
use crate::{Micros, SECOND};

/// Fewer rising rows than this after a backward step are taken as delivered late.
const SHORTEST_STRETCH: usize = 10;

/// Rows that span less than this cannot be scored, so it matters little where they are put.
const HARMLESS: Micros = 2 * SECOND;

pub(super) fn put_in_order(samples: &mut Vec<Sample>) {
    if !samples.is_sorted_by_key(|sample| sample.at) {
        undo_clock_jumps(samples);
        samples.sort_by_key(|sample| sample.at);
    }
    samples.dedup();
}

fn undo_clock_jumps(samples: &mut [Sample]) {
    let mut shift = 0;
    let mut leading: &[Sample] = &[];
    for stretch in samples.chunk_by_mut(|a, b| a.at <= b.at) {
        stretch.iter_mut().for_each(|sample| sample.at += shift);
        let is_long = stretch.len() >= SHORTEST_STRETCH;
        if is_long && !leading.is_empty() && follows_a_jump(leading, stretch) {
            let jump = end(leading) + 2 * LONGEST_STEP - stretch[0].at;
            stretch.iter_mut().for_each(|sample| sample.at += jump);
            shift += jump;
        }
        if leading.is_empty() || (is_long && end(stretch) >= end(leading)) {
            leading = stretch;
        }
    }
}

fn follows_a_jump(earlier: &[Sample], later: &[Sample]) -> bool {
    let start = later[0].at;
    let shared = earlier[0].at.max(start)..=end(earlier).min(end(later));
    let (old, new) = (within(earlier, &shared), within(later, &shared));
    let repeats = new.get(new.len() / 2).is_some_and(|sample| old.contains(sample));
    if repeats {
        return false;
    }
    let runs_over = old.len().min(new.len()) >= SHORTEST_STRETCH && 2 * old.len() >= new.len();
    let behind = within(later, &(start..=end(earlier)));
    let stays_behind = behind.len() >= SHORTEST_STRETCH && end(behind) - start > HARMLESS;
    let fills_a_hole = !within(earlier, &(start - LONGEST_STEP..=start)).is_empty();
    runs_over || (stays_behind && !fills_a_hole)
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
        for order in [before_everything, into_a_pause, just_after_the_start, wrapping] {
            assert!(order.into_iter().eq(0..1000));
        }
    }

    #[test]
    fn a_late_block_goes_back_into_its_hole() {
        let order = judged((0..100).chain(400..500).chain(100..400));
        assert!(order.into_iter().eq((0..100).chain(200..500).chain(100..200)));
    }
}
