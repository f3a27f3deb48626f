//! Puts the samples of a live source on this machine's clock, in the order in which they came.
//!
//! The source's clock may count from anywhere, so its first samples are taken to end now. So are
//! those after it jumps, but never before what came earlier.

use std::collections::{HashMap, VecDeque};

use stridegate_engine::{
    Micros, Position, SECOND,
    signal::{LONGEST_STEP, Recording, Sample, TICK, Track},
};

/// Deliveries that are known again if they are repeated, as MQTT may do.
const REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Timeline {
    /// What is added to the source's times.
    shift: Micros,
    /// The last of those times at each position, since the shift was set.
    last: HashMap<Position, Micros>,
    deliveries: VecDeque<(Position, Sample)>,
}

impl Timeline {
    pub fn is_empty(&self) -> bool {
        self.deliveries.is_empty()
    }

    /// A time of the last delivery's source, on this machine's clock.
    pub fn placed(&self, at: Micros) -> Micros {
        at.saturating_add(self.shift)
    }

    /// The stretches of a delivery, on this machine's clock. Some may lie in the future.
    pub fn place(&mut self, delivery: &Recording, now: Micros) -> Vec<Recording> {
        let Some(first) = delivery.tracks().first().map(|track| (track.position(), track.samples()[0]))
        else {
            return Vec::new();
        };
        if self.deliveries.contains(&first) {
            return Vec::new();
        }
        self.deliveries.truncate(REMEMBERED);
        self.deliveries.push_front(first);
        if self.last.is_empty() {
            self.shift = now - delivery.end();
        }
        let place = |stretch: Recording| {
            self.follow(&stretch, now - delivery.end(), now);
            let start = stretch.start() + self.shift;
            stretch.starting_at(start)
        };
        delivery.stretches().map(place).collect()
    }

    /// `ending_now` is the shift by which the stretch's delivery would end now.
    fn follow(&mut self, stretch: &Recording, ending_now: Micros, now: Micros) {
        let went_back = |track: &Track| {
            self.last.get(&track.position()).is_some_and(|last| track.start() < last - SECOND)
        };
        if let Some(last) = self.last.values().copied().max() {
            // Waiting out a gap that lies in the future would put the relay behind for good.
            let leapt_ahead =
                stretch.start() - last > LONGEST_STEP && stretch.start() + self.shift > now + SECOND;
            if leapt_ahead || stretch.tracks().iter().any(went_back) {
                self.shift = ending_now.max(last + self.shift + TICK - stretch.start());
                self.last.clear();
            }
        }
        self.last.extend(stretch.tracks().iter().map(|track| (track.position(), track.end())));
    }
}

#[cfg(test)]
mod tests {
    use stridegate_engine::{BodyPart, simulate::Walker};

    use super::*;

    /// Delivers a minute in quarter seconds as it happens, with its times passed through `clock`.
    /// Returns the samples as they were placed.
    fn relayed(clock: impl Fn(Micros) -> Micros, repeats: usize) -> Vec<Sample> {
        let (mut timeline, mut placed) = (Timeline::default(), Vec::new());
        for quarter in Walker::new(1, [BodyPart::Pocket]).walk(0.0..60.0).pieces(SECOND / 4) {
            let stamped =
                quarter.tracks()[0].samples().iter().map(|sample| Sample { at: clock(sample.at), ..*sample });
            let delivery =
                Recording::new(vec![Track::new(BodyPart::Pocket.into(), stamped.collect()).unwrap()])
                    .unwrap();
            for _ in 0..repeats {
                let stretches = timeline.place(&delivery, quarter.end());
                placed.extend(stretches.iter().flat_map(|stretch| stretch.tracks()[0].samples()));
            }
        }
        placed
    }

    #[test]
    fn whatever_the_clock_does_samples_keep_their_order_and_end_about_now() {
        let back = |at| if at < 20_100_000 { at } else { at - 3600 * SECOND };
        let ahead = |at| if at < 20_100_000 { at } else { at + 3600 * SECOND };
        let wrapping = |at| at % 5_120_000;
        let walked = relayed(|at| at, 1);
        for placed in [relayed(back, 1), relayed(ahead, 1), relayed(wrapping, 1), relayed(|at| at, 2)] {
            assert!(placed.iter().map(|sample| sample.value).eq(walked.iter().map(|sample| sample.value)));
            assert!(placed.is_sorted_by_key(|sample| sample.at));
            assert!((59 * SECOND..62 * SECOND).contains(&placed[placed.len() - 1].at));
        }
    }
}
