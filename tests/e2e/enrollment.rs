//! Enrolling, adding, vouching, rolling back and retraining.

use stridegate::api::{self, Mode, Reason};
use stridegate_engine::{BodyPart, SECOND, population::Population, simulate::Walker};
use stridegate_tests::*;

async fn finish(rig: &Rig, override_reason: &str) -> Result<api::Model, tonic::Status> {
    let request = api::FinishEnrollmentRequest {
        subject: "alice".into(),
        override_reason: override_reason.into(),
        ..Default::default()
    };
    Ok(rig.admin.enrollments().finish_enrollment(request).await?.into_inner().model.unwrap())
}

fn adding() -> api::OpenEnrollmentRequest {
    api::OpenEnrollmentRequest { mode: Mode::Add.into(), ..opening("alice") }
}

#[tokio::test]
async fn too_little_movement_is_refused_with_what_is_missing() {
    let rig = Rig::new().await;
    let short = [person(1).walk(0.0..6.0), person(1).walk(0.0..6.0), person(1).rest(0.0..60.0)]
        .map(|take| (&take).into());
    let error = rig.admin.enroll(opening("alice"), short, "").await.unwrap_err();
    assert!(error.reason() == "TOO_LITTLE_MOVEMENT" && error.to_string().contains("5 s more"), "{error}");
    assert_eq!(refusal(rig.admin.verify("alice", "").await), "UNKNOWN_SUBJECT");

    let model = rig
        .admin
        .enroll(opening("alice"), [(&person(1).walk(0.0..20.0)).into()], "")
        .await
        .unwrap()
        .model
        .unwrap();
    assert_eq!(model.positions[0].missing_paces, ["slow", "brisk"]);
    assert_eq!(refusal(rig.admin.enroll(opening("alice"), [], "").await), "ALREADY_ENROLLED");
}

#[tokio::test]
async fn only_the_named_gateway_enters_a_live_enrollment() {
    let rig = Rig::new().await;
    let (door, other) = (rig.client_with(gateway("door")).await, rig.client_with(gateway("other")).await);
    let open =
        api::OpenEnrollmentRequest { gateway: "door".into(), consent: "form 7".into(), ..opening("alice") };
    rig.admin.enrollments().open_enrollment(open).await.unwrap();
    assert_eq!(refusal(rig.admin.enrollments().open_enrollment(opening("alice")).await), "ALREADY_EXISTS");
    assert_eq!(
        refusal(rig.play(&Device::new(&other, "alice", "phone"), rig.fresh(&person(2), 30.0)).await),
        "UNKNOWN_SUBJECT"
    );

    let progress = async || {
        let request = api::GetEnrollmentRequest { subject: "alice".into(), ..Default::default() };
        rig.admin.enrollments().get_enrollment(request).await.unwrap().into_inner()
    };
    let phone = Device::new(&door, "alice", "phone");
    let walk = rig.fresh(&wearer_of_two(1), 24.0).ending_at(rig.clock.now());
    for (second, piece) in walk.pieces(SECOND).enumerate() {
        assert_eq!(phone.send(&piece).await.unwrap().usable, second >= 2);
        if second == 6 {
            assert!(!progress().await.ready);
            assert_eq!(refusal(finish(&rig, "").await), "TOO_LITTLE_MOVEMENT");
        }
    }
    rig.walk(&phone, &person(1), 8.0).await;
    let shown = progress().await;
    assert!(shown.ready && shown.positions[0].advice == "wrist is silent", "{shown:?}");
    assert_eq!(finish(&rig, "").await.unwrap().must_wear, "both wrist and pocket");
    assert_eq!(rig.show("alice").await.versions[0].consent, "form 7");

    assert_eq!(rig.reason("").await, Reason::NoEvidence);
    rig.walk(&phone, &wearer_of_two(1), 8.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn an_addition_must_match_or_be_overridden_and_can_be_rolled_back() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.enroll("bob", &person(2)).await;
    let add = async |seeds: &[u64], reason| {
        rig.admin
            .enroll(adding(), seeds.iter().map(|seed| (&rig.fresh(&person(*seed), 20.0)).into()), reason)
            .await
    };
    assert_eq!(add(&[1], "").await.unwrap().model.unwrap().version, 2);
    assert_eq!(refusal(add(&[1, 1, 1, 3], "").await), "ADDITION_MISMATCH");
    let mut smuggled = rig.fresh(&person(1), 20.0);
    smuggled.extend(rig.fresh(&Walker::new(3, [BodyPart::Head]), 20.0));
    let mut diluted = rig.fresh(&person(1), 120.0);
    diluted.extend(rig.fresh(&person(3), 15.0));
    for recording in [smuggled, diluted] {
        assert_eq!(refusal(rig.admin.enroll(adding(), [(&recording).into()], "").await), "ADDITION_MISMATCH");
    }
    assert!(add(&[2], "").await.unwrap_err().to_string().contains("matches \"bob\""));

    assert_eq!(add(&[3], "after an injury").await.unwrap().model.unwrap().version, 3);
    assert!(rig.audited("alice").await.contains(&"enroll.override".into()));
    let phone = rig.device("phone");
    rig.walk(&phone, &person(3), 20.0).await;
    assert_eq!(rig.reason("").await, Reason::Match);

    let rolled =
        rig.admin.subjects().roll_back(api::RollBackRequest { subject: "alice".into(), version: 0 }).await;
    assert_eq!(rolled.unwrap().into_inner().version, 2);
    assert_eq!(rig.reason("").await, Reason::NoEvidence);
    rig.walk(&phone, &person(3), 8.0).await;
    assert_eq!(rig.reason("").await, Reason::Mismatch);
}

#[tokio::test]
async fn only_a_vouched_device_is_learned_from_and_only_if_it_matches() {
    let rig = Rig::with_alice(&person(1)).await;
    let sso = rig.client_with(api::Token { vouch: true, ..token("sso", api::Role::Verifier) }).await;
    let (phone, watch) = (rig.device("phone"), rig.device("watch"));
    let vouch = async || {
        sso.enrollments()
            .vouch(api::VouchRequest {
                subject: "alice".into(),
                device: "phone".into(),
                duration: None,
                present: false,
            })
            .await
    };
    let enrolled = async || {
        rig.show("alice")
            .await
            .model
            .map(|model| (model.version, model.positions[0].usable_seconds.round()))
            .unwrap()
    };
    assert_eq!(refusal(vouch().await), "NOT_FOUND");
    rig.walk(&phone, &person(1), 40.0).await;
    rig.wait(300).await;
    assert_eq!(enrolled().await, (1, 30.0));

    vouch().await.unwrap();
    rig.walk(&watch, &person(2), 20.0).await;
    rig.walk(&phone, &person(1), 20.0).await;
    rig.wait(200).await;
    assert_eq!(enrolled().await, (2, 50.0));

    vouch().await.unwrap();
    rig.walk(&phone, &person(2), 20.0).await;
    rig.wait(200).await;
    assert_eq!(enrolled().await, (2, 50.0));
    assert!(
        rig.show("alice").await.enrollment_open && rig.audited("alice").await.contains(&"vouch.held".into())
    );
}

#[tokio::test]
async fn each_method_serves_and_trees_forget_an_erased_subject() {
    let rig = Rig::new().await;
    let enroll = async |name: &str, seed, method: &str| {
        let open = api::OpenEnrollmentRequest { method: method.into(), ..opening(name) };
        rig.admin.enroll(open, [(&person(seed).walk(0.0..40.0)).into()], "").await
    };
    assert_eq!(refusal(enroll("alice", 1, "boosted-trees").await), "TOO_FEW_OTHERS");
    assert_eq!(refusal(enroll("alice", 1, "magic").await), "INVALID_REQUEST");
    for (name, seed, method) in [
        ("bob", 2, "arm-swing"),
        ("carol", 3, "stride"),
        ("dan", 4, "arm-swing-2"),
        ("alice", 1, "boosted-trees"),
    ] {
        assert_eq!(enroll(name, seed, method).await.unwrap().model.unwrap().method, method);
    }
    for (name, seed) in [("alice", 1), ("bob", 2)] {
        let mut confidences = Vec::new();
        for walker in [seed, 3] {
            rig.walk(&Device::new(&rig.admin, name, &walker.to_string()), &person(walker), 30.0).await;
            confidences.push(rig.admin.verify(name, &walker.to_string()).await.unwrap().confidence);
        }
        assert!(confidences[0] > 0.5 && confidences[0] > confidences[1] + 0.2, "{name}: {confidences:?}");
    }

    let erase = async |subject: &str| {
        rig.admin
            .subjects()
            .erase_subject(api::EraseSubjectRequest { subject: subject.into() })
            .await
            .unwrap()
    };
    let trees = async || export(&rig.admin, "alice").await["models"][0]["model"].clone();
    let before = trees().await;
    erase("dan").await;
    assert!(trees().await.is_null());
    assert_eq!(rig.show("alice").await.model.unwrap().method, "boosted-trees");
    assert_ne!(trees().await, before);
    erase("carol").await;
    assert_eq!(rig.show("alice").await.model.unwrap().method, "stride");
}

#[tokio::test]
async fn a_model_is_rebuilt_before_it_meets_another_population_model() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.walk(&rig.device("phone"), &person(1), 8.0).await;
    rig.admin.subjects().retrain(api::RetrainRequest { subject: "alice".into() }).await.unwrap();
    assert_eq!(rig.reason("").await, Reason::Match);

    let other = another_population();
    let mut rig = rig;
    rig.site.flags = vec!["--population".into(), rig.site.write("population.bin", &other)];
    let rig = rig.restart().await;
    rig.walk(&rig.device("watch"), &person(1), 8.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Match);
    let id = Population::from_bytes(&other).unwrap().id();
    assert_eq!(rig.show("alice").await.model.unwrap().population, format!("{id:08x}"));
}

#[tokio::test]
async fn subjects_are_listed_in_pages_and_found_by_unique_aliases() {
    let rig = Rig::with_alice(&person(1)).await;
    for (name, seed) in [("carol", 2), ("Ünal <b>", 3), ("bob", 4)] {
        rig.enroll(name, &person(seed)).await;
    }
    let alias = async |subject: &str, alias: &str| {
        rig.admin
            .subjects()
            .update_aliases(api::UpdateAliasesRequest {
                subject: subject.into(),
                add: vec![alias.into()],
                remove: vec![],
            })
            .await
    };
    alias("alice", "a@example.com").await.unwrap();
    assert_eq!(refusal(alias("bob", "a@example.com").await), "ALREADY_EXISTS");
    assert_eq!(refusal(alias("bob", "carol").await), "ALREADY_EXISTS");
    assert_eq!(rig.admin.verify("a@example.com", "").await.unwrap().subject, "alice");

    let list = async |page_token| {
        rig.admin
            .subjects()
            .list_subjects(api::ListSubjectsRequest { page_size: 2, page_token })
            .await
            .unwrap()
            .into_inner()
    };
    let first = list(String::new()).await;
    let second = list(first.next_page_token).await;
    let names: Vec<_> = first.subjects.iter().chain(&second.subjects).map(|subject| &*subject.name).collect();
    assert_eq!((names, &*second.next_page_token), (vec!["alice", "bob", "carol", "Ünal <b>"], ""));
}
