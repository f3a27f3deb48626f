//! What an enrollment is graded, refused or warned for.

use stridegate::api::{self, Grade, Reason};
use stridegate_engine::{matching::COHORT_SIZE, signal::Recording};
use stridegate_tests::*;

async fn enroll(
    rig: &Rig,
    subject: &str,
    walk: &Recording,
    reason: &str,
) -> Result<api::FinishEnrollmentResponse, stridegate::Error> {
    rig.admin.enroll(opening(subject), [walk.into()], reason).await
}

#[tokio::test]
async fn a_copy_is_found_beyond_the_cohort_and_needs_an_override() {
    let rig = Rig::new().await;
    for seed in 0..COHORT_SIZE as u64 + 2 {
        enroll(&rig, &format!("p{seed}"), &person(100 + seed).walk(0.0..14.0), "").await.unwrap();
    }
    rig.enroll("alice", &person(1)).await;
    for copy in [person(1).walk(0.0..30.0), person(1).walk(7.3..30.0)] {
        let error = enroll(&rig, "mallory", &copy, "").await.unwrap_err();
        assert!(
            error.reason() == "DOUBTFUL_ENROLLMENT" && error.to_string().contains("\"alice\""),
            "{error}"
        );
    }
    enroll(&rig, "mallory", &person(1).walk(0.0..30.0), "a second account").await.unwrap();
    assert!(rig.audited("mallory").await.contains(&"enroll.override".into()));
    assert!(!export(&rig.admin, "mallory").await.to_string().contains("alice"));

    for subject in ["alice", "mallory"] {
        rig.admin
            .subjects()
            .erase_subject(api::EraseSubjectRequest { subject: subject.into() })
            .await
            .unwrap();
    }
    rig.enroll("alice", &person(1)).await;
}

#[tokio::test]
async fn two_people_need_an_override_and_two_paces_do_not() {
    let rig = Rig::new().await;
    let two = Recording::in_sequence([person(1).walk(0.0..30.0), person(2).walk(0.0..30.0)]);
    let error = enroll(&rig, "alice", &two, "").await.unwrap_err();
    assert!(
        error.reason() == "DOUBTFUL_ENROLLMENT" && error.to_string().contains("another person"),
        "{error}"
    );
    let files = [1, 2].map(|seed| (&person(seed).walk(0.0..30.0)).into());
    assert_eq!(refusal(rig.admin.enroll(opening("alice"), files, "").await), "DOUBTFUL_ENROLLMENT");
    enroll(&rig, "alice", &two, "she changed pockets").await.unwrap();
    let paces = Recording::in_sequence([0.85, 1.15].map(|pace| person(3).at_pace(pace).walk(0.0..30.0)));
    enroll(&rig, "bob", &paces, "").await.unwrap();
}

#[tokio::test]
async fn a_lookalike_is_named() {
    let rig = Rig::with_alice(&person(1)).await;
    assert_eq!(enroll(&rig, "bob", &person(2).walk(0.0..30.0), "").await.unwrap().lookalike, "");
    assert_eq!(enroll(&rig, "twin", &person(1).walk(50.0..80.0), "").await.unwrap().lookalike, "alice");
}

#[tokio::test]
async fn a_live_enrollment_leads_through_the_paces() {
    let rig = Rig::new().await;
    let open = api::OpenEnrollmentRequest { gateway: "admin".into(), ..opening("alice") };
    rig.admin.enrollments().open_enrollment(open).await.unwrap();
    let phone = rig.device("phone");
    for (pace, advice, grade) in [
        (1.0, "keep walking", Grade::Poor),
        (1.0, "now walk slowly", Grade::Fair),
        (0.88, "now walk briskly", Grade::Fair),
        (1.12, "done", Grade::Good),
    ] {
        rig.walk(&phone, &person(1).at_pace(pace), 18.0).await;
        let request = api::GetEnrollmentRequest { subject: "alice".into(), ..Default::default() };
        let progress =
            rig.admin.enrollments().get_enrollment(request).await.unwrap().into_inner().positions.remove(0);
        assert!(progress.advice.starts_with(advice), "{progress:?}");
        assert_eq!(progress.coverage.unwrap().grade(), grade);
    }
    let finish = api::FinishEnrollmentRequest { subject: "alice".into(), ..Default::default() };
    let model = rig.admin.enrollments().finish_enrollment(finish).await.unwrap().into_inner().model.unwrap();
    assert!(model.grade() == Grade::Good && model.lacks.is_empty());
}

#[tokio::test]
async fn the_grade_says_what_is_missing_and_a_slow_and_a_brisk_walk_cover_the_usual() {
    let rig = Rig::new().await;
    let model = enroll(&rig, "bob", &person(2).walk(0.0..15.0), "").await.unwrap().model.unwrap();
    assert_eq!(
        (model.grade(), &model.lacks[1..]),
        (Grade::Poor, &["a slow walk".to_owned(), "a brisk walk".into()][..])
    );

    let walks = [0.88, 1.12].map(|pace| (&person(1).at_pace(pace).walk(0.0..20.0)).into());
    assert_eq!(
        rig.admin.enroll(opening("alice"), walks, "").await.unwrap().model.unwrap().grade(),
        Grade::Good
    );
    assert_eq!(rig.inline(&rig.fresh(&person(1), 10.0), "").await.unwrap().reason(), Reason::Match);
}

#[tokio::test]
async fn a_manifest_counts_copies_as_failures_and_lists_warnings() {
    let shell = Shell::new().await;
    shell.simulate("a.csv", "--person 1");
    shell.simulate("b.csv", "--person 1 --from 100");
    shell.site.write("people.csv", "subject,file\nalice,a.csv\ncopy,a.csv\ntwin,b.csv\n");
    let told = shell.json("enroll --manifest people.csv", 2);
    assert!(told["failed"][0]["subject"] == "copy" && told["warnings"][0]["subject"] == "twin", "{told}");
    assert_eq!(shell.json("enroll --manifest people.csv --override checked", 0)["enrolled"][0], "copy");
}
