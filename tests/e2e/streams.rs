//! Batches: how they are cut, resent, refused and buffered.

use std::time::Duration;

use futures::{StreamExt, stream};
use stridegate::{Gateway, GatewayOptions, api, api::Reason};
use stridegate_engine::SECOND;
use stridegate_tests::*;

#[tokio::test]
async fn neither_the_cut_into_batches_nor_a_restart_changes_the_evidence() {
    let mut rig = Rig::with_alice(&wearer_of_two(1)).await;
    rig.admin.enroll(opening("twin"), [(&wearer_of_two(1).walk(0.0..30.0)).into()], "a twin").await.unwrap();
    let walk = wearer_of_two(1).at_rate(97.0).walk(50.0..75.0).ending_at(rig.clock.now());
    rig.device("phone").send(&walk).await.unwrap();

    let mut device = Device::new(&rig.admin, "twin", "phone");
    for (index, piece) in walk.pieces(SECOND / 5).enumerate() {
        if index == 60 {
            rig = rig.restart().await;
            device.client = rig.admin.clone();
        }
        device.send(&piece).await.unwrap();
    }
    let (whole, cut) = (export(&rig.admin, "alice").await, export(&rig.admin, "twin").await);
    assert_eq!(whole["devices"][0]["evidence"], cut["devices"][0]["evidence"]);
    assert_eq!(rig.reason("phone").await, Reason::Match);
}

#[tokio::test]
async fn a_resent_batch_gets_the_same_answer_and_counts_once() {
    let rig = Rig::with_alice(&person(1)).await;
    let (device, walk) = (rig.device("phone"), rig.fresh(&person(1), 12.0).ending_at(rig.clock.now()));
    let batches: Vec<_> = walk.pieces(2 * SECOND).map(|piece| device.batch(&piece)).collect();
    let send_all = async || {
        let acks = stream::iter(&batches).then(|batch| rig.admin.send(batch.clone()));
        let usable: Vec<_> = acks.map(|ack| ack.unwrap().usable).collect().await;
        (usable, export(&rig.admin, "alice").await["devices"].clone())
    };
    let first = send_all().await;
    assert_eq!(first.0, [false, true, true, true, true, true]);
    assert_eq!(send_all().await, first);
    assert_eq!(rig.reason("").await, Reason::Match);

    let newer = rig.fresh(&person(1), 1.0).starting_at(rig.clock.now());
    assert_eq!(
        refusal(rig.admin.send(api::Batch { sequence: 0, ..device.batch(&newer) }).await),
        "SEQUENCE_REUSED"
    );
}

#[tokio::test]
async fn a_batch_that_was_overtaken_still_counts() {
    let rig = Rig::with_alice(&person(1)).await;
    let (device, now) = (rig.device("phone"), rig.clock.now());
    let early = device.batch(&rig.fresh(&person(1), 8.0).ending_at(now - SECOND));
    device.send(&person(1).rest(0.0..1.0).ending_at(now)).await.unwrap();
    assert!(rig.admin.send(early).await.unwrap().usable);
    assert_eq!(rig.reason("").await, Reason::Match);
}

#[tokio::test]
async fn bad_batches_are_refused_by_cause_and_the_stream_goes_on() {
    let rig = Rig::with_alice(&person(1)).await;
    let (device, now) = (rig.device("phone"), rig.clock.now());
    let walk = rig.fresh(&person(1), 12.0).ending_at(now);
    let halves: Vec<_> = walk.pieces(6 * SECOND).collect();
    type Fault = (fn(&mut api::Batch), &'static str, &'static str);
    let faults: [Fault; 12] = [
        (|batch| batch.samples[0].x[3] = f32::NAN, "BAD_SAMPLES", "NaN"),
        (|batch| batch.samples[0].x[3] = 1e9, "BAD_SAMPLES", "check the unit"),
        (|batch| batch.samples[0].position = "elbow".into(), "BAD_SAMPLES", "unknown position"),
        (|batch| batch.samples[0].y.truncate(5), "BAD_SAMPLES", "same number"),
        (|batch| batch.samples[0].rate_hz = 1e6, "BAD_SAMPLES", "12-500 Hz"),
        (|batch| batch.samples[0].unit = 0, "BAD_SAMPLES", "unit"),
        (|batch| batch.samples[0].start_unix_micros = 0, "BAD_SAMPLES", "before 1971"),
        (|batch| batch.samples.push(batch.samples[0].clone()), "BAD_SAMPLES", "twice"),
        (
            |batch| batch.samples = api::Recording::from(&person(1).walk(0.0..90.0)).samples,
            "TOO_LARGE",
            "a minute",
        ),
        (|batch| batch.samples[0].start_unix_micros += 60 * SECOND, "FROM_THE_FUTURE", "clock"),
        (|batch| batch.subject = "nobody".into(), "UNKNOWN_SUBJECT", "nobody"),
        (|batch| batch.device = "a\0b".into(), "INVALID_REQUEST", "control characters"),
    ];
    let mut batches = vec![device.batch(&halves[0])];
    batches.extend(faults.iter().map(|(spoil, ..)| {
        let mut batch = device.batch(&halves[1]);
        spoil(&mut batch);
        batch
    }));
    batches.push(device.batch(&halves[1]));

    let requests = batches.into_iter().map(|batch| api::StreamRequest { batch: Some(batch) });
    let acks = rig.admin.ingest().stream(stream::iter(requests)).await.unwrap().into_inner();
    let acks: Vec<_> = acks.map(|response| response.unwrap().ack.unwrap()).collect().await;
    assert_eq!(acks.iter().map(|ack| ack.sequence).collect::<Vec<_>>(), (0..14).collect::<Vec<_>>());
    for (ack, (_, reason, hint)) in acks[1..].iter().zip(faults) {
        let refusal = ack.refusal.as_ref().unwrap();
        assert!(!ack.stored && refusal.reason == reason && refusal.message.contains(hint), "{refusal:?}");
    }
    assert!(acks[0].stored && acks[13].stored);
    let answer = rig.admin.verify("alice", "").await.unwrap();
    assert!(answer.reason() == Reason::Match && answer.evidence_seconds > 10.0, "{answer:?}");
}

#[tokio::test]
async fn a_message_past_the_limit_is_refused() {
    let rig = Rig::with_alice(&person(1)).await;
    let mut batch = rig.device("phone").batch(&rig.fresh(&person(1), 1.0));
    batch.samples[0].x = vec![0.0; api::LARGEST_MESSAGE / 4];
    assert_eq!(rig.admin.send(batch.clone()).await.unwrap_err().code(), tonic::Code::OutOfRange);
    batch.samples = vec![api::Samples::default(); 100_000];
    assert!(rig.admin.send(batch).await.unwrap_err().to_string().contains("50000 parts"));
    assert!(rig.walk(&rig.device("phone"), &person(1), 6.0).await.stored);
}

#[tokio::test]
async fn late_samples_count_as_old() {
    let rig = Rig::with_alice(&person(1)).await;
    rig.device("phone")
        .send(&rig.fresh(&person(1), 10.0).ending_at(rig.clock.now() - 600 * SECOND))
        .await
        .unwrap();
    assert_eq!(rig.reason("").await, Reason::TooOld);
}

#[tokio::test]
async fn where_streams_overlap_the_worse_stands() {
    let rig = Rig::with_alice(&person(1)).await;
    for (name, order) in [("first", [1, 2]), ("second", [2, 1])] {
        let now = rig.clock.now();
        for (seed, lag) in order.into_iter().zip([0, SECOND / 5]) {
            rig.device(name).send(&rig.fresh(&person(seed), 10.0).ending_at(now - lag)).await.unwrap();
        }
        let answer = rig.admin.verify("alice", name).await.unwrap();
        assert!(answer.reason() == Reason::Mismatch && answer.evidence_seconds < 10.5, "{answer:?}");
    }
}

fn push(gateway: &Gateway, recording: &stridegate_engine::signal::Recording) {
    recording.tracks()[0].samples().iter().for_each(|sample| gateway.push("pocket", sample.at, sample.value));
}

#[tokio::test]
async fn the_gateway_corrects_its_clock() {
    let rig = Rig::with_alice(&person(1)).await;
    let walk = rig.fresh(&person(1), 10.0).ending_at(rig.clock.now());
    rig.clock.step(-3600 * SECOND);
    let gateway = Gateway::start(rig.admin.clone(), GatewayOptions::new("alice", "phone"));
    push(&gateway, &walk);
    let report = gateway.close(Duration::from_secs(30)).await;
    assert_eq!((report.stored_samples, report.refused_samples), (500, 0));
    assert!((report.clock_offset + 3600 * SECOND).abs() < SECOND);
    assert_eq!(rig.reason("phone").await, Reason::Match);
}

#[tokio::test]
async fn the_gateway_outlasts_an_outage_and_reports_what_it_dropped() {
    let site = Site::new().await;
    let server = Process::start(&site).await;
    let (admin, address) = (site.admin(&server.url()), server.address.clone());
    admin.enroll(opening("alice"), [(&person(1).walk(0.0..30.0)).into()], "").await.unwrap();
    let walk = person(1).walk(100.0..140.0).ending_at(admin.server_time().await.unwrap());
    drop(server);

    let options = GatewayOptions {
        buffer: 1000,
        interval: Duration::from_millis(20),
        ..GatewayOptions::new("alice", "phone")
    };
    let gateway = Gateway::start(admin.clone(), options);
    push(&gateway, &walk);
    eventually("the gateway has tried again", async || gateway.report().retries > 0).await;
    let _server = Process::start_at(&site, address).await;
    let report = gateway.close(Duration::from_secs(60)).await;
    assert_eq!(report.stored_samples + report.dropped_samples, 2000);
    assert!((750..=1000).contains(&report.stored_samples), "{report:?}");
    assert_eq!(admin.verify("alice", "phone").await.unwrap().reason(), Reason::Match);
}
