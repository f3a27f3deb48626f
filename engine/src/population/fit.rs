//! Fits the population model to labelled recordings.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hasher},
};

use itertools::Itertools;
use nalgebra::{DMatrix, DVector};

use super::Population;
use crate::{
    BodyPart,
    matching::{Pattern, PatternGroup, cluster},
    signal::{Recording, Sample, Take, Track},
    stride::{
        Activity, Gate, GateFeatures, Harmonics, Projection, RAW_TRAITS, TRAITS, Window, raw_traits,
        window_ends,
    },
};

/// Typical strides that are kept.
const CENTRES: usize = 32;

/// A typical stride averages at least this many people, so that none can be recognised in it.
const PEOPLE_A_CENTRE: usize = 3;

/// The share of the within-person covariance that is replaced by an even one. The recordings are of
/// one day, and would otherwise make the model trust whatever does not change within a day.
const SHRINKAGE: f64 = 0.3;

/// Less regular windows of a walk are its turns and stops; they teach the gate nothing.
const STEADY: f32 = 0.3;

/// A recording of one person doing one thing. Without an activity it is movement that is not gait.
pub struct Example {
    /// The data set it is from.
    pub source: String,
    pub person: String,
    pub activity: Option<Activity>,
    pub recording: Recording,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotFit {
    #[error("the recordings need gait of {PEOPLE_A_CENTRE} or more people, and some other movement")]
    TooLittle,
    #[error("the gate could not be fitted: {0}")]
    Gate(#[from] linfa::Error),
    #[error(transparent)]
    Encoding(#[from] postcard::Error),
}

/// One person's strides in one activity at one part.
type Groups<'a> = BTreeMap<(&'a str, &'a str, Activity, BodyPart), Vec<Harmonics>>;

impl Population {
    pub fn fit(examples: &[Example]) -> Result<Self, CannotFit> {
        let mut groups = Groups::new();
        let mut gate_examples = Vec::new();
        for example in examples {
            let steady = |(_, stride): &(BodyPart, Harmonics)| {
                example.activity.is_none() || stride.regularity > STEADY
            };
            let labelled =
                |(part, stride): &(BodyPart, Harmonics)| (GateFeatures::of(stride, *part), example.activity);
            let weightless = rhythms(&without_gravity(&example.recording));
            gate_examples.extend(weightless.into_iter().filter(steady).step_by(3).map(|s| labelled(&s)));
            for stride in rhythms(&example.recording).into_iter().filter(steady) {
                gate_examples.push(labelled(&stride));
                if let Some(activity) = example.activity {
                    groups
                        .entry((&example.person, &example.source, activity, stride.0))
                        .or_default()
                        .push(stride.1);
                }
            }
        }
        groups.retain(|_, strides| strides.len() >= 20);
        let people = groups.keys().map(|(person, ..)| person).unique().count();
        if people < PEOPLE_A_CENTRE || gate_examples.iter().all(|(_, activity)| activity.is_some()) {
            return Err(CannotFit::TooLittle);
        }

        let projection = fit_projection(&groups).ok_or(CannotFit::TooLittle)?;
        let typical = PatternGroup::all(&centres(&groups, &projection));
        let mut population = Self { id: 0, gate: Gate::fit(&gate_examples)?, projection, groups: typical };
        let mut hasher = DefaultHasher::new();
        hasher.write(&population.to_bytes()?);
        population.id = hasher.finish() as u32;
        Ok(population)
    }
}

fn rhythms(recording: &Recording) -> Vec<(BodyPart, Harmonics)> {
    let mut found = Vec::new();
    for (position, runs) in Take::from(recording).positions() {
        for run in runs {
            let strides = window_ends(run.ticks()).filter_map(|end| Harmonics::of(&Window::new(run, end)));
            found.extend(strides.map(|stride| (position.part(), stride)));
        }
    }
    found
}

/// As a device that takes gravity out would have recorded it, so that the gate knows those too.
fn without_gravity(recording: &Recording) -> Recording {
    let filtered = |track: &Track| {
        let follow = 0.5 / track.rate().max(1.0);
        let mut gravity = track.samples()[0].value;
        let sample = |sample: &Sample| {
            gravity = std::array::from_fn(|i| gravity[i] + follow * (sample.value[i] - gravity[i]));
            Sample { value: std::array::from_fn(|i| sample.value[i] - gravity[i]), ..*sample }
        };
        Track::new(track.position(), track.samples().iter().map(sample).collect()).ok()
    };
    Recording::new(recording.tracks().iter().filter_map(filtered).collect()).unwrap_or_default()
}

/// Linear discriminant analysis: whitens the spread within people, and keeps the directions of
/// most spread between them.
fn fit_projection(groups: &Groups) -> Option<Projection> {
    let mut within = DMatrix::<f64>::zeros(RAW_TRAITS, RAW_TRAITS);
    let mut means = Vec::new();
    for strides in groups.values() {
        let values = strides.iter().flat_map(raw_traits).map(f64::from);
        let (mean, covariance) = spread(DMatrix::from_iterator(RAW_TRAITS, strides.len(), values));
        within += covariance / groups.len() as f64;
        means.push(mean);
    }
    let (mean, between) = spread(DMatrix::from_columns(&means));
    let even = DMatrix::identity(RAW_TRAITS, RAW_TRAITS) * within.trace() / RAW_TRAITS as f64;
    let whitening = (within * (1.0 - SHRINKAGE) + even * SHRINKAGE).cholesky()?.l().try_inverse()?;
    let eigen = (&whitening * between * whitening.transpose()).symmetric_eigen();
    let widest: Vec<usize> = (0..RAW_TRAITS)
        .sorted_by(|a, b| eigen.eigenvalues[*b].total_cmp(&eigen.eigenvalues[*a]))
        .take(TRAITS)
        .collect();
    let weights = whitening.transpose() * eigen.eigenvectors.select_columns(&widest);
    let row = |raw: usize| (mean[raw] as f32, std::array::from_fn(|kept| weights[(raw, kept)] as f32));
    Some(Projection::new((0..RAW_TRAITS).map(row)))
}

/// The mean and the covariance of a matrix's columns.
fn spread(mut columns: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let mean = columns.column_mean();
    columns.column_iter_mut().for_each(|mut column| column -= &mean);
    let covariance = &columns * columns.transpose() / columns.ncols() as f64;
    (mean, covariance)
}

fn centres(groups: &Groups, projection: &Projection) -> Vec<Pattern> {
    let (mut people, mut typical) = (Vec::new(), Vec::new());
    for ((person, ..), strides) in groups {
        let patterns: Vec<_> = strides.iter().map(|stride| Pattern::of(stride, projection)).collect();
        for cluster in cluster(&patterns, 1) {
            people.push(person);
            typical.push(cluster.centre);
        }
    }
    cluster(&typical, CENTRES + CENTRES / 4)
        .into_iter()
        .map(|cluster| (cluster.members.iter().map(|member| people[*member]).unique().count(), cluster))
        .filter(|(people, _)| *people >= PEOPLE_A_CENTRE)
        .sorted_by_key(|(people, _)| std::cmp::Reverse(*people))
        .take(CENTRES)
        .map(|(_, cluster)| cluster.centre)
        .collect()
}
