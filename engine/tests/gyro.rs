//! Invariants of the gyroscope's part, on simulated walkers with seeded cases.

#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

use std::sync::{Arc, LazyLock};

use nalgebra::{Matrix3, Rotation3, Vector3};
use proptest::{prelude::*, test_runner::RngSeed};
use stridegate_engine::{
    BodyPart, SECOND,
    matching::{EnrolledStrides, GyroFault, Matcher, Method, Model},
    population::Population,
    signal::{Recording, Sample, Signal, Track},
    simulate::Walker,
    trust::{Evidence, Memory, Policy, Reason, Sketch, StreamScorer, observe_alone},
};

static ALICE: LazyLock<Matcher> = LazyLock::new(|| enrolled(&[person(1).walk(0.0..30.0)]));

fn person(seed: u64) -> Walker {
    Walker::new(seed, [BodyPart::Pocket]).with_gyro()
}

fn enrolled(walks: &[Recording]) -> Matcher {
    let population = Population::shipped();
    let model = Model::train(
        &EnrolledStrides::new(&Signal::from_iter(walks), &population),
        Method::Stride,
        &[],
        &population,
    );
    Matcher::new(0, Arc::new(model.unwrap()), Arc::default(), population).unwrap()
}

fn judge(matcher: &Matcher, walk: &Recording) -> (Reason, f32) {
    let summary = observe_alone(walk, matcher).summary(matcher.model());
    (Policy::default().judge(&summary, walk.end()).reason, summary.score().unwrap_or(f32::NAN))
}

fn joined(samples: &[Sample], rates: &[Sample]) -> Recording {
    let track = Track::new(BodyPart::Pocket.into(), samples.to_vec()).unwrap();
    Recording::new(vec![track.with_gyro(rates.to_vec()).unwrap()]).unwrap()
}

fn transformed(walk: &Recording, accelerometer: Matrix3<f32>, gyroscope: Matrix3<f32>) -> Recording {
    let apply = |samples: &[Sample], matrix: Matrix3<f32>| -> Vec<_> {
        samples
            .iter()
            .map(|sample| Sample { value: (matrix * Vector3::from(sample.value)).into(), ..*sample })
            .collect()
    };
    let track = &walk.tracks()[0];
    joined(&apply(track.samples(), accelerometer), &apply(track.gyro(), gyroscope))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn turning_or_mirroring_both_sensors_changes_nothing(axis in any::<[i8; 3]>(), mirror in any::<bool>(), seed in 1..4u64) {
        let walk = person(seed).walk(100.0..110.0);
        let turn = Rotation3::new(Vector3::from(axis.map(f32::from)) / 40.0).into_inner();
        // A rate of turn mirrors the other way round.
        let flip = Matrix3::from_diagonal(&Vector3::new(1.0, -1.0, 1.0));
        let turned = if mirror { transformed(&walk, turn * flip, -turn * flip) } else { transformed(&walk, turn, turn) };
        prop_assert!((judge(&ALICE, &walk).1 - judge(&ALICE, &turned).1).abs() < 0.05);
    }

    #[test]
    fn a_gyroscope_with_its_own_times_may_be_cut_into_batches_anyhow(rate in 20.0..200.0, length in SECOND / 5..9 * SECOND, lag in 0..SECOND / 2) {
        let (moves, turns) = (person(1).walk(100.0..118.0), person(1).at_rate(rate).walk(100.0..119.0));
        let evidence = |length, lag| {
            let (mut scorer, mut evidence, mut sketch) = (StreamScorer::default(), Evidence::default(), Sketch::default());
            let mut sent_until = 0;
            for batch in moves.pieces(length) {
                let until = batch.end() - if batch.end() == moves.end() { -SECOND / 2 } else { lag };
                let rates = turns.tracks()[0].gyro().iter().filter(|rate| (sent_until..until).contains(&rate.at));
                let both = joined(batch.tracks()[0].samples(), &rates.copied().collect::<Vec<_>>());
                evidence.absorb(scorer.observe(&both, &ALICE, Memory::only(&mut sketch)));
                scorer = postcard::from_bytes(&postcard::to_stdvec(&scorer).unwrap()).unwrap();
                sent_until = until;
            }
            evidence
        };
        prop_assert_eq!(evidence(length, lag), evidence(60 * SECOND, 0));
    }

    #[test]
    fn the_subjects_recorded_gyroscope_carries_no_stranger(stranger in 2..1000u64) {
        let (theirs, stolen) = (person(stranger).walk(0.0..12.0), person(1).walk(0.0..12.0));
        prop_assert_ne!(judge(&ALICE, &joined(theirs.tracks()[0].samples(), stolen.tracks()[0].gyro())).0, Reason::Match);
    }
}

#[test]
fn what_both_sides_have_is_compared() {
    let (first, later) = (person(1).walk(0.0..30.0), person(1).walk(100.0..112.0));
    let plain = enrolled(&[first.clone().without_gyro()]);
    let mixed = enrolled(&[first, person(2).walk(0.0..30.0).without_gyro()]);
    for matcher in [&*ALICE, &plain, &mixed] {
        for (walk, expected) in [(later.clone(), true), (person(3).walk(0.0..12.0), false)] {
            assert_eq!(judge(matcher, &walk).0 == Reason::Match, expected);
            assert_eq!(judge(matcher, &walk.without_gyro()).0 == Reason::Match, expected);
        }
    }
    assert_eq!(judge(&plain, &later), judge(&plain, &later.clone().without_gyro()));
    assert_eq!(judge(&mixed, &person(2).walk(100.0..112.0)).0, Reason::Match);
}

#[test]
fn another_gyroscope_lowers_the_score() {
    let (own, other) = (person(1).walk(100.0..112.0), person(2).walk(100.0..112.0));
    let crossed = joined(own.tracks()[0].samples(), other.tracks()[0].gyro());
    assert!(judge(&ALICE, &crossed).1 < judge(&ALICE, &own).1 - 0.1);
}

#[test]
fn a_replay_is_known_with_or_without_its_gyroscope() {
    let played = person(1).walk(5.3..17.0);
    assert_eq!([judge(&ALICE, &played).0, judge(&ALICE, &played.without_gyro()).0], [Reason::Replay; 2]);
}

#[test]
fn a_wrong_unit_or_wrong_axes_are_noticed_and_left_out() {
    let same = Matrix3::identity();
    let swapped = Matrix3::new(0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0);
    for (fault, expected) in [
        (same, None),
        (same * 57.3, Some(GyroFault::WrongUnit)),
        (same / 57.3, Some(GyroFault::WrongUnit)),
        (swapped, Some(GyroFault::WrongAxes)),
        (-same, Some(GyroFault::WrongAxes)),
    ] {
        let matcher = enrolled(&[transformed(&person(1).walk(0.0..30.0), same, fault)]);
        assert_eq!(matcher.model().coverage().next().unwrap().gyro_fault, expected);
        assert_eq!(judge(&matcher, &person(1).walk(100.0..112.0)).0, Reason::Match);
    }
}

#[test]
fn one_faulty_recording_among_several_is_noticed() {
    let turned = transformed(&person(1).walk(60.0..90.0), Matrix3::identity(), -Matrix3::identity());
    let matcher = enrolled(&[person(1).walk(0.0..55.0), turned]);
    assert_eq!(matcher.model().coverage().next().unwrap().gyro_fault, Some(GyroFault::WrongAxes));
}

#[test]
fn a_gyroscope_that_turns_faulty_does_not_reject_the_subject() {
    let swapped = Matrix3::new(0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0);
    assert_ne!(
        judge(&ALICE, &transformed(&person(1).walk(100.0..140.0), Matrix3::identity(), swapped)).0,
        Reason::Mismatch
    );
}
