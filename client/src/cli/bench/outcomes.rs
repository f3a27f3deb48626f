//! Counts outcomes and latencies.

use std::{cell::RefCell, collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;
use serde_json::{Value, json};
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Outcomes(RefCell<Counts>);

struct Counts {
    outcomes: BTreeMap<String, u64>,
    /// In microseconds: of answered calls, and of those that failed.
    latencies: [Histogram<u64>; 2],
    first_due: Option<Instant>,
    /// From then to the last outcome.
    took: Duration,
}

impl Default for Counts {
    fn default() -> Self {
        let histogram = || Histogram::new(3).expect("three digits are within the five allowed");
        Self {
            outcomes: BTreeMap::new(),
            latencies: [histogram(), histogram()],
            first_due: None,
            took: Duration::ZERO,
        }
    }
}

impl Outcomes {
    pub fn record(&self, due: Instant, outcome: Result<String, stridegate::Error>) {
        let counts = &mut *self.0.borrow_mut();
        counts.took = counts.first_due.get_or_insert(due).elapsed();
        counts.latencies[usize::from(outcome.is_err())] += due.elapsed().as_micros() as u64;
        *counts.outcomes.entry(outcome.unwrap_or_else(|error| format!("{:?}", error.code()))).or_default() +=
            1;
    }

    pub fn answered(&self) -> u64 {
        self.0.borrow().latencies[0].len()
    }

    /// Answers a second. A server that falls behind takes longer than was `planned`.
    pub fn rate(&self, planned: Duration) -> f64 {
        self.answered() as f64 / planned.max(self.0.borrow().took).as_secs_f64()
    }

    pub fn figures(&self, planned: Duration) -> Value {
        let Counts { outcomes, latencies: [answered, failed], .. } = &*self.0.borrow();
        let milliseconds = |of: &Histogram<u64>, share| {
            (!of.is_empty()).then(|| (of.value_at_quantile(share) / 10) as f64 / 100.0)
        };
        json!({
            "per_second": self.rate(planned).round(),
            "p50_ms": milliseconds(answered, 0.5),
            "p99_ms": milliseconds(answered, 0.99),
            "max_ms": milliseconds(answered, 1.0),
            "failed": failed.len(),
            "failed_p99_ms": milliseconds(failed, 0.99),
            "outcomes": outcomes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn late_answers_lower_the_rate() {
        let (outcomes, due) = (Outcomes::default(), Instant::now() - Duration::from_secs(20));
        (0..40).for_each(|_| outcomes.record(due, Ok("usable".into())));
        assert_eq!(outcomes.figures(Duration::from_secs(1))["per_second"], 2.0);
        assert_eq!(outcomes.figures(Duration::from_secs(40))["per_second"], 1.0);
    }
}
