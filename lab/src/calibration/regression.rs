//! The two regressions of the calibration.

use itertools::Itertools;
use nalgebra::{DMatrix, DVector, Matrix2, Vector2};
use stridegate_engine::{matching::Rivalry, population::Scale};

use super::trials::Trial;

/// Keeps the slope finite where owners and strangers do not overlap.
const RIDGE: f64 = 1e-4;

/// A part's level is drawn toward the mean of all, as if so many more people had shown that.
const PRIOR_PEOPLE: f32 = 10.0;

const NEWTON_STEPS: usize = 30;

/// Predicts the likeness to enrolled rivals from the part and the clues, by least squares.
pub(super) fn stranger_levels(by_person: &[Vec<Rivalry>]) -> Option<Scale> {
    let rivalries = by_person.concat();
    let parts = rivalries.iter().map(|rivalry| rivalry.part).sorted().dedup().collect_vec();
    let row = |rivalry: &Rivalry| {
        let at_part = parts.iter().map(|part| f32::from(*part == rivalry.part));
        rivalry.clues().into_iter().chain(at_part).map(f64::from).collect_vec()
    };
    let inputs = DMatrix::from_iterator(2 + parts.len(), rivalries.len(), rivalries.iter().flat_map(row));
    let levels =
        DVector::from_iterator(rivalries.len(), rivalries.iter().map(|rivalry| f64::from(rivalry.enrolled)));
    let weights = (&inputs * inputs.transpose()).cholesky()?.solve(&(inputs * levels)).cast::<f32>();

    let people_at =
        |part| by_person.iter().filter(|own| own.iter().any(|rivalry| rivalry.part == part)).count() as f32;
    let fitted = parts
        .into_iter()
        .zip(weights.iter().skip(2))
        .map(|(part, level)| (part, people_at(part), *level))
        .collect_vec();
    let mean = fitted.iter().map(|(_, people, level)| people * level).sum::<f32>()
        / fitted.iter().map(|(_, people, _)| people).sum::<f32>();
    let drawn_in =
        |(part, people, level)| (part, (people * level + PRIOR_PEOPLE * mean) / (people + PRIOR_PEOPLE));
    Some(Scale {
        by_clue: [weights[0], weights[1]],
        by_part: fitted.into_iter().map(drawn_in).collect(),
        ..Scale::default()
    })
}

/// The log-likelihood ratio for each unit of score, with owners and strangers weighing the same.
pub(super) fn logistic_slope(owners: &[Trial], strangers: &[Trial]) -> f32 {
    let mut line = Vector2::<f64>::zeros();
    for _ in 0..NEWTON_STEPS {
        let (mut gradient, mut curvature) = (line * RIDGE, Matrix2::identity() * RIDGE);
        for trials in [owners, strangers] {
            for trial in trials {
                let input = Vector2::new(f64::from(trial.score), 1.0);
                let predicted = 1.0 / (1.0 + (-line.dot(&input)).exp());
                gradient += input * (predicted - f64::from(trial.is_owner)) / trials.len() as f64;
                curvature += input * input.transpose() * predicted * (1.0 - predicted) / trials.len() as f64;
            }
        }
        line -= curvature.try_inverse().unwrap_or_default() * gradient;
    }
    line.x as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slope_is_that_of_the_likelihood_ratio() {
        // A score of one is four times as likely from an owner, and one of minus one from a stranger.
        let trials = |is_owner, usual: f32, count| {
            [usual, usual, usual, usual, -usual]
                .repeat(count)
                .into_iter()
                .map(|score| Trial { is_owner, score })
                .collect_vec()
        };
        assert!((logistic_slope(&trials(true, 1.0, 1), &trials(false, -1.0, 9)) - 4f32.ln()).abs() < 0.01);
    }
}
