//! A device that stays on the body, and what a thief would try with it.

use std::time::Duration;

use stridegate::{
    Gateway, GatewayOptions,
    api::{self, Decision, Reason},
};
use stridegate_engine::{HOUR, SECOND, device::Wear};
use stridegate_tests::*;

async fn held() -> (Rig, Device) {
    let rig = Rig::with_alice(&person(1)).await;
    let watch = rig.held_watch(&rig.admin, &person(1)).await;
    (rig, watch)
}

async fn is_accepted(rig: &Rig) -> bool {
    rig.admin.verify("alice", "watch").await.unwrap().decision() == Decision::Accept
}

async fn reason_under(rig: &Rig, policy: &str) -> Reason {
    let request = api::VerifyRequest {
        subject: "alice".into(),
        device: "watch".into(),
        policy: policy.into(),
        ..Default::default()
    };
    rig.admin.verifier().verify(request).await.unwrap().into_inner().answer.unwrap().reason()
}

#[tokio::test]
async fn a_hold_lasts_twelve_hours_for_a_named_device_under_a_policy_that_holds() {
    let (rig, watch) = held().await;
    let first = rig.admin.verify("alice", "watch").await.unwrap();
    let policy = api::Policy { name: "new".into(), ..Default::default() };
    rig.admin.policies().set_policy(api::SetPolicyRequest { policy: Some(policy) }).await.unwrap();
    rig.sit(&watch, 11 * 3600).await;

    let later = rig.admin.verify("alice", "watch").await.unwrap();
    assert_eq!(
        (later.reason(), later.since, later.evidence_time),
        (Reason::StillWorn, first.since, first.evidence_time)
    );
    assert!(later.since.is_some() && (0.8..first.confidence).contains(&later.confidence));
    assert_eq!(reason_under(&rig, "lenient").await, Reason::StillWorn);
    for reason in [reason_under(&rig, "strict").await, reason_under(&rig, "new").await, rig.reason("").await]
    {
        assert_eq!(reason, Reason::TooOld);
    }
    rig.sit(&watch, 3600).await;
    assert!(!is_accepted(&rig).await);
}

#[tokio::test]
async fn no_hold_begins_on_a_short_match_or_a_device_that_cannot_tell() {
    let rig = Rig::with_alice(&person(1)).await;
    let watch = rig.device("watch");
    rig.walk(&watch, &person(1), 60.0).await;
    assert_eq!(refusal(watch.client.send(watch.heartbeat(rig.clock.now())).await), "BAD_SAMPLES");

    // Dating "worn since" back does not make that walk count.
    watch.wear.set(Wear::Since(rig.clock.now() - HOUR));
    rig.sit(&watch, 1).await;
    assert!(!is_accepted(&rig).await);
    rig.walk(&watch, &person(1), 14.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Match);
    rig.sit(&watch, 180).await;
    assert!(!is_accepted(&rig).await);
}

#[tokio::test]
async fn coming_off_ends_every_accept_however_it_is_learned() {
    let rig = Rig::with_alice(&person(1)).await;
    let watch = rig.held_watch(&rig.admin, &person(1)).await;
    for word in [Wear::Off, Wear::Since(rig.clock.now()), Wear::Unknown] {
        let worn = Wear::Since(rig.clock.now() + 1);
        watch.wear.set(worn);
        rig.walk(&watch, &person(1), 40.0).await;
        watch.wear.set(word);
        rig.play(&watch, person(1).rest(0.0..1.0)).await.unwrap();
        assert_eq!(is_accepted(&rig).await, word == Wear::Unknown, "{word:?}");
        watch.wear.set(worn);
        rig.sit(&watch, 180).await;
        assert!(!is_accepted(&rig).await, "{word:?}");
    }

    watch.wear.set(Wear::Off);
    rig.walk(&watch, &person(1), 20.0).await;
    assert_eq!(rig.reason("watch").await, Reason::NotWorn);
    rig.walk(&watch, &person(2), 20.0).await;
    assert_eq!(rig.reason("watch").await, Reason::Mismatch);
}

#[tokio::test]
async fn a_replayed_heartbeat_is_not_being_heard() {
    let (rig, watch) = held().await;
    let heartbeat = watch.heartbeat(rig.clock.now());
    rig.admin.send(heartbeat.clone()).await.unwrap();
    rig.wait(90).await;
    for replayed in [heartbeat.clone(), api::Batch { stream_id: "another".into(), ..heartbeat }] {
        rig.admin.send(replayed).await.unwrap();
        assert!(!is_accepted(&rig).await);
    }
    rig.sit(&watch, 1).await;
    assert!(is_accepted(&rig).await);
    rig.wait(601).await;
    rig.sit(&watch, 1).await;
    assert!(!is_accepted(&rig).await);
}

#[tokio::test]
async fn a_strangers_walk_or_a_replay_ends_a_hold() {
    let rig = Rig::with_alice(&person(1)).await;
    for walk in [person(2).walk(0.0..20.0), person(1).walk(5.0..25.0)] {
        let watch = rig.held_watch(&rig.admin, &person(1)).await;
        rig.play(&watch, walk).await.unwrap();
        rig.sit(&watch, 180).await;
        assert!(!is_accepted(&rig).await);
    }
}

#[tokio::test]
async fn a_suspension_a_new_model_and_a_revoked_gateway_each_end_a_hold() {
    let (rig, watch) = held().await;
    for suspended in [true, false] {
        rig.admin
            .subjects()
            .set_suspended(api::SetSuspendedRequest { subject: "alice".into(), suspended })
            .await
            .unwrap();
    }
    rig.sit(&watch, 1).await;
    assert!(!is_accepted(&rig).await);

    let watch = rig.held_watch(&rig.admin, &person(1)).await;
    let replacing = api::OpenEnrollmentRequest { mode: api::Mode::Replace.into(), ..opening("alice") };
    rig.admin.enroll(replacing, [(&rig.fresh(&person(1), 30.0)).into()], "").await.unwrap();
    assert!(!is_accepted(&rig).await);
    rig.sit(&watch, 1).await;
    assert!(!is_accepted(&rig).await);

    let rig = Rig::with_alice(&person(1)).await;
    let wear = rig.held_watch(&rig.client_with(gateway("door")).await, &person(1)).await.wear;
    rig.admin.tokens().revoke_token(api::RevokeTokenRequest { name: "door".into() }).await.unwrap();
    assert!(!is_accepted(&rig).await);
    let again = Device::new(&rig.client_with(gateway("door")).await, "alice", "watch");
    again.wear.set(wear.get());
    rig.sit(&again, 1).await;
    assert!(!is_accepted(&rig).await);
}

#[tokio::test]
async fn watchers_hear_each_ground_and_a_silence() {
    let rig = Rig::with_alice(&person(1)).await;
    let mut changes = rig.admin.verifier().watch(api::WatchRequest::default()).await.unwrap().into_inner();
    changes.message().await.unwrap();
    rig.held_watch(&rig.admin, &person(1)).await;
    rig.wait(61).await;
    for (reason, has_ground) in [(Reason::Match, true), (Reason::StillWorn, true), (Reason::TooOld, false)] {
        let change = changes.message().await.unwrap().unwrap().change.unwrap();
        assert_eq!((change.reason(), change.since.is_some()), (reason, has_ground));
    }
}

#[tokio::test]
async fn the_rust_gateway_reports_wear_and_heartbeats() {
    let rig = Rig::with_alice(&person(1)).await;
    let options =
        GatewayOptions { interval: Duration::from_millis(20), ..GatewayOptions::new("alice", "watch") };
    let (gateway, walk) =
        (Gateway::start(rig.admin.clone(), options), rig.fresh(&person(1), 40.0).ending_at(rig.clock.now()));
    let worn = stridegate::Wear::Since(walk.start());
    gateway.report_wear(worn);
    walk.tracks()[0].samples().iter().for_each(|sample| gateway.push("pocket", sample.at, sample.value));
    eventually("all is stored", async || gateway.report().stored_samples == walk.sample_count() as u64).await;

    // The gateway corrects its clock on the way, which must not look like a removal.
    rig.clock.step(180 * SECOND);
    eventually("it is held", async || {
        gateway.report_wear(worn);
        rig.reason("watch").await == Reason::StillWorn
    })
    .await;
    gateway.report_wear(stridegate::Wear::Off);
    eventually("it is off", async || rig.reason("watch").await == Reason::NotWorn).await;
}

#[tokio::test]
async fn a_pipes_worn_column_reaches_the_server() {
    let shell = Shell::new().await;
    shell.simulate("first.csv", "--seconds 30");
    shell.json("enroll alice first.csv", 0);
    for (device, from, off_from, reason) in [("on", 100, usize::MAX, "match"), ("off", 200, 1950, "not_worn")]
    {
        let table =
            String::from_utf8(shell.run(&format!("simulate --from {from} --seconds 40")).stdout).unwrap();
        let cell = |row| {
            if row == 0 {
                "worn"
            } else if row < off_from {
                "1"
            } else {
                "0"
            }
        };
        let lines: Vec<_> =
            table.lines().enumerate().map(|(row, line)| format!("{line},{}\n", cell(row))).collect();
        let input = std::fs::File::open(shell.site.write("piped.csv", lines.concat())).unwrap();
        assert!(
            shell
                .command(&format!("stream alice - --device {device}"))
                .stdin(input)
                .output()
                .unwrap()
                .status
                .success()
        );
        let is_worn = reason == "match";
        assert_eq!(
            shell.json(&format!("verify alice --device {device}"), if is_worn { 0 } else { 3 })["reason"],
            reason
        );
        assert_eq!(shell.json(&format!("vouch alice --device {device} --present"), 0)["has_hold"], is_worn);
    }
}

#[tokio::test]
async fn an_http_push_can_be_a_heartbeat() {
    let rig = Rig::with_alice(&person(1)).await;
    let url = format!("{}/v1/subjects/alice/sensor-logger/pocket", rig.server.http_url().unwrap());
    for (number, since) in [Some(rig.clock.now() * 1000), None].into_iter().enumerate() {
        let wear = serde_json::json!({ "time": rig.clock.now() * 1000, "wornSince": since });
        let body = serde_json::json!({ "messageId": number, "sessionId": "s", "deviceId": "watch", "payload": [], "wear": wear });
        let request = ureq::post(&url).header("authorization", format!("Bearer {}", rig.site.admin_token()));
        tokio::task::spawn_blocking(move || request.send(body.to_string()).unwrap()).await.unwrap();
        assert_eq!(rig.sign_in(&rig.admin, "watch").await.unwrap().has_hold, since.is_some());
    }
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_removal_that_one_replica_hears_holds_on_the_other() {
    let (rig, watch) = held().await;
    let replica =
        stridegate_server::Server::start(rig.site.replica().settings(), rig.clock.clone()).await.unwrap();
    let other = rig.site.admin(replica.url());
    assert_eq!(other.verify("alice", "watch").await.unwrap().reason(), Reason::StillWorn);
    let worn = watch.wear.replace(Wear::Off);
    let off = watch.heartbeat(rig.clock.now());
    // The removal is overtaken by a batch that claims the old time again.
    watch.wear.set(worn);
    rig.sit(&watch, 1).await;
    other.send(off).await.unwrap();
    rig.sit(&watch, 1).await;
    assert!(!is_accepted(&rig).await);
}

#[tokio::test]
async fn a_strangers_backdated_steps_end_a_hold_just_after_a_login() {
    let rig = Rig::with_alice(&person(1)).await;
    let watch = rig.device("watch");
    watch.wear.set(Wear::Since(rig.clock.now()));
    rig.walk(&watch, &person(1), 40.0).await;
    let began = rig.clock.now() - 20 * SECOND;
    assert!(rig.sign_in(&rig.admin, "watch").await.unwrap().has_template);

    let again = rig.device("watch");
    again.wear.set(watch.wear.get());
    again.send(&person(2).walk(0.0..3.5).starting_at(began)).await.unwrap();
    rig.sit(&watch, 180).await;
    assert_ne!(rig.reason("watch").await, Reason::StillWorn);
}
