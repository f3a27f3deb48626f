//! A day that `eval` follows is the server's.

use std::collections::BTreeMap;

use stridegate::api;
use stridegate_engine::{SECOND, population::Population, signal::Recording};
use stridegate_lab::{
    Deployment, Verifier,
    days::{Day, Event},
};
use stridegate_tests::*;

#[tokio::test]
async fn a_server_gives_the_timeline_that_eval_does_across_a_restart() {
    // Alice, a takeover, Alice in other trousers who signs in and walks on, a removal, and a stranger.
    let mut recording = Recording::default();
    for (start, seed, seconds) in
        [(0, 1, 40.0), (190, 2, 20.0), (240, 3, 40.0), (300, 3, 30.0), (490, 2, 20.0)]
    {
        let from = 1000.0 + start as f64;
        recording.extend(person(seed).walk(from..from + seconds).starting_at(start * SECOND));
    }
    let day = Day {
        recording,
        vouch_at: Some(285 * SECOND),
        worn: vec![0..=470 * SECOND, 480 * SECOND..=600 * SECOND],
    };
    let people = BTreeMap::from([("alice".to_owned(), vec![person(1).walk(0.0..30.0)])]);
    let expected = day
        .answers(Deployment::enroll(&people, Verifier::default(), &Population::shipped()).matcher("alice"));

    let mut rig = Rig::with_alice(&person(1)).await;
    let mut answers = Vec::new();
    for (at, event) in day.events(rig.clock.now()) {
        if matches!(event, Event::Batch(_)) && [80, 155].contains(&answers.len()) {
            rig = rig.restart().await;
        }
        rig.clock.step(at - rig.clock.now());
        match event {
            Event::Batch(batch) => {
                drop(rig.admin.send(api::Batch::new("alice", "watch", &batch)).await.unwrap())
            }
            Event::Vouch => drop(rig.sign_in(&rig.admin, "watch").await.unwrap()),
            Event::Question => answers.push(rig.admin.verify("alice", "watch").await.unwrap()),
        }
    }

    assert_eq!(answers.len(), expected.len());
    for (step, (answer, expected)) in answers.iter().zip(&expected).enumerate() {
        assert_eq!(
            (&*answer.reason().name(), answer.unanswered_reject),
            (expected.reason.name(), expected.last_reject.is_some()),
            "step {step}"
        );
        assert!((answer.confidence - f64::from(expected.confidence)).abs() < 0.01, "step {step}");
    }
    for reason in ["match", "still_worn", "mismatch", "matches_today", "not_worn"] {
        assert!(
            expected.iter().any(|answer| answer.reason.name() == reason),
            "{reason} was not put to the test"
        );
    }
}

#[tokio::test]
async fn eval_follows_listed_days_and_names_a_bad_cell() {
    let shell = Shell::new().await;
    shell.simulate("first.csv", "--seconds 30");
    shell.simulate("day.csv", "--from 100 --seconds 20");
    shell.site.write("enroll.csv", "subject,file\nalice,first.csv\n");
    let command = "eval --enroll enroll.csv --days days.csv --answers answers.csv";
    shell.site.write("days.csv", "subject,recording,vouch_at,worn\nalice,day.csv,2,0-15\n");
    assert_eq!(shell.json(command, 0)["days"], 1);
    let answers = std::fs::read_to_string(shell.site.path("answers.csv")).unwrap();
    for row in ["day.csv,2,accept,still_worn", "day.csv,14,accept,match", "day.csv,20,inconclusive,not_worn"]
    {
        assert!(answers.contains(row), "{answers}");
    }

    shell.site.write("days.csv", "subject,recording,worn\nalice,day.csv,15-0\n");
    assert!(String::from_utf8_lossy(&shell.run(command).stderr).contains("worn: 15-0 ends before it begins"));
}
