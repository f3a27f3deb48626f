//! A device's clock goes back, and a stranger walks on: what came last is judged last.

use std::{io::Write, process::Stdio, time::Duration};

use stridegate::api::{self, Decision, Reason};
use stridegate_engine::{Micros, SECOND, signal::Recording};
use stridegate_tests::*;

const JUMPS: [Micros; 4] = [3600 * SECOND, 45 * SECOND, 29 * SECOND, 19 * SECOND];

/// CSV rows in milliseconds, each time passed through `clock`.
fn rows(recording: &Recording, clock: impl Fn(i64) -> i64) -> String {
    let row = |sample: &stridegate_engine::signal::Sample| {
        let [x, y, z] = sample.value;
        format!("{},{x},{y},{z}\n", clock(sample.at / 1000))
    };
    recording.tracks()[0].samples().iter().map(row).collect()
}

#[tokio::test]
async fn within_a_stream() {
    let rig = Rig::with_alice(&person(1)).await;
    for (jump, batch_length) in JUMPS.into_iter().flat_map(|jump| [(jump, SECOND), (jump, 60 * SECOND)]) {
        let name = format!("{jump}-{batch_length}");
        let device = rig.device(&name);
        rig.walk(&device, &person(1), 30.0).await;
        rig.clock.step(20 * SECOND);
        for piece in rig.fresh(&person(2), 20.0).ending_at(rig.clock.now() - jump).pieces(batch_length) {
            device.send(&piece).await.unwrap();
        }
        assert_eq!(rig.reason(&name).await, Reason::Mismatch, "{name}");
        rig.admin.subjects().unlock(api::UnlockRequest { subject: "alice".into() }).await.unwrap();
    }
}

#[tokio::test]
async fn between_streams() {
    let rig = Rig::with_alice(&person(1)).await;
    for jump in JUMPS {
        let name = jump.to_string();
        rig.walk(&rig.device(&name), &person(1), 30.0).await;
        rig.clock.step(8 * SECOND);
        rig.device(&name).send(&rig.fresh(&person(2), 8.0).ending_at(rig.clock.now() - jump)).await.unwrap();
        assert_ne!(rig.reason(&name).await, Reason::Match, "{name}");
    }
}

#[tokio::test]
async fn the_owners_backlog_gives_no_accept_and_takes_none_away() {
    let rig = Rig::with_alice(&person(1)).await;
    let backlog = || rig.fresh(&person(1), 30.0).ending_at(rig.clock.now() - 3600 * SECOND);
    let phone = rig.device("phone");
    rig.play(&phone, person(1).rest(0.0..5.0)).await.unwrap();
    phone.send(&backlog()).await.unwrap();
    assert_eq!(rig.admin.verify("alice", "phone").await.unwrap().decision(), Decision::Inconclusive);

    rig.walk(&rig.device("watch"), &person(1), 10.0).await;
    rig.device("watch").send(&backlog()).await.unwrap();
    assert_eq!(rig.reason("watch").await, Reason::Match);
}

#[tokio::test]
async fn a_backdated_try_counts_toward_lockout() {
    let rig = Rig::with_alice(&person(1)).await;
    let (phone, walk) =
        (rig.device("phone"), rig.fresh(&person(2), 20.0).ending_at(rig.clock.now() - 200 * SECOND));
    for piece in walk.pieces(2 * SECOND) {
        phone.send(&piece).await.unwrap();
    }
    assert_eq!(rig.show("alice").await.devices[0].failures, 1);
}

#[tokio::test]
async fn within_an_inline_recording() {
    let rig = Rig::with_alice(&person(1)).await;
    let mut wire = api::Recording::from(&person(1).walk(100.0..120.0));
    let stranger = api::Recording::from(&person(2).walk(100.0..120.0)).samples.remove(0);
    let both = &mut wire.samples[0];
    both.x.extend(stranger.x);
    both.y.extend(stranger.y);
    both.z.extend(stranger.z);
    both.rate_hz = 0.0;
    both.offsets_micros = (0..2000).map(|n| n * 20_000 - if n < 1000 { 0 } else { 100 * SECOND }).collect();
    let request =
        api::VerifyRequest { subject: "alice".into(), recordings: vec![wire], ..Default::default() };
    let answer = rig.admin.verifier().verify(request).await.unwrap().into_inner().answer.unwrap();
    assert_eq!(answer.decision(), Decision::Reject);
}

#[tokio::test]
async fn batches_that_overlap_are_no_jump() {
    let rig = Rig::with_alice(&person(1)).await;
    let (device, walk) = (rig.device("phone"), rig.fresh(&person(1), 20.0).ending_at(rig.clock.now()));
    for start in (walk.start()..walk.end() - 2 * SECOND).step_by(2 * SECOND as usize) {
        device.send(&walk.slice(start..start + 4 * SECOND)).await.unwrap();
    }
    assert_eq!(rig.reason("phone").await, Reason::Match);
}

#[tokio::test]
async fn in_a_file_and_in_a_pipe() {
    let shell = Shell::new().await;
    shell.simulate("first.csv", "--person 1");
    shell.json("enroll alice first.csv", 0);
    let header = "time_ms,pocket_x,pocket_y,pocket_z\n";

    let wrapping = |ms: i64| (ms + 45_536) % 65_536;
    let owner = rows(&person(1).walk(100.0..120.0).starting_at(0), wrapping);
    let stranger = rows(&person(2).walk(120.0..140.0).starting_at(20 * SECOND), wrapping);
    shell.site.write("wraps.csv", format!("{header}{owner}{stranger}"));
    shell.json("stream alice wraps.csv --device file", 0);
    assert_eq!(shell.json("verify alice --device file", 1)["reason"], "mismatch");

    let mut relay = shell.command("stream alice - --device pipe");
    let mut relay = relay.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut pipe = relay.stdin.take().unwrap();
    write!(pipe, "{header}{}", rows(&person(1).walk(200.0..220.0), |ms| ms + 3_600_000)).unwrap();
    eventually("the owner is accepted", async || shell.run("verify alice --device pipe").status.success())
        .await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    write!(pipe, "{}", rows(&person(2).walk(220.0..235.0), |ms| ms)).unwrap();
    drop(pipe);
    assert!(relay.wait().unwrap().success());
    assert_eq!(shell.json("verify alice --device pipe", 1)["reason"], "mismatch");
}
