//! Learning never has a lower bar than accepting, lowers what must be worn, or pushes out what an
//! operator enrolled.

use stridegate::api::{self, Mode, Reason};
use stridegate_engine::{Position, SECOND, signal::Recording, simulate::Walker};
use stridegate_tests::*;

fn wearing<const N: usize>(positions: [&str; N]) -> Walker {
    Walker::new(1, positions.map(|name| name.parse::<Position>().unwrap()))
}

fn relabelled(recording: &Recording, position: &str) -> Recording {
    let mut wire = api::Recording::from(recording);
    wire.samples[0].position = position.into();
    (&wire).try_into().unwrap()
}

async fn add(rig: &Rig, recording: &Recording, override_reason: &str) -> api::Model {
    let adding = api::OpenEnrollmentRequest { mode: Mode::Add.into(), ..opening("alice") };
    rig.admin.enroll(adding, [recording.into()], override_reason).await.unwrap().model.unwrap()
}

/// Vouches for alice's phone, which then sends `recording`. Returns the model's version afterwards.
async fn vouch_for(rig: &Rig, recording: Recording) -> u32 {
    let phone = rig.device("phone");
    rig.play(&phone, recording.slice(recording.start()..recording.start() + SECOND)).await.unwrap();
    let request = api::VouchRequest { subject: "alice".into(), device: "phone".into(), ..Default::default() };
    rig.admin.enrollments().vouch(request).await.unwrap();
    for piece in recording.slice(recording.start() + SECOND..recording.end()).pieces(10 * SECOND) {
        rig.play(&phone, piece).await.unwrap();
    }
    rig.wait(200).await;
    rig.show("alice").await.model.unwrap().version
}

async fn reason_after(rig: &Rig, recording: Recording) -> Reason {
    let name = stridegate::new_stream_id();
    rig.play(&rig.device(&name), recording).await.unwrap();
    rig.reason(&name).await
}

#[tokio::test]
async fn an_addition_of_one_sensor_does_not_make_one_enough() {
    let both = wearing(["left_thigh", "left_shin"]);
    let rig = Rig::with_alice(&both).await;
    for (position, override_reason) in [("right_thigh", ""), ("wrist", "a new watch")] {
        let alone = wearing([position]);
        let model = add(&rig, &rig.fresh(&alone, 30.0), override_reason).await;
        assert_eq!(model.must_wear, "both left_thigh and left_shin");
        assert_eq!(reason_after(&rig, rig.fresh(&alone, 12.0)).await, Reason::TooFewPositions);
    }
    assert_eq!(reason_after(&rig, rig.fresh(&both, 12.0)).await, Reason::Match);
}

#[tokio::test]
async fn the_other_side_of_a_pair_is_not_enough_even_in_the_first_enrollment() {
    let rig = Rig::new().await;
    let takes =
        [wearing(["left_thigh", "left_shin"]).walk(0.0..30.0), wearing(["right_thigh"]).walk(40.0..70.0)];
    rig.admin.enroll(opening("alice"), takes.iter().map(Into::into), "").await.unwrap();
    let stolen = relabelled(&rig.fresh(&wearing(["left_thigh"]), 12.0), "right_thigh");
    assert_eq!(reason_after(&rig, stolen).await, Reason::TooFewPositions);
    let model = add(&rig, &rig.fresh(&wearing(["wrist"]), 30.0), "a new watch").await;
    assert_eq!(model.must_wear, "both left_thigh and left_shin");
}

#[tokio::test]
async fn thinning_a_long_addition_leaves_the_pair_a_pair() {
    let rig = Rig::new().await;
    let both = wearing(["left_thigh", "left_shin"]);
    let mut late_start = both.rest(0.0..18.0);
    late_start.extend(both.walk(18.0..36.0));
    rig.admin.enroll(opening("alice"), [(&late_start).into()], "").await.unwrap();
    let model = add(&rig, &rig.fresh(&wearing(["left_thigh"]), 3000.0), "").await;
    assert_eq!(model.must_wear, "both left_thigh and left_shin");
}

#[tokio::test]
async fn a_vouch_learns_nothing_from_one_sensor_of_two_under_any_name() {
    let rig = Rig::with_alice(&wearing(["left_thigh", "left_shin"])).await;
    for position in ["right_thigh", "left_thigh"] {
        let stolen = || relabelled(&rig.fresh(&wearing(["left_thigh"]), 40.0), position);
        assert_eq!(vouch_for(&rig, stolen()).await, 1, "{position}");
        assert_eq!(reason_after(&rig, stolen()).await, Reason::TooFewPositions);
    }
}

#[tokio::test]
async fn a_vouch_learns_no_replay() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.play(&rig.device("watch"), person(1).walk(500.0..560.0)).await.unwrap();
    for seen in [0.0..30.0, 500.0..560.0] {
        assert_eq!(vouch_for(&rig, person(1).walk(seen)).await, 1);
    }
    rig.walk(&rig.device("phone"), &person(1), 40.0).await;
    assert_eq!(vouch_for(&rig, rig.fresh(&person(1), 40.0)).await, 2);
}

#[tokio::test]
async fn a_vouch_learns_nothing_that_the_default_policy_would_not_accept() {
    let rig = Rig::with_alice(&person(1)).await;
    let policy = api::Policy { name: "default".into(), positions: Some(2), ..Default::default() };
    rig.admin.policies().set_policy(api::SetPolicyRequest { policy: Some(policy) }).await.unwrap();
    assert_eq!(vouch_for(&rig, rig.fresh(&person(1), 40.0)).await, 1);
    assert!(rig.show("alice").await.vouch_held_because.starts_with("Verify accepted only 0 s of"));
}

#[tokio::test]
async fn vouches_push_out_neither_the_operators_version_nor_their_recording() {
    let rig = Rig::with_alice(&person(1)).await;
    let enrolled = export(&rig.admin, "alice").await["models"][0]["signal"][0].clone();
    for version in 2..=9 {
        assert_eq!(vouch_for(&rig, rig.fresh(&person(1), 170.0)).await, version);
    }
    assert_eq!(export(&rig.admin, "alice").await["models"][0]["signal"][0], enrolled);
    rig.admin
        .subjects()
        .roll_back(api::RollBackRequest { subject: "alice".into(), version: 1 })
        .await
        .unwrap();
    assert_eq!(reason_after(&rig, rig.fresh(&person(1), 12.0)).await, Reason::Match);
}
