//! A vouch that says `present`, today's template, and rejects that stand until they are answered.

use stridegate::api::{self, Decision, Reason, Role};
use stridegate_engine::{device::Wear, simulate::Walker};
use stridegate_tests::*;

/// To the model she is as unlike herself as a stranger is.
fn in_other_trousers() -> Walker {
    person(3)
}

async fn after_a_bad_morning() -> (Rig, Device) {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&phone, &in_other_trousers(), 50.0).await;
    assert_eq!(rig.reason("phone").await, Reason::Mismatch);
    (rig, phone)
}

async fn reason_after(rig: &Rig, device: &str, walker: &Walker) -> Reason {
    rig.wait(130).await;
    rig.walk(&rig.device(device), walker, 20.0).await;
    rig.reason(device).await
}

/// Whether a reject stands, and whether it is a takeover.
async fn reject(rig: &Rig, device: &str) -> (bool, bool) {
    let answer = rig.admin.verify("alice", device).await.unwrap();
    (answer.unanswered_reject, answer.takeover)
}

#[tokio::test]
async fn the_walk_before_a_login_serves_that_device_for_sixteen_hours() {
    let (rig, _) = after_a_bad_morning().await;
    let vouched = rig.sign_in(&rig.admin, "phone").await.unwrap();
    assert!(vouched.has_template && !vouched.has_hold);
    assert_eq!(rig.reason("phone").await, Reason::NoMovement);
    let shown = rig.show("alice").await;
    assert!(!shown.enrollment_open && shown.versions.len() == 1 && shown.devices[0].template_time.is_some());

    assert_eq!(reason_after(&rig, "phone", &in_other_trousers()).await, Reason::MatchesToday);
    let strictly =
        api::VerifyRequest { subject: "alice".into(), policy: "strict".into(), ..Default::default() };
    assert_eq!(
        rig.admin.verifier().verify(strictly).await.unwrap().into_inner().answer.unwrap().decision(),
        Decision::Inconclusive
    );
    assert_eq!(reason_after(&rig, "phone", &person(1)).await, Reason::Match);
    assert_eq!(reason_after(&rig, "phone", &person(2)).await, Reason::Mismatch);
    assert_eq!(reason_after(&rig, "tablet", &in_other_trousers()).await, Reason::Mismatch);

    let held = async |part: &str| !export(&rig.admin, "alice").await["devices"][0][part].is_null();
    assert!(held("today").await && held("last_walk").await);
    rig.wait(301).await;
    assert!(held("today").await && !held("last_walk").await);
    rig.wait(16 * 3600).await;
    assert!(!held("today").await);
    assert_eq!(reason_after(&rig, "phone", &in_other_trousers()).await, Reason::Mismatch);
}

#[tokio::test]
async fn the_walk_that_became_the_template_is_a_replay() {
    let (rig, _) = after_a_bad_morning().await;
    rig.sign_in(&rig.admin, "phone").await.unwrap();
    rig.play(&rig.device("phone"), in_other_trousers().walk(115.0..135.0)).await.unwrap();
    assert_eq!(rig.reason("phone").await, Reason::Replay);
}

#[tokio::test]
async fn only_the_last_walk_counts_and_only_if_it_was_long_recent_and_received_before() {
    let rig = Rig::with_alice(&person(1)).await;
    let (phone, thief) = (rig.device("phone"), person(2));
    let has_template = async || rig.sign_in(&rig.admin, "phone").await.unwrap().has_template;
    rig.walk(&phone, &thief, 40.0).await;
    rig.wait(301).await;
    assert!(!has_template().await);

    rig.walk(&phone, &thief, 40.0).await;
    rig.wait(60).await;
    rig.walk(&phone, &person(1), 7.0).await;
    assert!(!has_template().await);

    rig.device("phone").send(&rig.fresh(&thief, 40.0).ending_at(rig.clock.now() - 1)).await.unwrap();
    assert_eq!(reason_after(&rig, "phone", &thief).await, Reason::Mismatch);
}

#[tokio::test]
async fn a_worn_device_keeps_its_walk_for_half_an_hour_and_loses_all_when_it_comes_off() {
    let rig = Rig::with_alice(&person(1)).await;
    let watch = rig.device("watch");
    watch.wear.set(Wear::Since(rig.clock.now()));
    rig.walk(&watch, &in_other_trousers(), 50.0).await;
    rig.sit(&watch, 25 * 60).await;
    let vouched = rig.sign_in(&rig.admin, "watch").await.unwrap();
    assert!(vouched.has_template && vouched.has_hold);
    assert_eq!(rig.reason("watch").await, Reason::StillWorn);

    rig.walk(&watch, &in_other_trousers(), 20.0).await;
    assert_eq!(rig.reason("watch").await, Reason::MatchesToday);
    watch.wear.set(Wear::Off);
    rig.sit(&watch, 1).await;
    assert_eq!(rig.reason("watch").await, Reason::NotWorn);

    watch.wear.set(Wear::Since(rig.clock.now()));
    rig.walk(&watch, &in_other_trousers(), 20.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Mismatch);
}

#[tokio::test]
async fn present_has_its_own_permission_and_rate_and_goes_with_its_token() {
    let (rig, phone) = after_a_bad_morning().await;
    for role in [Role::Verifier, Role::Operator] {
        let without = rig.client_with(api::Token { vouch: true, ..token(&role.name(), role) }).await;
        assert_eq!(refusal(rig.sign_in(&without, "phone").await), "FORBIDDEN");
    }
    let sso = rig.client_with(api::Token { present: true, ..token("sso", Role::Verifier) }).await;
    phone.wear.set(Wear::Since(rig.clock.now()));
    rig.walk(&phone, &in_other_trousers(), 50.0).await;
    for _ in 0..10 {
        assert!(rig.sign_in(&sso, "phone").await.unwrap().has_template);
    }
    assert_eq!(refusal(rig.sign_in(&sso, "phone").await), "RATE_LIMITED");
    assert_eq!(rig.reason("phone").await, Reason::StillWorn);

    rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: "sso".into() }).await.unwrap();
    rig.sit(&phone, 1).await;
    assert_eq!(rig.reason("phone").await, Reason::NoMovement);
    rig.walk(&phone, &in_other_trousers(), 20.0).await;
    assert_eq!(rig.reason("phone").await, Reason::Mismatch);
}

#[tokio::test]
async fn a_plain_vouch_learns_nothing_that_matches_only_today() {
    let (rig, phone) = after_a_bad_morning().await;
    rig.sign_in(&rig.admin, "phone").await.unwrap();
    let plain = api::VouchRequest { subject: "alice".into(), device: "phone".into(), ..Default::default() };
    rig.admin.enrollments().vouch(plain).await.unwrap();
    rig.walk(&phone, &in_other_trousers(), 50.0).await;
    assert_eq!(rig.reason("phone").await, Reason::MatchesToday);
    rig.wait(200).await;
    assert_eq!(rig.show("alice").await.versions.len(), 1);
}

#[tokio::test]
async fn a_reject_stands_through_silence_age_and_removal_until_it_is_answered() {
    let (rig, phone) = after_a_bad_morning().await;
    phone.wear.set(Wear::Off);
    rig.sit(&phone, 1).await;
    rig.wait(40 * 86_400).await;
    assert_eq!(rig.admin.verify("alice", "phone").await.unwrap().decision(), Decision::Inconclusive);
    assert_eq!([reject(&rig, "phone").await, reject(&rig, "").await], [(true, false); 2]);

    reason_after(&rig, "phone", &person(1)).await;
    assert_eq!(reject(&rig, "phone").await, (false, false));
    reason_after(&rig, "phone", &person(2)).await;
    assert_eq!(reject(&rig, "phone").await, (true, true));
    rig.admin.subjects().unlock(api::UnlockRequest { subject: "alice".into() }).await.unwrap();
    assert_eq!(reject(&rig, "phone").await, (false, false));

    rig.wait(14 * 3600).await;
    reason_after(&rig, "phone", &person(2)).await;
    assert_eq!(reject(&rig, "phone").await, (true, false));
    rig.sign_in(&rig.admin, "phone").await.unwrap();
    assert_eq!(reject(&rig, "phone").await, (false, false));
}

#[tokio::test]
async fn neither_revoking_its_gateway_nor_an_older_match_answers_a_reject() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&Device::new(&rig.client_with(gateway("door")).await, "alice", "phone"), &person(2), 20.0).await;
    rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: "door".into() }).await.unwrap();
    assert_eq!([reject(&rig, "phone").await, reject(&rig, "").await], [(true, false); 2]);

    let again = Device::new(&rig.client_with(gateway("door")).await, "alice", "phone");
    again.send(&rig.fresh(&person(1), 20.0).ending_at(rig.clock.now() - 300_000_000)).await.unwrap();
    assert!(reject(&rig, "phone").await.0);
}

#[tokio::test]
async fn a_login_clears_a_timed_lock_but_not_one_for_good() {
    let rig = Rig::with_alice(&person(1)).await;
    for (tries, after_login) in [(5, Reason::NoMovement), (50, Reason::Locked)] {
        for _ in 0..tries {
            rig.clock.step(130_000_000);
            rig.walk(&rig.device("phone"), &person(2), 8.0).await;
        }
        assert_eq!(rig.reason("phone").await, Reason::Locked);
        rig.sign_in(&rig.admin, "phone").await.unwrap();
        assert_eq!(rig.reason("phone").await, after_login);
    }
}
