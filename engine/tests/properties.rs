//! Invariants of the engine, on simulated walkers with seeded cases.

#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

use std::sync::{Arc, LazyLock};

use nalgebra::{Rotation3, Vector3};
use proptest::{prelude::*, test_runner::RngSeed};
use stridegate_engine::{
    BodyPart, SECOND,
    matching::{EnrolledStrides, KEPT_SECONDS, Matcher, Method, Model},
    population::Population,
    signal::{Recording, Sample, Signal, Take, Track},
    simulate::Walker,
    stride::bouts,
    trust::{Evidence, Memory, Policy, Reason, Sketch, StreamScorer, observe_alone},
};

static ALICE: LazyLock<Matcher> = LazyLock::new(|| matcher(model()).unwrap());

fn alice() -> Walker {
    Walker::new(1, [BodyPart::Pocket])
}

fn model() -> Model {
    let population = Population::shipped();
    let enrollment = EnrolledStrides::new(&Signal::from_iter([&alice().walk(0.0..30.0)]), &population);
    Model::train(&enrollment, Method::Stride, &[], &population).unwrap()
}

fn matcher(model: Model) -> Option<Matcher> {
    Matcher::new(0, Arc::new(model), Arc::default(), Population::shipped())
}

fn judge(recording: &Recording) -> (Reason, f32) {
    let summary = observe_alone(recording, &ALICE).summary(ALICE.model());
    (Policy::default().judge(&summary, recording.end()).reason, summary.score().unwrap_or(f32::NAN))
}

fn samples(recording: &Recording) -> Vec<Sample> {
    recording.tracks()[0].samples().to_vec()
}

fn in_pocket(samples: impl IntoIterator<Item = Sample>) -> Recording {
    Recording::new(vec![Track::new(BodyPart::Pocket.into(), samples.into_iter().collect()).unwrap()]).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_cut_into_batches_does_not_matter(rate in 12.0..500.0, length in SECOND / 5..20 * SECOND, burst in 1..4usize) {
        let even = samples(&alice().at_rate(rate).walk(100.0..125.0));
        let stamped = even.chunks(burst).flat_map(|burst| burst.iter().map(|sample| Sample { at: burst[0].at, ..*sample }));
        let walk = in_pocket(stamped.filter(|sample| !(110 * SECOND..111 * SECOND).contains(&sample.at)));
        let evidence = |length| {
            let (mut scorer, mut evidence, mut sketch) = (StreamScorer::default(), Evidence::default(), Sketch::default());
            for batch in walk.pieces(length) {
                evidence.absorb(scorer.observe(&batch, &ALICE, Memory::only(&mut sketch)));
                scorer = postcard::from_bytes(&postcard::to_stdvec(&scorer).unwrap()).unwrap();
            }
            (evidence, sketch)
        };
        prop_assert_eq!(evidence(length), evidence(60 * SECOND));
    }

    #[test]
    fn how_the_sensor_is_turned_or_mirrored_does_not_matter(axis in any::<[i8; 3]>(), mirror in any::<bool>(), seed in 1..4u64) {
        let walk = Walker::new(seed, [BodyPart::Pocket]).walk(100.0..110.0);
        let turn = Rotation3::new(Vector3::from(axis.map(f32::from)) / 40.0).into_inner() * if mirror { -1.0 } else { 1.0 };
        let turned = in_pocket(samples(&walk).into_iter().map(|s| Sample { value: (turn * Vector3::from(s.value)).into(), ..s }));
        prop_assert!((judge(&walk).1 - judge(&turned).1).abs() < 0.05);
    }

    #[test]
    fn the_subject_is_accepted_at_any_rate_and_strangers_are_not(rate in 25.0..500.0, from in 100.0..1000.0, stranger in 2..1000u64) {
        prop_assert_eq!(judge(&alice().at_rate(rate).walk(from..from + 15.0)).0, Reason::Match);
        prop_assert_ne!(judge(&Walker::new(stranger, [BodyPart::Pocket]).at_rate(rate).walk(from..from + 15.0)).0, Reason::Match);
    }

    #[test]
    fn confidence_keeps_the_order_of_the_answers_through_a_takeover(stranger in 2..1000u64) {
        let walk = Recording::in_sequence([alice().walk(100.0..115.0), Walker::new(stranger, [BodyPart::Pocket]).walk(0.0..25.0)]);
        let (mut scorer, mut evidence, mut sketch) = (StreamScorer::default(), Evidence::default(), Sketch::default());
        let mut by_decision = [Vec::new(), Vec::new(), Vec::new()];
        for second in walk.pieces(SECOND) {
            evidence.absorb(scorer.observe(&second, &ALICE, Memory::only(&mut sketch)));
            let summary = evidence.summary(ALICE.model());
            let answer = Policy::default().judge(&summary, summary.newest().unwrap_or(0));
            by_decision[answer.decision() as usize].push(answer.confidence);
        }
        let [accepts, rejects, undecided] = by_decision;
        let are_below = |low: &[f32], high: &[f32]| low.iter().all(|low| high.iter().all(|high| low <= high));
        prop_assert!(are_below(&[0.09], &rejects) && are_below(&rejects, &undecided) && are_below(&undecided, &accepts));
    }

    #[test]
    fn a_copy_is_found_by_its_fingerprints_and_a_later_walk_is_not(skipped in 0.0..10.0, scale in 0.7..1.5f32) {
        let strides = |walk: &Recording| EnrolledStrides::new(&Signal::from_iter([walk]), &Population::shipped());
        let stored = strides(&alice().walk(0.0..30.0)).fingerprints_to_store();
        let is_found = |walk: &Recording| {
            let strides = strides(walk);
            strides.fingerprints_to_seek(0).iter().any(|print| stored.contains(print)) && strides.is_copy_of(ALICE.model().sketch(), 0)
        };
        let turned = |sample: Sample| Sample { value: [2, 0, 1].map(|axis| sample.value[axis] * scale), ..sample };
        prop_assert!(is_found(&in_pocket(samples(&alice().walk(skipped..30.0)).into_iter().map(turned))));
        prop_assert!(!is_found(&alice().walk(40.0 + skipped..70.0)));
    }

    #[test]
    fn shuffled_and_repeated_rows_are_mended(order in Just((0..400).chain(100..150).collect::<Vec<usize>>()).prop_shuffle()) {
        let walk = alice().walk(100.0..108.0);
        prop_assert_eq!(&in_pocket(order.iter().map(|index| samples(&walk)[*index])), &walk);
    }

    #[test]
    fn a_clock_that_jumps_back_only_makes_a_gap(jump in prop_oneof![SECOND..90 * SECOND, SECOND..86_400 * SECOND]) {
        let walk = samples(&alice().walk(100.0..160.0));
        let jumped = in_pocket(walk.iter().enumerate().map(|(n, s)| Sample { at: s.at - if n < 1500 { 0 } else { jump }, ..*s }));
        prop_assert!(samples(&jumped).iter().map(|s| s.value).eq(walk.iter().map(|s| s.value)));
        prop_assert_eq!(jumped.tracks()[0].gaps(), 1);
    }

    #[test]
    fn nothing_is_interpolated_across_a_gap(gap in 300_000..5 * SECOND) {
        let walk = samples(&alice().walk(0.0..20.0));
        let take = Take::from(&in_pocket(walk.into_iter().filter(|s| !(5 * SECOND..5 * SECOND + gap).contains(&s.at))));
        let runs = take.runs(BodyPart::Pocket.into()).unwrap();
        prop_assert!(runs.len() == 2 && runs[0].ticks().end <= 250 && runs[1].ticks().start >= 250 + gap / 20_000);
    }

    #[test]
    fn strides_played_in_a_loop_are_a_replay(strides in 1..6usize, from in 100.0..500.0) {
        let walk = alice().walk(from..from + 12.0);
        let marks = &bouts(Take::from(&walk).runs(BodyPart::Pocket.into()).unwrap(), BodyPart::Pocket, &Population::shipped())[0].strides;
        let piece = samples(&walk.slice(walk.start()..walk.start() + marks[strides] - marks[0]));
        let looped = piece.iter().cycle().zip(0..1000).map(|(sample, n)| Sample { at: n * 20_000, ..*sample });
        prop_assert_eq!(judge(&in_pocket(looped)).0, Reason::Replay);
    }

    #[test]
    fn any_samples_are_judged_without_a_panic_or_an_accept(rows in prop::collection::vec((-20_000..200_000i64, any::<[i16; 3]>()), 1..1500), scale in 0.0..0.06f32) {
        let samples = rows.iter().scan(0, |at, (step, value)| {
            *at += step / 4;
            Some(Sample { at: *at, value: value.map(|axis| f32::from(axis) * scale) })
        });
        prop_assert_ne!(judge(&in_pocket(samples)).0, Reason::Match);
    }

    #[test]
    fn a_damaged_model_that_still_decodes_scores_without_a_panic(damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..40)) {
        let mut bytes = postcard::to_stdvec(&**ALICE.model()).unwrap();
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        let matcher = postcard::from_bytes(&bytes).ok().and_then(matcher);
        prop_assume!(matcher.is_some());
        let matcher = matcher.unwrap();
        let answer = Policy::default().judge(&observe_alone(&alice().walk(50.0..58.0), &matcher).summary(matcher.model()), 58 * SECOND);
        prop_assert!((0.0..=1.0).contains(&answer.confidence));
    }
}

#[test]
fn a_long_enrollment_is_thinned_evenly_to_its_bound() {
    let enrollment =
        EnrolledStrides::new(&Signal::from_iter([&alice().walk(0.0..1800.0)]), &Population::shipped());
    let runs = enrollment.signal().takes[0].runs(BodyPart::Pocket.into()).unwrap();
    let kept = runs.iter().map(|run| run.ticks().count()).sum::<usize>() as f32 / 50.0;
    assert!((KEPT_SECONDS..1.2 * KEPT_SECONDS).contains(&kept), "{kept}");
    assert_eq!(
        EnrolledStrides::new(enrollment.signal(), &Population::shipped()).signal().takes[0].positions[0]
            .1
            .len(),
        runs.len()
    );
    assert!(runs[0].ticks().start < 60 * 50 && runs[runs.len() - 1].ticks().end > 1700 * 50);
}

#[test]
fn any_part_of_a_long_enrollment_shares_a_fingerprint_with_it() {
    let strides =
        |seconds| EnrolledStrides::new(&Signal::from_iter([&alice().walk(seconds)]), &Population::shipped());
    let stored = strides(0.0..400.0).fingerprints_to_store();
    for from in (10..370).step_by(47).map(f64::from) {
        assert!(
            strides(from..from + 25.0).fingerprints_to_seek(0).iter().any(|print| stored.contains(print)),
            "{from}"
        );
    }
}
