//! Fits the calibration on people whom the rest of the population model has not seen.
//!
//! People are split in two. Each half is enrolled and probed under a model that was fitted to the other, once
//! with the gyroscope and once without, so that both let the same share of strangers in.

mod regression;
mod trials;

use std::sync::Arc;

use anyhow::Context;
use itertools::Itertools;
use rayon::prelude::*;
use stridegate_engine::{
    population::{Calibration, Example, Population, Scale},
    trust::{Policy, log_ratio},
};

use trials::{PROBE_SECONDS, Site};

/// The share of strangers' probes that pass the default policy's bar. It is well under what that promises, as
/// strangers elsewhere may be more alike, and have a whole walk to try.
const STRANGERS_PASSED: f32 = 0.004;

/// Single strides' scores are cut off, so the scale is found in steps.
const ROUNDS: usize = 2;

/// One half of the people, and the model that was fitted without them.
struct Fold<'a> {
    left_out: Vec<&'a str>,
    population: Population,
}

pub fn fit(examples: &[Example]) -> anyhow::Result<Calibration> {
    let people = examples.iter().map(|example| &*example.person).sorted().dedup().collect_vec();
    let fold = |half: usize| {
        let left_out = people.iter().copied().skip(half).step_by(2).collect_vec();
        let others = examples.iter().filter(|example| !left_out.contains(&&*example.person)).collect_vec();
        anyhow::Ok(Fold {
            population: Population::fit(&others).context("with half of the people left out")?,
            left_out,
        })
    };
    let folds: Vec<_> = (0..2).into_par_iter().map(fold).collect::<anyhow::Result<_>>()?;
    let accelerometer = fit_scale(examples, &folds, false)?.context(
        "the calibration needs six or more people of one data set, each with walks in two sessions",
    )?;
    Ok(Calibration { accelerometer, with_gyro: fit_scale(examples, &folds, true)? })
}

/// None if there are too few trials.
fn fit_scale(examples: &[Example], folds: &[Fold], with_gyro: bool) -> anyhow::Result<Option<Scale>> {
    let sites_under = |scale: &Scale| {
        let calibration = Calibration { accelerometer: scale.clone(), with_gyro: Some(scale.clone()) };
        let mut sites = Vec::new();
        for fold in folds {
            let population = Arc::new(fold.population.clone().calibrated(calibration.clone())?);
            sites.extend(Site::all(examples, &fold.left_out, &population, with_gyro));
        }
        anyhow::Ok(sites)
    };
    let rivalries: Vec<_> = sites_under(&Scale::default())?.par_iter().flat_map(Site::rivalries).collect();
    let Some(mut scale) = regression::stranger_levels(&rivalries) else { return Ok(None) };

    let log_ratio_a_score = log_ratio(0.01, PROBE_SECONDS) / 0.01;
    for _ in 0..ROUNDS {
        let (owners, mut strangers): (Vec<_>, Vec<_>) =
            sites_under(&scale)?.iter().flat_map(Site::trials).partition(|trial| trial.is_owner);
        if owners.is_empty() || strangers.is_empty() {
            return Ok(None);
        }
        strangers.sort_by(|a, b| b.score.total_cmp(&a.score));
        let passing = strangers[(strangers.len() as f32 * STRANGERS_PASSED) as usize].score;
        let steepness = regression::logistic_slope(&owners, &strangers) / log_ratio_a_score;
        let even_odds = passing - Policy::default().bar() / (log_ratio_a_score * steepness);
        scale.even_odds += even_odds / scale.slope;
        scale.slope *= steepness;
    }
    Ok(Some(scale))
}
