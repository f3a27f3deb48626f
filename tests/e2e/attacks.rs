//! Stolen sensors, replays, and trying again and again.

use stridegate::api::{self, Reason};
use stridegate_engine::{BodyPart, Position, signal::Recording, simulate::Walker};
use stridegate_tests::*;

/// Turned, rescaled and noisy.
fn disguised(recording: &Recording) -> Recording {
    let mut wire = api::Recording::from(recording);
    for samples in &mut wire.samples {
        let change = |values: &[f32], phase: f32| {
            values
                .iter()
                .enumerate()
                .map(|(n, value)| 1.03 * value + 0.07 * (phase * (n * n) as f32).sin())
                .collect()
        };
        (samples.x, samples.y, samples.z) =
            (change(&samples.z, 1.0), change(&samples.x, 2.0), change(&samples.y, 3.0));
    }
    (&wire).try_into().unwrap()
}

fn together(mut first: Recording, second: Recording) -> Recording {
    first.extend(second.starting_at(first.start()));
    first
}

#[tokio::test]
async fn one_stolen_signal_is_not_enough() {
    let thighs = ["left_thigh", "right_thigh"].map(|name| name.parse::<Position>().unwrap());
    let side = |seed, side: usize| Walker::new(seed, [thighs[side]]);
    let rig = Rig::new().await;
    assert_eq!(
        rig.enroll("alice", &Walker::new(1, thighs)).await.must_wear,
        "both left_thigh and right_thigh"
    );

    let copied = |stolen: Recording, shift: i64| {
        let mut copy = api::Recording::from(&stolen.slice(stolen.start() + shift..stolen.end()));
        copy.samples[0].position = "right_thigh".into();
        together(stolen, (&copy).try_into().unwrap())
    };
    let cases = [
        ("alone", rig.fresh(&side(1, 0), 12.0), Reason::TooFewPositions),
        (
            "another-stretch",
            together(side(1, 0).walk(500.0..512.0), side(1, 1).walk(500.3..512.3)),
            Reason::OutOfStep,
        ),
        ("copied", copied(rig.fresh(&side(1, 0), 12.0), 0), Reason::Replay),
        ("copied-half-a-stride-on", copied(rig.fresh(&side(1, 0), 12.0), 530_000), Reason::Replay),
        ("copied-further-on", copied(rig.fresh(&side(1, 0), 12.0), 1_600_000), Reason::Replay),
        ("both", rig.fresh(&Walker::new(1, thighs), 12.0), Reason::Match),
    ];
    for (name, recording, reason) in cases {
        rig.play(&rig.device(name), recording).await.unwrap();
        assert_eq!(rig.reason(name).await, reason, "{name}");
    }
    rig.play(&rig.device("mixed"), together(rig.fresh(&side(1, 0), 12.0), rig.fresh(&side(2, 1), 12.0)))
        .await
        .unwrap();
    assert!(!rig.admin.verify("alice", "mixed").await.unwrap().positions[1].holds);
    assert_ne!(rig.reason("mixed").await, Reason::Match);
}

#[tokio::test]
async fn positions_that_were_recorded_separately_are_alternatives() {
    let rig = Rig::new().await;
    let takes =
        [BodyPart::Wrist, BodyPart::Pocket].map(|part| (&Walker::new(1, [part]).walk(0.0..20.0)).into());
    assert_eq!(
        rig.admin.enroll(opening("alice"), takes, "").await.unwrap().model.unwrap().must_wear,
        "wrist, or pocket"
    );
    rig.walk(&rig.device("phone"), &person(1), 8.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn replays_of_the_enrollment_a_stream_and_a_probe_are_known_after_a_restart() {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    for _ in 0..5 {
        rig.walk(&phone, &person(1), 60.0).await;
    }
    assert_eq!(rig.inline(&person(1).walk(900.0..915.0), "").await.unwrap().reason(), Reason::Match);

    let rig = rig.restart().await;
    for from in [7.3, 111.1, 388.9, 902.5] {
        rig.play(&rig.device(&from.to_string()), disguised(&person(1).walk(from..from + 9.0))).await.unwrap();
        let answer = rig.admin.verify("alice", &from.to_string()).await.unwrap();
        assert!(answer.reason() == Reason::Replay && answer.confidence <= 0.5, "from {from}: {answer:?}");
    }
    assert_eq!(
        rig.inline(&disguised(&person(1).walk(200.0..210.0)), "").await.unwrap().reason(),
        Reason::Replay
    );
    assert_eq!(rig.inline(&rig.fresh(&person(1), 10.0), "").await.unwrap().reason(), Reason::Match);
}

#[tokio::test]
async fn sketches_stay_under_their_cap() {
    let rig = Rig::with_alice(&wearer_of_two(1)).await;
    let phone = rig.device("phone");
    for _ in 0..40 {
        rig.walk(&phone, &wearer_of_two(1), 60.0).await;
    }
    assert_eq!(export(&rig.admin, "alice").await["sketches"].as_array().unwrap().len(), 32);
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn five_rejects_lock_a_device_with_back_off() {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&rig.device("watch"), &person(1), 10.0).await;
    let fail = async || {
        rig.wait(130).await;
        rig.walk(&phone, &person(2), 8.0).await;
        rig.reason("phone").await
    };
    for _ in 0..4 {
        assert_eq!(fail().await, Reason::Mismatch);
    }
    assert_eq!((fail().await, fail().await), (Reason::Locked, Reason::Locked));

    // The sixth failure locks for a minute, during which even the owner is rejected.
    let ack = rig.walk(&phone, &person(1), 45.0).await;
    assert!(ack.stored && ack.usable);
    assert_eq!(rig.reason("phone").await, Reason::Locked);
    rig.walk(&rig.device("watch"), &person(1), 10.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Match);
    rig.walk(&phone, &person(1), 10.0).await;
    assert_eq!(rig.reason("phone").await, Reason::Match);
    assert_eq!(rig.show("alice").await.devices[0].failures, 0);
}

#[tokio::test]
async fn inline_answers_have_no_parts_and_count_once_toward_lockout() {
    let rig = Rig::with_alice(&wearer_of_two(1)).await;
    let probe = rig.fresh(&wearer_of_two(1), 10.0);
    let accepted = rig.inline(&probe, "first").await.unwrap();
    assert!(accepted.reason() == Reason::Match && accepted.positions.is_empty());
    assert_eq!(rig.inline(&probe, "first").await.unwrap().evidence_time, accepted.evidence_time);
    let sitting = wearer_of_two(1).rest(0.0..5.0);
    assert_eq!(refusal(rig.inline(&sitting, "first").await), "ALREADY_EXISTS");
    for _ in 0..3 {
        assert_eq!(rig.inline(&sitting, "second").await.unwrap().reason(), Reason::NoMovement);
    }
    assert_eq!(rig.show("alice").await.devices[0].failures, 1);

    // A recorded call must not be accepted for ever.
    rig.wait(200).await;
    assert_eq!(rig.inline(&probe, "first").await.unwrap().reason(), Reason::Replay);
}

#[tokio::test]
async fn after_fifty_failures_only_an_operator_unlocks() {
    let rig = Rig::with_alice(&person(1)).await;
    let own = async |rig: &Rig| rig.inline(&rig.fresh(&person(1), 8.0), "").await.unwrap().reason();
    let sitting = person(1).rest(0.0..3.0);
    let tries = futures::future::join_all((0..7).map(|_| rig.inline(&sitting, ""))).await;
    let scored = tries.iter().flatten().filter(|answer| answer.reason() == Reason::NoMovement).count();
    assert_eq!(scored, 5, "tries at the same time must not slip past the count");
    for _ in 0..45 {
        assert_eq!(own(&rig).await, Reason::Locked);
    }
    rig.wait(100 * 86_400).await;
    let rig = rig.restart().await;
    assert_eq!(own(&rig).await, Reason::Locked);
    rig.admin.subjects().unlock(api::UnlockRequest { subject: "alice".into() }).await.unwrap();
    assert_eq!(own(&rig).await, Reason::Match);
}

#[tokio::test]
async fn pieces_too_short_to_check_do_not_carry_a_stranger() {
    let rig = Rig::with_alice(&person(1)).await;
    for piece in 0..12 {
        rig.clock.step(-2_400_000);
        rig.play(&rig.device("phone"), person(1).walk(f64::from(2 * piece)..f64::from(2 * piece) + 4.0))
            .await
            .unwrap();
    }
    rig.walk(&rig.device("phone"), &person(2), 4.6).await;
    let answer = rig.admin.verify("alice", "").await.unwrap();
    assert!(!answer.positions[0].holds, "{answer:?}");
}

#[tokio::test]
async fn neither_a_flood_of_strangers_nor_a_new_model_makes_a_replay_fresh() {
    let rig = Rig::with_alice(&person(1)).await;
    let spare = rig.device("spare");
    for _ in 0..5 {
        rig.walk(&spare, &person(2), 60.0).await;
    }
    assert_eq!(export(&rig.admin, "alice").await["sketches"], serde_json::json!([]));

    let replacing = api::OpenEnrollmentRequest { mode: api::Mode::Replace.into(), ..opening("alice") };
    rig.admin.enroll(replacing, [(&rig.fresh(&person(1), 30.0)).into()], "").await.unwrap();
    assert_eq!(rig.inline(&person(1).walk(10.0..20.0), "").await.unwrap().reason(), Reason::Replay);
}
