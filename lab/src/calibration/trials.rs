//! Enrolls each data set's people from one session, and probes them with the others.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use rayon::prelude::*;
use stridegate_engine::{
    Position, SECOND,
    matching::{Cohort, EnrolledStrides, Matcher, Method, Model, Owner, Rivalry},
    population::{Example, Population},
    signal::{Recording, Signal, Take},
    stride::Activity,
    trust::observe_alone,
};

pub(super) const PROBE_SECONDS: f32 = 10.0;

const PROBES_A_PERSON: usize = 6;
const STRANGERS_A_PERSON: usize = 12;

/// The people of one data set at one position.
pub(super) struct Site {
    population: Arc<Population>,
    people: Vec<Person>,
}

pub(super) struct Trial {
    pub is_owner: bool,
    pub score: f32,
}

struct Person {
    model: Arc<Model>,
    /// Empty if the population model was fitted to them. They then serve only as a rival.
    probes: Vec<Recording>,
}

impl Site {
    pub fn all(
        examples: &[Example],
        left_out: &[&str],
        population: &Arc<Population>,
        with_gyro: bool,
    ) -> Vec<Self> {
        let mut sites = BTreeMap::<(&str, Position), BTreeMap<&str, Vec<_>>>::new();
        for example in examples.iter().filter(|example| example.activity == Some(Activity::Walking)) {
            for track in
                example.recording.tracks().iter().filter(|track| !with_gyro || !track.gyro().is_empty())
            {
                let walk = example.recording.only(|position| position == track.position());
                let people = sites.entry((&example.source, track.position())).or_default();
                let walks = people.entry(&example.person).or_default();
                walks.push((&*example.session, if with_gyro { walk } else { walk.without_gyro() }));
            }
        }
        let site = |people: BTreeMap<&str, Vec<_>>| {
            let person =
                |(name, walks): (&str, Vec<_>)| Person::new(&walks, left_out.contains(&name), population);
            Self {
                population: population.clone(),
                people: people.into_par_iter().filter_map(person).collect(),
            }
        };
        sites.into_values().map(site).collect()
    }

    /// For each person who was left out, how like the others their probes are.
    pub fn rivalries(&self) -> Vec<Vec<Rivalry>> {
        let of_wearer = |wearer: usize| {
            let matcher = self.matcher(wearer, wearer)?;
            let all =
                self.people[wearer].probes.iter().flat_map(|probe| matcher.rivalries(&Take::from(probe)));
            Some(all.filter(|rivalry| rivalry.rivals > 0).collect())
        };
        self.left_out().filter_map(of_wearer).collect()
    }

    pub fn trials(&self) -> Vec<Trial> {
        let left_out = self.left_out().collect_vec();
        let of_wearer = |(place, wearer): (usize, &usize)| {
            let subjects =
                left_out.iter().cycle().skip(place).take(left_out.len().min(1 + STRANGERS_A_PERSON));
            subjects.flat_map(|subject| self.try_as(*subject, *wearer)).collect_vec()
        };
        left_out.par_iter().enumerate().flat_map(of_wearer).collect()
    }

    fn left_out(&self) -> impl Iterator<Item = usize> {
        self.people.iter().positions(|person| !person.probes.is_empty())
    }

    fn try_as(&self, subject: usize, wearer: usize) -> Vec<Trial> {
        let Some(matcher) = self.matcher(subject, wearer) else { return Vec::new() };
        let score = |probe| observe_alone(probe, &matcher).summary(matcher.model()).score();
        let scores = self.people[wearer].probes.iter().filter_map(score);
        scores.map(|score| Trial { is_owner: subject == wearer, score }).collect()
    }

    /// A stranger is in no cohort.
    fn matcher(&self, subject: usize, wearer: usize) -> Option<Matcher> {
        let others = self.people.iter().enumerate().filter(|(index, _)| *index != wearer);
        let cohort =
            Cohort::new(others.map(|(index, other)| (index as Owner, other.model.clone())), &self.population);
        Matcher::new(
            subject as Owner,
            self.people[subject].model.clone(),
            Arc::new(cohort),
            self.population.clone(),
        )
    }
}

impl Person {
    /// Each of `walks` comes with its session.
    fn new(walks: &[(&str, Recording)], is_left_out: bool, population: &Population) -> Option<Self> {
        let first = walks.iter().map(|(session, _)| *session).min()?;
        let (enrolled, later): (Vec<_>, Vec<_>) = walks.iter().partition(|(session, _)| *session == first);
        let strides =
            EnrolledStrides::new(&Signal::from_iter(enrolled.iter().map(|(_, walk)| walk)), population);
        let model = Model::train(&strides, Method::Stride, &[], population).ok()?;

        let length = PROBE_SECONDS as i64 * SECOND;
        let pieces = later.iter().filter(|_| is_left_out).flat_map(|(_, walk)| walk.pieces(length));
        let pieces = pieces.filter(|piece| piece.end() - piece.start() > length / 2).collect_vec();
        let step = pieces.len().div_ceil(PROBES_A_PERSON).max(1);
        Some(Self { model: Arc::new(model), probes: pieces.into_iter().step_by(step).collect() })
    }
}
