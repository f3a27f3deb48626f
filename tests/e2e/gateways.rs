//! A gateway that tries new device names, is replaced, or sends more than an enrollment holds.

use stridegate::api::{self, Reason};
use stridegate_tests::*;

#[tokio::test]
async fn new_device_names_share_a_lockout_that_spares_the_names_that_matched() {
    let rig = Rig::with_alice(&person(1)).await;
    let (door, other) = (rig.client_with(gateway("door")).await, rig.client_with(gateway("other")).await);
    let attempt = async |gateway, name: &str, seed| {
        rig.walk(&Device::new(gateway, "alice", name), &person(seed), 8.0).await;
        rig.reason(name).await
    };
    assert_eq!(attempt(&door, "watch", 1).await, Reason::Match);
    for name in ["a", "b", "c", "d"] {
        assert_eq!(attempt(&door, name, 2).await, Reason::Mismatch);
    }
    assert_eq!(attempt(&door, "e", 2).await, Reason::Locked);
    assert_eq!(rig.reason("a").await, Reason::Locked);

    // Tries go on counting while they are locked, and the owner's walk elsewhere clears none.
    for name in ["f", "g", "h"] {
        assert_eq!(attempt(&door, name, 2).await, Reason::Locked);
    }
    assert_eq!(attempt(&door, "watch", 1).await, Reason::Match);
    assert_eq!(attempt(&other, "phone", 1).await, Reason::Match);
    rig.wait(60).await;
    assert_eq!(attempt(&door, "lucky", 1).await, Reason::Locked);

    rig.admin.subjects().unlock(api::UnlockRequest { subject: "alice".into() }).await.unwrap();
    assert_eq!(attempt(&door, "new-phone", 1).await, Reason::Match);
}

#[tokio::test]
async fn a_gateway_that_is_gone_leaves_no_device_in_the_way() {
    for ending in ["revoked", "out of scope", "expired"] {
        let rig = Rig::with_alice(&person(1)).await;
        let door = api::Token { subjects: vec!["alice".into()], ..token("door", api::Role::Gateway) };
        let old = Device::new(&rig.client_with(door).await, "alice", "phone");
        rig.play(&old, person(1).walk(900.0..920.0)).await.unwrap();
        for _ in 0..12 {
            rig.wait(3700).await;
            rig.walk(&old, &person(2), 20.0).await;
        }
        assert_eq!(rig.reason("").await, Reason::Locked);

        let (mut tokens, name) = (rig.admin.tokens(), "door".to_owned());
        if ending == "revoked" {
            tokens.revoke_token(api::RevokeTokenRequest { name }).await.unwrap();
        } else if ending == "out of scope" {
            let request =
                api::UpdateScopeRequest { name, remove: vec!["alice".into()], ..Default::default() };
            tokens.update_scope(request).await.unwrap();
        } else {
            let lifetime = std::time::Duration::from_secs(1).try_into().ok();
            tokens.rotate_token(api::RotateTokenRequest { name, overlap: lifetime, lifetime }).await.unwrap();
            rig.wait(3700).await;
        }

        let door2 = rig.client_with(gateway("door2")).await;
        rig.walk(&Device::new(&door2, "alice", "phone"), &person(1), 10.0).await;
        assert_eq!(
            (rig.reason("phone").await, rig.reason("").await),
            (Reason::Match, Reason::Match),
            "{ending}"
        );
        rig.play(&Device::new(&door2, "alice", "spare"), person(1).walk(905.0..915.0)).await.unwrap();
        assert_eq!(rig.reason("spare").await, Reason::Replay);
    }
}

#[tokio::test]
async fn a_full_live_enrollment_says_so() {
    let rig = Rig::new().await;
    let open = api::OpenEnrollmentRequest { gateway: "admin".into(), ..opening("alice") };
    rig.admin.enrollments().open_enrollment(open).await.unwrap();
    let (phone, minute) = (rig.device("phone"), person(1).at_rate(500.0).rest(0.0..60.0));
    rig.walk(&phone, &person(1), 20.0).await;
    for _ in 0..99 {
        rig.play(&phone, minute.clone()).await.unwrap();
    }
    let error = rig.play(&phone, minute).await.unwrap_err();
    assert!(error.reason() == "TOO_LARGE" && error.to_string().contains("enrollment is full"), "{error}");

    let request = api::GetEnrollmentRequest { subject: "alice".into(), ..Default::default() };
    let progress = rig.admin.enrollments().get_enrollment(request).await.unwrap().into_inner();
    assert!(progress.ready && progress.positions[0].advice.contains("full"), "{progress:?}");
}
