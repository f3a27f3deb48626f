//! The next person of an erased person's name inherits nothing.

use stridegate::api::{self, Reason, Role};
use stridegate_tests::*;

async fn erase_alice(rig: &Rig) {
    rig.admin.subjects().erase_subject(api::EraseSubjectRequest { subject: "alice".into() }).await.unwrap();
}

fn scoped(name: &str, role: Role) -> api::Token {
    api::Token { subjects: vec!["alice".into(), "bob".into()], ..token(name, role) }
}

#[tokio::test]
async fn erasure_takes_the_name_out_of_every_scope() {
    let rig = Rig::with_alice(&person(1)).await;
    let door = rig.client_with(scoped("door", Role::Gateway)).await;
    let sso = rig.client_with(scoped("sso", Role::Verifier)).await;
    let mut changes = sso.verifier().watch(api::WatchRequest::default()).await.unwrap().into_inner();
    changes.message().await.unwrap();

    erase_alice(&rig).await;
    let last_word = changes.message().await.unwrap().unwrap().change.unwrap();
    assert_eq!((&*last_word.subject, last_word.reason()), ("alice", Reason::NoEvidence));

    rig.enroll("alice", &person(2)).await;
    let sent = rig.play(&Device::new(&door, "alice", "phone"), rig.fresh(&person(2), 10.0)).await;
    assert_eq!(refusal(sent), "OUT_OF_SCOPE");
    assert_eq!(refusal(sso.verify("alice", "").await), "OUT_OF_SCOPE");

    // Bob was named before he was enrolled.
    rig.enroll("bob", &person(3)).await;
    rig.walk(&Device::new(&door, "bob", "phone"), &person(3), 10.0).await;
    assert_eq!(sso.verify("bob", "").await.unwrap().reason(), Reason::Match);
}

#[tokio::test]
async fn audit_and_export_follow_the_subject() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.reason("").await;
    erase_alice(&rig).await;
    assert!(rig.audited("alice").await.contains(&"erase".into()));

    let site = rig.stop().await;
    let rig =
        Rig::on(Site::new().await.restore(&site.dump().await, &site.key()).await, Default::default()).await;
    rig.enroll("alice", &person(2)).await;
    assert_eq!(rig.audited("alice").await, ["enrollment.open", "enrollment.record", "enroll"]);
    rig.secret(gateway("alice")).await;
    let held = export(&rig.admin, "alice").await;
    let actions: Vec<_> = held["audit"].as_array().unwrap().iter().map(|entry| &entry["action"]).collect();
    assert_eq!(actions, ["export", "enroll", "enrollment.record", "enrollment.open"]);
    assert_eq!(held["changes"], serde_json::json!([]));
}
