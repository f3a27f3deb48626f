//! The engine alone, on one thread: `cargo bench --bench engine [-- FOLDER POSITION,...]`.
//!
//! With a folder of labelled recordings, each person's first is enrolled and their last is scored.
//! Without one, the walkers are simulated.

use std::{collections::BTreeMap, env, hint::black_box, path::Path, time::Instant};

use itertools::Itertools;
use stridegate_engine::{
    BodyPart, Position,
    matching::{EnrolledStrides, Method, Model},
    population::Population,
    seconds,
    signal::{Recording, Signal},
    simulate::Walker,
};
use stridegate_lab::{Deployment, Verifier};
use stridegate_recordings::{Hints, datasets};

fn main() -> anyhow::Result<()> {
    let people = people(&env::args().skip(1).filter(|argument| !argument.starts_with("--")).collect_vec())?;
    let population = Population::shipped();
    let enrolled = people.iter().map(|(name, [first, _])| (name.clone(), vec![first.clone()])).collect();
    let tracks = people.values().flat_map(|[_, last]| last.tracks());
    let sensor_seconds: f64 = tracks.map(|track| f64::from(seconds(track.end() - track.start()))).sum();
    let enrollments = people
        .values()
        .map(|[first, _]| EnrolledStrides::new(&Signal::from_iter([first]), &population))
        .collect_vec();

    println!("{:<16}{:>24}{:>12}", "method", "sensor-seconds a second", "enroll ms");
    for method in [Method::Stride, Method::ArmSwing { features: 6 }, Method::BoostedTrees] {
        let deployment = Deployment::enroll(&enrolled, Verifier::Served(method), &population);
        let scoring = fastest(|| {
            people.iter().for_each(|(name, [_, last])| drop(black_box(deployment.verify(name, last))))
        });
        let enrolling = fastest(|| {
            let enrollment =
                EnrolledStrides::new(&people.values().take(1).map(|[first, _]| first).collect(), &population);
            drop(black_box(Model::train(
                &enrollment,
                method,
                &enrollments.iter().skip(1).take(12).collect_vec(),
                &population,
            )));
        });
        println!("{:<16}{:>24.0}{:>12.1}", method.to_string(), sensor_seconds / scoring, 1000.0 * enrolling);
    }
    Ok(())
}

fn people(arguments: &[String]) -> anyhow::Result<BTreeMap<String, [Recording; 2]>> {
    let [folder, positions] = arguments else {
        let walker = |seed| Walker::new(seed, [BodyPart::Thigh, BodyPart::Shin, BodyPart::Wrist]);
        return Ok((0..33)
            .map(|seed| (seed.to_string(), [0.0..60.0, 100.0..160.0].map(|span| walker(seed).walk(span))))
            .collect());
    };
    let worn: Vec<Position> = positions.split(',').map(str::parse).try_collect()?;
    let entries = datasets::read(Path::new(folder), &Hints::default())?
        .into_iter()
        .into_group_map_by(|entry| entry.subject.clone());
    let ends = |own: Vec<datasets::Entry>| {
        [0, own.len() - 1].map(|index| own[index].recording.only(|position| worn.contains(&position)))
    };
    Ok(entries.into_iter().map(|(name, own)| (name, ends(own))).collect())
}

/// The seconds that the fastest of five runs takes.
fn fastest(work: impl Fn()) -> f64 {
    let run = |_| {
        let began = Instant::now();
        work();
        began.elapsed().as_secs_f64()
    };
    (0..5).map(run).fold(f64::MAX, f64::min)
}
