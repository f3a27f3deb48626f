//! Fits the population model to labelled recordings.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Calibration, Population, discriminant};
use crate::{
    BodyPart,
    matching::{BySensor, Pattern, Typical, cluster},
    network::Labelled,
    signal::{Recording, Sample, Take, Track},
    stride::{
        Activity, Carriage, Gate, GateFeatures, Harmonics, Projection, Spectra, Window, add_rotation_traits,
        raw_traits, window_ends,
    },
};

/// Typical strides that are kept.
const CENTRES: usize = 32;

/// A typical stride averages at least this many people, so that none can be recognised in it.
const PEOPLE_A_CENTRE: usize = 3;

/// Less regular windows of a walk are its turns and stops; they teach the gate nothing.
const STEADY: f32 = 0.3;

/// Most of a day is no gait, and most of that has too little rhythm to be among the examples.
const NOT_GAIT_WEIGHT: f32 = 6.0;

/// Fewer strides say too little of how one person varies.
const FEWEST_STRIDES: usize = 20;

/// A recording of one person doing one thing. Without an activity it is movement that is not gait.
pub struct Example {
    /// The data set it is from.
    pub source: String,
    pub person: String,
    /// Recordings of one session are enrolled or probed together.
    pub session: String,
    pub activity: Option<Activity>,
    pub recording: Recording,
}

#[derive(Debug, thiserror::Error)]
pub enum CannotFit {
    #[error("the recordings need gait of {PEOPLE_A_CENTRE} or more people, and some other movement")]
    TooLittle,
    #[error(transparent)]
    Encoding(#[from] postcard::Error),
}

/// A window that has a rhythm.
struct Rhythm {
    part: BodyPart,
    harmonics: Harmonics,
    rotation: Option<Spectra>,
}

/// A data set, what was done in it, and at which part. Large ones must not drown the small.
type Kind<'a> = (&'a str, Option<Activity>, BodyPart);

/// One person's strides of one kind.
type Groups<'a> = BTreeMap<(&'a str, Kind<'a>), Vec<Rhythm>>;

impl Population {
    /// Its scores mean nothing until it is calibrated.
    pub fn fit(examples: &[&Example]) -> Result<Self, CannotFit> {
        let (mut groups, mut for_gate) = (Groups::new(), Vec::new());
        for example in examples {
            let kind = |rhythm: &Rhythm| (&*example.source, example.activity, rhythm.part);
            let steady = |rhythm: &Rhythm| example.activity.is_none() || rhythm.harmonics.regularity > STEADY;
            let weightless = rhythms(&without_gravity(&example.recording))
                .into_iter()
                .filter(steady)
                .step_by(3)
                .collect_vec();
            let own = rhythms(&example.recording).into_iter().filter(steady).collect_vec();
            for rhythm in own.iter().chain(&weightless) {
                for_gate.push((
                    kind(rhythm),
                    GateFeatures::of(&rhythm.harmonics, rhythm.part).labelled(example.activity),
                ));
            }
            for rhythm in own.into_iter().filter(|_| example.activity.is_some()) {
                groups.entry((&example.person, kind(&rhythm))).or_default().push(rhythm);
            }
        }
        groups.retain(|_, strides| strides.len() >= FEWEST_STRIDES);
        let people = groups.keys().map(|(person, _)| person).unique().count();
        if people < PEOPLE_A_CENTRE || for_gate.iter().all(|((_, activity, _), _)| activity.is_some()) {
            return Err(CannotFit::TooLittle);
        }

        let projections = projections(&groups).ok_or(CannotFit::TooLittle)?;
        let (mut typical, mut for_carriage) = (Vec::new(), Vec::new());
        for ((person, kind), strides) in &groups {
            let pattern =
                |stride: &Rhythm| Pattern::of(&stride.harmonics, stride.rotation.as_ref(), &projections);
            let mut patterns = strides.iter().step_by(2).map(pattern).collect_vec();
            for_carriage.extend(
                patterns.iter().map(|own| (*kind, Carriage::labelled(&own.traits.acceleration, kind.2))),
            );
            if patterns.iter().any(Pattern::has_gyro) {
                patterns.retain(Pattern::has_gyro);
            }
            typical.extend(cluster(&patterns, 1).into_iter().map(|cluster| (*person, cluster.centre)));
        }
        let mut crowd = Typical::default();
        crowd.add(&centres(typical.iter().map(|(person, own)| (*person, own.without_gyro()))));
        crowd.add(&centres(typical.into_iter().filter(|(_, own)| own.has_gyro())));
        let mut population = Self {
            id: 0,
            gate: Gate::fit(&evened_out(for_gate)).ok_or(CannotFit::TooLittle)?,
            carriage: Carriage::fit(&evened_out(for_carriage)).ok_or(CannotFit::TooLittle)?,
            projections,
            crowd,
            calibration: Calibration::default(),
        };
        if population.crowd.with_gyro().is_empty() {
            population.projections.rotation = None;
        }
        Ok(population)
    }
}

fn rhythms(recording: &Recording) -> Vec<Rhythm> {
    let mut found = Vec::new();
    for (position, runs) in Take::from(recording).positions() {
        for (run, end) in runs.iter().flat_map(|run| window_ends(run.ticks()).map(move |end| (run, end))) {
            let Some(harmonics) = Harmonics::of(&Window::new(run, end)) else { continue };
            found.push(Rhythm { part: position.part(), rotation: harmonics.rotation(run, end), harmonics });
        }
    }
    found
}

/// Each kind weighs as the root of its size.
fn evened_out(examples: Vec<(Kind, Labelled)>) -> Vec<Labelled> {
    let sizes = examples.iter().map(|(kind, _)| *kind).counts();
    let weight =
        |kind: Kind| (sizes[&kind] as f32).powf(-0.5) * if kind.1.is_none() { NOT_GAIT_WEIGHT } else { 1.0 };
    examples.into_iter().map(|(kind, example)| Labelled { weight: weight(kind), ..example }).collect()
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

fn projections(groups: &Groups) -> Option<BySensor<Projection>> {
    let fit = |traits: fn(&Rhythm) -> Option<Vec<f32>>| {
        // Neighbouring windows overlap too much to add anything.
        discriminant::fit(
            groups.values().map(|strides| strides.iter().step_by(2).filter_map(traits).collect()),
        )
    };
    Some(BySensor {
        acceleration: fit(|stride| Some(raw_traits(&stride.harmonics)))?,
        rotation: fit(|stride| {
            let mut traits = raw_traits(&stride.harmonics);

            add_rotation_traits(&mut traits, &stride.harmonics, stride.rotation.as_ref()?);
            Some(traits)
        }),
    })
}

/// Averages people's typical strides.
fn centres<'a>(typical: impl Iterator<Item = (&'a str, Pattern)>) -> Vec<Pattern> {
    let (people, typical): (Vec<_>, Vec<_>) = typical.unzip();
    cluster(&typical, CENTRES + CENTRES / 4)
        .into_iter()
        .map(|cluster| (cluster.members.iter().map(|member| people[*member]).unique().count(), cluster))
        .filter(|(people, _)| *people >= PEOPLE_A_CENTRE)
        .sorted_by_key(|(people, _)| std::cmp::Reverse(*people))
        .take(CENTRES)
        .map(|(_, cluster)| cluster.centre)
        .collect()
}
