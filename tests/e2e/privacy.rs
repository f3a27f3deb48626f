//! Encryption, export, erasure, expiry and the audit log.

use std::{fs, os::unix::fs::PermissionsExt};

use stridegate::api::{self, Reason};
use stridegate_tests::*;

/// A site in which every table of a subject's has something.
pub async fn lived_in() -> Rig {
    let rig = Rig::with_alice(&person(1)).await;
    let open = api::OpenEnrollmentRequest {
        gateway: "admin".into(),
        mode: api::Mode::Add.into(),
        ..opening("alice")
    };
    rig.admin.enrollments().open_enrollment(open).await.unwrap();
    let phone = rig.device("phone");
    for _ in 0..3 {
        rig.walk(&phone, &person(1), 60.0).await;
    }
    rig
}

#[tokio::test]
async fn a_dump_holds_no_samples_shapes_or_tokens() {
    let rig = lived_in().await;
    let secret = rig.secret(gateway("door")).await;
    let held = export(&rig.admin, "alice").await;
    let site = rig.stop().await;
    let dump = site.dump().await;

    let bytes = |list: &serde_json::Value| {
        list.as_array().unwrap().iter().take(16).map(|byte| byte.as_u64().unwrap() as u8).collect::<Vec<_>>()
    };
    let tick = held["models"][0]["signal"][0][0]["xyz"].as_array().unwrap()[..2]
        .iter()
        .flat_map(|xyz| xyz.as_array().unwrap());
    let secrets = [
        tick.flat_map(|value| ((value.as_f64().unwrap() * 100.0).round() as i16).to_le_bytes()).collect(),
        person(1).walk(100.0..101.0).tracks()[0].samples()[5]
            .value
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect(),
        bytes(&held["models"][0]["model"]["templates"][0]["typical"][0]["shapes"]["acceleration"]),
        bytes(&held["sketches"][0][0]["prints"]),
        bytes(&held["devices"][0]["unscored"][0]["scorer"]["sensors"][0]["runs"][0]["packed"]),
        secret.into_bytes(),
        site.admin_token().into_bytes(),
        hex::decode(site.key().trim()).unwrap(),
    ];
    for (index, secret) in secrets.iter().enumerate() {
        assert!(
            secret.len() >= 12
                && !dump.contains(&hex::encode(secret))
                && !dump.contains(&*String::from_utf8_lossy(secret)),
            "secret {index}"
        );
    }
    for table in ["models", "enrollment_parts", "devices", "sketches"] {
        assert!(!rows(&dump, table).is_empty(), "{table} was not put to the test");
    }
    for file in ["master.key", "data/admin.token"] {
        assert_eq!(fs::metadata(site.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_model_copied_to_another_subject_does_not_open_even_with_its_key() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.enroll("thief", &person(2)).await;
    let site = rig.stop().await;
    let dump = site.dump().await;
    let copy = |dump: &str, table, column: &str| {
        let [alice, thief] = [0, 1].map(|row| rows(dump, table)[row][column].to_string());
        dump.replace(&alice, &thief)
    };
    let moved = copy(&dump, "models", "model");
    for dump in [copy(&moved, "subjects", "wrapped_key"), moved] {
        let rig =
            Rig::on(Site::new().await.restore(&with_checksum(&dump), &site.key()).await, Default::default())
                .await;
        assert_eq!(refusal(rig.inline(&rig.fresh(&person(2), 10.0), "").await), "UNREADABLE");
        rig.walk(&Device::new(&rig.admin, "thief", "phone"), &person(2), 8.0).await;
    }
}

#[tokio::test]
async fn erasing_leaves_only_the_audit_log_and_frees_the_cohort() {
    let rig = lived_in().await;
    rig.enroll("bob", &person(2)).await;
    let score = async |device: &str, from: f64| {
        let walk = person(1).walk(from..from + 8.0);
        rig.play(&Device::new(&rig.admin, "bob", device), walk).await.unwrap();
        export(&rig.admin, "bob").await["devices"].as_array().unwrap().last().unwrap()["evidence"]["windows"]
            [0]["score"]
            .as_f64()
            .unwrap()
    };
    let with_alice = score("a", 2000.0).await;
    rig.admin.subjects().erase_subject(api::EraseSubjectRequest { subject: "alice".into() }).await.unwrap();
    assert!(score("b", 2000.0).await > with_alice + 0.2, "alice's walk must no longer be known as a rival's");
    assert_eq!(refusal(rig.admin.verify("alice", "").await), "UNKNOWN_SUBJECT");

    let dump = rig.stop().await.dump().await;
    assert_eq!(rows(&dump, "subjects").len(), 1);
    for table in ["names", "models", "cohort", "enrollments", "enrollment_parts", "devices", "sketches"] {
        assert!(
            rows(&dump, table).iter().all(|row| row["subject"] == rows(&dump, "subjects")[0]["id"]),
            "{table}"
        );
    }
}

#[tokio::test]
async fn a_suspended_subject_is_rejected_and_every_step_is_audited() {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    rig.walk(&phone, &person(1), 8.0).await;
    let suspend = async |suspended| {
        rig.admin
            .subjects()
            .set_suspended(api::SetSuspendedRequest { subject: "alice".into(), suspended })
            .await
            .unwrap()
    };
    suspend(true).await;
    assert_eq!(refusal(rig.play(&phone, rig.fresh(&person(1), 1.0)).await), "SUSPENDED");
    assert_eq!(rig.inline(&rig.fresh(&person(1), 8.0), "").await.unwrap().reason(), Reason::Suspended);
    assert_eq!(rig.reason("").await, Reason::Suspended);
    assert_eq!(export(&rig.admin, "alice").await["suspended"], true);
    suspend(false).await;
    assert_eq!(rig.reason("").await, Reason::Match);

    let rig = rig.restart().await;
    let expected = [
        "enrollment.open",
        "enrollment.record",
        "enroll",
        "suspend",
        "verify.inline",
        "verify",
        "export",
        "resume",
        "verify",
    ];
    assert_eq!(rig.audited("alice").await, expected);
}

#[tokio::test]
async fn unscored_samples_enrollments_evidence_and_the_audit_log_expire() {
    let rig = lived_in().await;
    rig.admin.enrollments().open_enrollment(opening("never-finished")).await.unwrap();
    let held = async |pointer: &str| {
        let all = export(&rig.admin, "alice").await;
        all.pointer(pointer).is_some_and(|value| !value.is_null())
    };
    let lifetimes =
        [("/devices/0/unscored/0", 130), ("/open_enrollment", 86_400), ("/sketches/0", 30 * 86_400)];
    for (pointer, seconds) in lifetimes {
        assert!(held(pointer).await, "{pointer}");
        rig.wait(seconds).await;
        assert!(!held(pointer).await, "{pointer}");
    }
    assert!(!held("/devices/0").await && held("/models/0").await);
    assert_eq!(
        rig.admin
            .subjects()
            .list_subjects(api::ListSubjectsRequest::default())
            .await
            .unwrap()
            .get_ref()
            .subjects
            .len(),
        1
    );
    assert!(!rig.audited("alice").await.is_empty());
    rig.wait(91 * 86_400).await;
    assert!(rig.audited("alice").await.is_empty());
}
