//! Error rates and curves from scored trials. All rates are in percent.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde::Serialize;
use stridegate_engine::trust::Decision;

use crate::deployment::Outcome;

const RESAMPLES: usize = 400;

#[derive(Clone, Copy)]
pub(super) struct Trial {
    /// People and probes, by number.
    pub claimed: usize,
    pub actual: usize,
    pub probe: usize,
    /// False between two enrolled people, who are in each other's cohort. Those only rank.
    pub counts: bool,
    /// None is below every threshold.
    pub score: Option<f32>,
    pub confidence: f32,
    pub decision: Decision,
}

/// A figure with its 95% interval, from resampling people.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

#[derive(Debug, Serialize)]
pub struct Figures {
    pub genuine_trials: usize,
    pub impostor_trials: usize,
    pub eer: Estimate,
    /// The least sum of false accepts and false rejects.
    pub least_total_error: Estimate,
    /// False accepts at the tightest threshold that rejects no genuine trial.
    pub zero_frr: Estimate,
    /// Probes whose own subject scores highest among the enrolled.
    pub rank_1: Estimate,
    /// Under the default policy.
    pub false_accepts: f64,
    pub genuine_accepted: f64,
    pub genuine_rejected: f64,
    /// The cost of the confidences in bits: 0 is perfect, 1 is no information.
    pub cllr: f64,
}

/// What the report draws.
#[derive(Default)]
pub(super) struct Curves {
    /// False accepts and false rejects.
    pub det: Vec<(f64, f64)>,
    /// Rank, and the probes identified within it.
    pub cmc: Vec<(f64, f64)>,
    pub genuine_scores: Vec<f64>,
    pub impostor_scores: Vec<f64>,
    /// Stated confidence, and the share that was genuine at even prior odds.
    pub calibration: Vec<(f64, f64)>,
}

impl Trial {
    pub fn new((claimed, actual, probe): (usize, usize, usize), counts: bool, outcome: &Outcome) -> Self {
        let (confidence, decision) = (outcome.answer.confidence, outcome.answer.decision());
        Self { claimed, actual, probe, counts, score: outcome.score, confidence, decision }
    }

    pub fn is_genuine(&self) -> bool {
        self.claimed == self.actual
    }

    fn level(&self) -> f32 {
        self.score.unwrap_or(f32::MIN)
    }
}

impl Figures {
    pub(super) fn of(trials: &[Trial]) -> Self {
        let (sorted, ranks) = (counted(trials), ranks(trials));
        let people = trials.iter().map(|trial| trial.claimed.max(trial.actual) + 1).max().unwrap_or(1);
        let measure = |times: &[f64]| {
            let curve = det(&sorted, |trial| {
                times[trial.claimed] * if trial.is_genuine() { 1.0 } else { times[trial.actual] }
            });
            let ranked = |within: usize| {
                ranks
                    .iter()
                    .filter(|(_, rank)| *rank <= within)
                    .map(|(person, _)| times[*person])
                    .sum::<f64>()
            };
            let zero_frr =
                curve.iter().take_while(|(_, frr)| *frr == 0.0).last().map_or(100.0, |(far, _)| *far);
            let least_total = curve.iter().map(|(far, frr)| far + frr).fold(100.0, f64::min);
            [crossing(&curve), least_total, zero_frr, 100.0 * ranked(1) / ranked(usize::MAX)]
        };
        let mut random = Pcg64::seed_from_u64(1);
        let mut resample = || {
            let mut times = vec![0.0; people];
            (0..people).for_each(|_| times[random.random_range(..people)] += 1.0);
            measure(&times)
        };
        let (whole, resampled): (_, Vec<_>) =
            (measure(&vec![1.0; people]), (0..RESAMPLES).map(|_| resample()).collect());
        let [eer, least_total_error, zero_frr, rank_1] = std::array::from_fn(|figure| {
            let all: Vec<_> = resampled
                .iter()
                .map(|one| one[figure])
                .filter(|value| value.is_finite())
                .sorted_by(f64::total_cmp)
                .collect();
            let at =
                |share: f64| all.get((share * all.len() as f64) as usize).copied().unwrap_or(whole[figure]);
            Estimate { value: whole[figure], low: at(0.025), high: at(0.975) }
        });

        let (genuine, impostor): (Vec<_>, Vec<_>) = sorted.iter().copied().partition(Trial::is_genuine);
        let bits = |trials: &[Trial], right: fn(f64) -> f64| {
            trials.iter().map(|trial| -right(trial.confidence.into()).max(1e-6).log2()).sum::<f64>()
                / trials.len() as f64
        };
        Self {
            genuine_trials: genuine.len(),
            impostor_trials: impostor.len(),
            eer,
            least_total_error,
            zero_frr,
            rank_1,
            false_accepts: decided(&impostor, Decision::Accept),
            genuine_accepted: decided(&genuine, Decision::Accept),
            genuine_rejected: decided(&genuine, Decision::Reject),
            cllr: (bits(&genuine, |p| p) + bits(&impostor, |p| 1.0 - p)) / 2.0,
        }
    }
}

impl Curves {
    pub fn of(trials: &[Trial]) -> Self {
        let (sorted, ranks) = (counted(trials), ranks(trials));
        let (genuine, impostor): (Vec<_>, Vec<_>) = sorted.iter().copied().partition(Trial::is_genuine);
        let within = |rank: usize| {
            100.0 * ranks.iter().filter(|(_, own)| *own <= rank).count() as f64 / ranks.len() as f64
        };
        let gallery = trials.iter().map(|trial| trial.claimed).unique().count().div_ceil(2);
        let bin = |bin: usize| {
            let inside = |trial: &&Trial| ((trial.confidence * 10.0) as usize).min(9) == bin;
            let weigh = |trials: &[Trial]| {
                let (count, sum) = trials
                    .iter()
                    .filter(inside)
                    .fold((0.0, 0.0), |(n, sum), t| (n + 1.0, sum + f64::from(t.confidence)));
                (count, count / trials.len() as f64, sum / trials.len() as f64)
            };
            let (own, others) = (weigh(&genuine), weigh(&impostor));
            (own.0 + others.0 >= 10.0).then(|| {
                (100.0 * (own.2 + others.2) / (own.1 + others.1), 100.0 * own.1 / (own.1 + others.1))
            })
        };
        let scores =
            |trials: &[Trial]| trials.iter().filter_map(|trial| trial.score).map(f64::from).collect();
        Self {
            det: det(&sorted, |_| 1.0),
            cmc: (1..=gallery.max(2)).map(|rank| (rank as f64, within(rank))).collect(),
            genuine_scores: scores(&genuine),
            impostor_scores: scores(&impostor),
            calibration: (0..10).filter_map(bin).collect(),
        }
    }
}

pub(super) fn eer(trials: &[Trial]) -> f64 {
    crossing(&det(&counted(trials), |_| 1.0))
}

pub(super) fn decided(trials: &[Trial], decision: Decision) -> f64 {
    100.0 * trials.iter().filter(|trial| trial.decision == decision).count() as f64
        / trials.len().max(1) as f64
}

/// The trials that count, lowest score first.
fn counted(trials: &[Trial]) -> Vec<Trial> {
    trials
        .iter()
        .filter(|trial| trial.counts)
        .copied()
        .sorted_by(|a, b| a.level().total_cmp(&b.level()))
        .collect()
}

/// False accepts and false rejects at every threshold, loosest first.
fn det(sorted: &[Trial], weight: impl Fn(&Trial) -> f64) -> Vec<(f64, f64)> {
    let add = |sums: (f64, f64), trial: &Trial| match trial.is_genuine() {
        true => (sums.0, sums.1 + weight(trial)),
        false => (sums.0 + weight(trial), sums.1),
    };
    let (impostors, genuine) = sorted.iter().fold((0.0, 0.0), add);
    let below = sorted.chunk_by(|a, b| a.level() == b.level()).scan((0.0, 0.0), |sums, tied| {
        *sums = tied.iter().fold(*sums, add);
        Some(*sums)
    });
    [(0.0, 0.0)]
        .into_iter()
        .chain(below)
        .map(|sums| (100.0 * (1.0 - sums.0 / impostors), 100.0 * sums.1 / genuine))
        .collect()
}

/// Where false accepts and false rejects are equal.
fn crossing(curve: &[(f64, f64)]) -> f64 {
    let found = curve.iter().tuple_windows().find(|(_, (far, frr))| frr >= far);
    found.map_or(f64::NAN, |(before, after)| {
        let (ahead, behind) = (before.0 - before.1, after.1 - after.0);
        before.0 + (after.0 - before.0) * ahead / (ahead + behind)
    })
}

/// For each genuine probe: whose it is, and where they rank among those enrolled with them.
fn ranks(trials: &[Trial]) -> Vec<(usize, usize)> {
    let among_enrolled = trials.iter().filter(|trial| trial.is_genuine() || !trial.counts);
    let rank = |rivals: Vec<&Trial>| {
        let own = rivals.iter().find(|trial| trial.is_genuine())?;
        Some((own.actual, rivals.iter().filter(|trial| trial.level() >= own.level()).count()))
    };
    among_enrolled.into_group_map_by(|trial| trial.probe).into_values().filter_map(rank).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn trial(claimed: usize, actual: usize, probe: usize, score: f32) -> Trial {
        Trial {
            claimed,
            actual,
            probe,
            counts: true,
            score: Some(score),
            confidence: 0.5,
            decision: Decision::Inconclusive,
        }
    }

    #[test]
    fn one_score_on_the_wrong_side_of_four_is_a_quarter() {
        let genuine = [0.0, 3.0, 4.0, 5.0].into_iter().enumerate().map(|(n, score)| trial(n, n, n, score));
        let impostor = [-3.0, -2.0, -1.0, 1.0]
            .into_iter()
            .enumerate()
            .map(|(n, score)| trial(n, (n + 1) % 4, 4 + n, score));
        let figures = Figures::of(&genuine.chain(impostor).collect_vec());
        assert_eq!(figures.eer.value, 25.0);
        assert_eq!(figures.least_total_error.value, 25.0);
        assert_eq!(figures.zero_frr.value, 25.0);
        assert_eq!(figures.cllr, 1.0);
        assert!(figures.eer.low < 25.0 && figures.eer.high > 25.0);
    }

    #[test]
    fn a_probe_that_fits_another_subject_better_is_not_rank_one() {
        let rival = |claimed, actual, score| Trial { counts: false, ..trial(claimed, actual, actual, score) };
        let trials = [
            trial(0, 0, 0, 1.0),
            rival(1, 0, 2.0),
            trial(1, 1, 1, 1.0),
            rival(0, 1, 0.0),
            trial(0, 2, 2, 0.0),
        ];
        assert_eq!(Figures::of(&trials).rank_1.value, 50.0);
    }
}
