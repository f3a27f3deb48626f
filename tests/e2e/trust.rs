//! The three answers, and how they change with time.

use futures::StreamExt;
use stridegate::api::{self, Decision, Reason};
use stridegate_engine::{BodyPart, SECOND, simulate::Walker, trust::Policy};
use stridegate_tests::*;

#[tokio::test]
async fn the_subject_is_accepted_and_the_answer_says_what_it_rests_on() {
    let rig = Rig::with_alice(&wearer_of_two(1)).await;
    assert_eq!(rig.reason("").await, Reason::NoEvidence);
    let phone = rig.device("phone");
    rig.walk(&phone, &wearer_of_two(1), 3.5).await;
    assert_eq!(rig.reason("").await, Reason::TooLittle);
    rig.walk(&phone, &wearer_of_two(1), 6.5).await;
    rig.wait(20).await;

    let answer = rig.admin.verify("alice", "").await.unwrap();
    assert_eq!(
        (answer.decision(), &*answer.device, &*answer.policy, answer.model_version),
        (Decision::Accept, "admin/phone", "default", 1)
    );
    assert!(answer.confidence > 0.95 && (8.0..=10.0).contains(&answer.evidence_seconds), "{answer:?}");
    assert!((20.0..25.0).contains(&answer.evidence_age_seconds()), "{answer:?}");
    assert_eq!(
        answer.positions.iter().map(|part| (&*part.position, part.holds)).collect::<Vec<_>>(),
        [("wrist", true), ("pocket", true)]
    );

    rig.wait(60).await;
    assert!(rig.admin.verify("alice", "").await.unwrap().confidence < answer.confidence);
    rig.wait(60).await;
    assert_eq!(rig.reason("").await, Reason::TooOld);
}

#[tokio::test]
async fn what_cannot_be_compared_is_inconclusive_and_says_why() {
    let rig = Rig::with_alice(&person(1)).await;
    let mut weightless = api::Recording::from(&rig.fresh(&person(1), 10.0));
    weightless.samples[0].z.iter_mut().for_each(|z| *z -= 9.81);
    let cases = [
        (person(1).rest(0.0..10.0), Reason::NoMovement),
        (rig.fresh(&person(1).at_pace(1.5), 10.0), Reason::UnenrolledActivity),
        (rig.fresh(&Walker::new(1, [BodyPart::Waist]), 10.0), Reason::UnenrolledPosition),
        ((&weightless).try_into().unwrap(), Reason::GravityMismatch),
    ];
    for (recording, reason) in cases {
        rig.play(&rig.device(reason.as_str_name()), recording).await.unwrap();
        let answer = rig.admin.verify("alice", reason.as_str_name()).await.unwrap();
        assert_eq!((answer.decision(), answer.reason()), (Decision::Inconclusive, reason));
    }
}

#[tokio::test]
async fn a_takeover_is_noticed_and_neither_waiting_nor_a_new_stream_undoes_it() {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&phone, &person(1), 40.0).await;
    rig.walk(&phone, &person(2), 6.0).await;
    assert_ne!(rig.reason("").await, Reason::Match);
    rig.walk(&phone, &person(2), 14.0).await;
    assert_eq!(rig.reason("").await, Reason::Mismatch);

    rig.play(&phone, person(2).rest(0.0..60.0)).await.unwrap();
    assert_eq!(rig.reason("").await, Reason::Mismatch);
    rig.wait(600).await;
    assert_eq!(rig.reason("").await, Reason::TooOld);
    rig.walk(&rig.device("phone"), &person(2), 3.0).await;
    assert_eq!(rig.reason("").await, Reason::Mismatch);

    rig.walk(&phone, &person(1), 30.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn an_earlier_walk_does_not_carry_whoever_moves_next() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("phone"), &person(1), 40.0).await;
    rig.wait(600).await;
    rig.walk(&rig.device("phone"), &person(1), 3.0).await;
    assert_eq!(rig.reason("").await, Reason::TooLittle);
}

#[tokio::test]
async fn evidence_stays_with_its_device_and_a_fresh_reject_wins() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("phone"), &person(2), 10.0).await;
    rig.walk(&rig.device("watch"), &person(1), 10.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Match);
    assert_eq!(rig.reason("admin/phone").await, Reason::Mismatch);
    assert_eq!(rig.reason("").await, Reason::Mismatch);
    assert_eq!(rig.reason("tablet").await, Reason::NoEvidence);

    let other = rig.client_with(gateway("door")).await;
    rig.walk(&Device::new(&other, "alice", "watch"), &person(2), 10.0).await;
    assert_eq!(refusal(rig.admin.verify("alice", "watch").await), "INVALID_REQUEST");
    assert_eq!(rig.reason("admin/watch").await, Reason::Match);
}

#[tokio::test]
async fn policies_are_named_edited_and_limited_by_token() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("phone"), &person(1), 7.0).await;
    // `eval` measures the engine's default policy, so the shipped one must be the same.
    let shipped =
        &rig.admin.policies().list_policies(api::ListPoliciesRequest {}).await.unwrap().into_inner().policies
            [0];
    let (max_age, least_seconds) =
        (shipped.max_age_seconds() as i64 * SECOND, shipped.least_seconds() as f32);
    assert_eq!(
        Policy::default(),
        Policy {
            false_accept_rate: shipped.false_accept_rate() as f32,
            max_age,
            least_seconds,
            positions: None,
            ..Policy::default()
        }
    );

    let sso = rig.client_with(token("sso", api::Role::Verifier)).await;
    let under = async |client: &stridegate::Client, policy: &str| {
        let request =
            api::VerifyRequest { subject: "alice".into(), policy: policy.into(), ..Default::default() };
        client.verifier().verify(request).await.map(|response| response.into_inner().answer.unwrap().reason())
    };
    assert_eq!(under(&sso, "").await.unwrap(), Reason::Match);
    assert_eq!(under(&sso, "strict").await.unwrap(), Reason::TooLittle);
    assert_eq!(refusal(under(&sso, "lenient").await), "FORBIDDEN");
    rig.wait(200).await;
    assert_eq!(under(&rig.admin, "lenient").await.unwrap(), Reason::Match);

    let set =
        async |policy| rig.admin.policies().set_policy(api::SetPolicyRequest { policy: Some(policy) }).await;
    let default = api::Policy { name: "default".into(), ..Default::default() };
    set(api::Policy { max_age_seconds: Some(300.0), ..default.clone() }).await.unwrap();
    assert_eq!(under(&sso, "").await.unwrap(), Reason::Match);
    set(api::Policy { positions: Some(2), ..default.clone() }).await.unwrap();
    assert_eq!(under(&sso, "").await.unwrap(), Reason::TooFewPositions);
    assert_eq!(
        refusal(set(api::Policy { false_accept_rate: Some(f64::NAN), ..default }).await),
        "INVALID_REQUEST"
    );
}

#[tokio::test]
async fn watch_resumes_after_a_restart_without_missing_a_change() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.enroll("bob", &person(3)).await;
    let watch = async |client: &stridegate::Client, subject: &str, cursor: &str| {
        client
            .verifier()
            .watch(api::WatchRequest { subject: subject.into(), cursor: cursor.into() })
            .await
            .unwrap()
            .into_inner()
    };
    let mut changes = watch(&rig.admin, "", "").await;
    let start = changes.message().await.unwrap().unwrap().cursor;
    rig.walk(&rig.device("phone"), &person(1), 10.0).await;
    let accepted = changes.message().await.unwrap().unwrap();
    assert_eq!(accepted.change.unwrap().decision(), Decision::Accept);

    let rig = rig.restart().await;
    rig.walk(&Device::new(&rig.admin, "bob", "phone"), &person(3), 10.0).await;
    rig.walk(&rig.device("phone"), &person(2), 30.0).await;
    rig.wait(200).await;
    let missed = watch(&rig.admin, "alice", &accepted.cursor).await.skip(1).take(2);
    let reasons: Vec<_> = missed.map(|message| message.unwrap().change.unwrap().reason()).collect().await;
    assert_eq!(reasons, [Reason::Mismatch, Reason::TooOld]);

    let scoped = rig
        .client_with(api::Token { subjects: vec!["bob".into()], ..token("sso", api::Role::Verifier) })
        .await;
    let seen = watch(&scoped, "", &start).await.skip(1).take(2);
    assert_eq!(
        seen.map(|message| message.unwrap().change.unwrap().subject).collect::<Vec<_>>().await,
        ["bob", "bob"]
    );

    rig.wait(8 * 86_400).await;
    assert_eq!(refusal(watch(&rig.admin, "", &start).await.skip(1).next().await.unwrap()), "CURSOR_EXPIRED");
}

#[tokio::test]
async fn a_clock_that_is_set_back_accepts_nothing_until_new_movement() {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&phone, &person(1), 20.0).await;
    rig.clock.step(-3600 * SECOND);
    assert_eq!(rig.reason("").await, Reason::TooOld);
    rig.walk(&phone, &person(1), 10.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);
}
