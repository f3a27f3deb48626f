//! Puts samples in order of time.
//!
//! Time can run backwards for two reasons. Rows delivered late fill a hole, and sorting mends
//! them. A clock that was set back runs over time that other samples already hold; sorting would
//! shuffle two stretches of movement together, so the later stretch is moved to after a gap.

use super::track::{LONGEST_STEP, Sample};

/// Fewer rising rows than this after a backward step are taken as delivered late.
const SHORTEST_STRETCH: usize = 10;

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
        if runs_over(leading, stretch) {
            let jump = leading[leading.len() - 1].at + 2 * LONGEST_STEP - stretch[0].at;
            stretch.iter_mut().for_each(|sample| sample.at += jump);
            shift += jump;
        }
        if stretch.len() >= SHORTEST_STRETCH {
            leading = stretch;
        }
    }
}

/// Whether `later` claims time that `earlier` already fills with other samples.
fn runs_over(earlier: &[Sample], later: &[Sample]) -> bool {
    let (Some(first), Some(last)) = (earlier.first(), earlier.last()) else { return false };
    let shared = first.at.max(later[0].at)..=last.at.min(later[later.len() - 1].at);
    let within = |samples: &[Sample]| {
        let from = samples.partition_point(|sample| sample.at < *shared.start());
        from..samples.partition_point(|sample| sample.at <= *shared.end()).max(from)
    };
    let (old, new) = (&earlier[within(earlier)], &later[within(later)]);
    let comparable = old.len().min(new.len()) >= SHORTEST_STRETCH && 2 * old.len() >= new.len();
    comparable && !old.contains(&new[new.len() / 2])
}
