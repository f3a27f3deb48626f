//! What the server remembers of movement, and that no sender can make it forget.

use futures::{StreamExt, stream};
use stridegate::api::{self, Mode, Reason};
use stridegate_engine::{SECOND, signal::Recording};
use stridegate_tests::*;

/// Sends `recordings` for alice at once, each as a stream of its own, one after the other in the past.
async fn send_backdated(rig: &Rig, recordings: impl Iterator<Item = Recording>) {
    let mut end = rig.clock.now() - 86_400 * SECOND;
    let requests: Vec<_> = recordings
        .map(|recording| {
            end += 10 * SECOND + recording.end() - recording.start();
            api::StreamRequest { batch: Some(rig.device("flood").batch(&recording.ending_at(end))) }
        })
        .collect();
    let acks = rig.admin.ingest().stream(stream::iter(requests)).await.unwrap().into_inner();
    assert!(acks.all(async |response| response.unwrap().ack.unwrap().stored).await);
}

/// Why a new device gets the answer that it does, after this stretch of alice's walk.
async fn reason_after(rig: &Rig, from: f64) -> Reason {
    let name = stridegate::new_stream_id();
    rig.play(&rig.device(&name), person(1).walk(from..from + 12.0)).await.unwrap();
    rig.reason(&name).await
}

/// Alice has walked from second 100 to 400, a day ago.
async fn after_a_walk() -> Rig {
    let rig = Rig::with_alice(&person(1)).await;
    let phone = rig.device("phone");
    for _ in 0..5 {
        rig.walk(&phone, &person(1), 60.0).await;
    }
    rig.wait(86_400).await;
    rig
}

#[tokio::test]
async fn pieces_too_short_to_check_push_nothing_out() {
    let rig = after_a_walk().await;
    let pages = export(&rig.admin, "alice").await["sketches"].clone();
    send_backdated(&rig, std::iter::repeat_n(person(1).walk(900.0..903.2), 4500)).await;
    assert_eq!(reason_after(&rig, 110.0).await, Reason::Replay);
    assert_eq!(export(&rig.admin, "alice").await["sketches"], pages);
}

#[tokio::test]
async fn hours_of_a_lookalike_in_seconds_push_nothing_out_and_fill_a_bounded_memory() {
    let rig = after_a_walk().await;
    let minutes = (0..320).map(|minute| 1000.0 + 60.0 * f64::from(minute));
    send_backdated(&rig, minutes.map(|from| person(1).walk(from..from + 60.0))).await;
    assert_eq!(reason_after(&rig, 110.0).await, Reason::Replay);
    assert!(export(&rig.admin, "alice").await["sketches"].as_array().unwrap().len() <= 132);

    // What cannot be remembered could be played again, so it gives no accept until there is room.
    assert_eq!(reason_after(&rig, 50_000.0).await, Reason::TooLittle);
    rig.wait(600).await;
    assert_eq!(reason_after(&rig, 51_000.0).await, Reason::Match);
}

#[tokio::test]
async fn all_of_a_long_enrollment_is_known_though_it_is_thinned() {
    let rig = Rig::new().await;
    rig.admin.enroll(opening("alice"), [(&person(1).walk(0.0..1800.0)).into()], "").await.unwrap();
    rig.admin.subjects().retrain(api::RetrainRequest { subject: "alice".into() }).await.unwrap();
    for from in [24.0, 44.0, 64.0, 1004.0, 1024.0, 1044.0] {
        assert_eq!(reason_after(&rig, from).await, Reason::Replay, "from {from}");
    }
    assert_eq!(reason_after(&rig, 2000.0).await, Reason::Match);
}

#[tokio::test]
async fn the_command_line_sends_all_of_a_long_enrollment() {
    let shell = Shell::new().await;
    shell.simulate("long.csv", "--seconds 1800");
    shell.json("enroll alice long.csv", 0);
    for from in [24, 44, 64] {
        shell.simulate("piece.csv", &format!("--from {from} --seconds 12"));
        assert_eq!(shell.json("verify alice piece.csv", 3)["reason"], "replay", "from {from}");
    }
}

#[tokio::test]
async fn an_addition_that_was_rolled_back_is_still_known() {
    let rig = Rig::with_alice(&person(1)).await;
    let adding = api::OpenEnrollmentRequest { mode: Mode::Add.into(), ..opening("alice") };
    rig.admin.enroll(adding, [(&person(1).walk(500.0..530.0)).into()], "").await.unwrap();
    rig.admin
        .subjects()
        .roll_back(api::RollBackRequest { subject: "alice".into(), version: 1 })
        .await
        .unwrap();
    assert_eq!(reason_after(&rig, 510.0).await, Reason::Replay);
}

#[tokio::test]
async fn one_recording_sent_to_several_devices_at_once_counts_on_one() {
    let rig = Rig::with_alice(&person(1)).await;
    let devices = ["a", "b", "c", "d"].map(|name| rig.device(name));
    sent_at_once_counts_on_one(&rig, &devices).await;
}

/// `devices` are alice's, named a, b, c and d.
pub async fn sent_at_once_counts_on_one(rig: &Rig, devices: &[Device; 4]) {
    for _ in 0..5 {
        rig.clock.step(300 * SECOND);
        let walk = rig.fresh(&person(1), 30.0).ending_at(rig.clock.now());
        futures::future::try_join_all(devices.iter().map(|device| device.send(&walk))).await.unwrap();
        let reasons = futures::future::join_all(["a", "b", "c", "d"].map(|name| rig.reason(name))).await;
        let replays = reasons.iter().filter(|reason| **reason == Reason::Replay).count();
        assert!(replays >= 3, "{reasons:?}");
    }
}
