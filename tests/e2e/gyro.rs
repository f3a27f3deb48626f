//! The gyroscope, through each way in.

use std::time::Duration;

use stridegate::{
    Gateway, GatewayOptions,
    api::{self, Reason},
};
use stridegate_engine::{SECOND, simulate::Walker};
use stridegate_tests::*;

fn turning(seed: u64) -> Walker {
    person(seed).with_gyro()
}

#[tokio::test]
async fn it_is_stored_and_used_and_may_be_missing_on_either_side() {
    let rig = Rig::with_alice(&turning(1)).await.restart().await;
    rig.admin.subjects().retrain(api::RetrainRequest { subject: "alice".into() }).await.unwrap();
    assert!(rig.show("alice").await.model.unwrap().positions[0].has_gyro);
    let exported = export(&rig.admin, "alice").await;
    assert!(exported["models"][0]["signal"][0][0]["gyro_xyz"][100][1].is_f64());

    for (name, walker, expected) in [
        ("with", turning(1), Reason::Match),
        ("without", person(1), Reason::Match),
        ("thief", turning(2), Reason::Mismatch),
    ] {
        let device = rig.device(name);
        for second in rig.fresh(&walker, 16.0).pieces(SECOND) {
            rig.play(&device, second).await.unwrap();
        }
        assert_eq!(rig.reason(name).await, expected, "{name}");
    }
    let rates: Vec<_> =
        rig.show("alice").await.devices.iter().map(|device| device.sensors[0].gyro_rate_hz).collect();
    assert_eq!(rates, [50.0, 50.0, 0.0]);

    let plain = Rig::with_alice(&person(1)).await;
    assert_eq!(plain.inline(&plain.fresh(&turning(1), 10.0), "").await.unwrap().reason(), Reason::Match);
}

#[tokio::test]
async fn the_api_takes_either_unit_and_says_what_is_wrong() {
    let rig = Rig::new().await;
    let enroll = async |subject, seed, change: fn(&mut api::Gyro)| {
        let mut walk = api::Recording::from(&turning(seed).walk(0.0..30.0));
        change(walk.samples[0].gyro.as_mut().unwrap());
        let finished = rig.admin.enroll(opening(subject), [walk], "").await;
        finished.map(|finished| finished.model.unwrap().positions.remove(0))
    };
    fn in_degrees(gyro: &mut api::Gyro) {
        [&mut gyro.x, &mut gyro.y, &mut gyro.z]
            .into_iter()
            .flatten()
            .for_each(|rate| *rate = rate.to_degrees());
    }
    let stated = |gyro: &mut api::Gyro| {
        in_degrees(gyro);
        gyro.set_unit(api::GyroUnit::DegreesPerSecond);
        gyro.rate_hz = 0.0;
    };
    assert!(enroll("degrees", 1, stated).await.unwrap().has_gyro);
    let misstated = enroll("unit", 2, in_degrees).await.unwrap();
    assert!(!misstated.has_gyro && misstated.gyro_fault.contains("rad/s or °/s"));
    let swapped = enroll("axes", 3, |gyro| std::mem::swap(&mut gyro.x, &mut gyro.y)).await.unwrap();
    assert!(!swapped.has_gyro && swapped.gyro_fault.contains("axes"));

    let faults: [(fn(&mut api::Gyro), _); 4] = [
        (|gyro| gyro.unit = 0, "unit is not given"),
        (|gyro| gyro.y.truncate(9), "same number"),
        (|gyro| gyro.x[5] = f32::NAN, "NaN"),
        (|gyro| gyro.start_offset_micros = 3600 * SECOND, "one clock"),
    ];
    for (fault, words) in faults {
        let error = enroll("refused", 4, fault).await.unwrap_err().to_string();
        assert!(error.contains("gyroscope at pocket") && error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn the_gateway_sends_it_on_its_own_timestamps() {
    let rig = Rig::with_alice(&turning(1)).await;
    let start = rig.clock.now() - 110 * SECOND;
    let (moves, turns) = (turning(1).walk(100.0..110.0), turning(1).at_rate(80.0).walk(100.0..110.0));
    let gateway = Gateway::start(rig.admin.clone(), GatewayOptions::new("alice", "phone"));
    gateway.push_gyro("pocket", start + 100 * SECOND, [f32::NAN; 3]);
    let mut rates = turns.tracks()[0].gyro().iter().peekable();
    for sample in moves.tracks()[0].samples() {
        while let Some(rate) = rates.next_if(|rate| rate.at <= sample.at) {
            gateway.push_gyro("pocket", start + rate.at, rate.value);
        }
        gateway.push("pocket", start + sample.at, sample.value);
    }
    assert_eq!(gateway.close(Duration::from_secs(30)).await.stored_samples, 500);
    assert_eq!(rig.reason("phone").await, Reason::Match);
    assert_eq!(rig.show("alice").await.devices[0].sensors[0].gyro_rate_hz, 80.0);
}

#[tokio::test]
async fn the_command_line_reads_shows_and_streams_it() {
    let shell = Shell::new().await;
    shell.simulate("first.csv", "--gyro");
    shell.simulate("later.csv", "--gyro --from 100 --seconds 12");
    assert_eq!(shell.json("inspect first.csv", 0)["positions"][0]["gyro"]["unit"], "rad/s");
    let misread = shell.json("inspect first.csv --gyro-unit deg/s", 0);
    assert!(misread["positions"][0]["gyro"]["fault"].is_string());
    assert_eq!(shell.json("enroll alice first.csv", 0)["model"]["positions"][0]["has_gyro"], true);
    shell.json("stream alice later.csv", 0);
    assert_eq!(shell.json("verify alice", 0)["reason"], "match");
    assert_eq!(shell.json("subject show alice", 0)["devices"][0]["sensors"][0]["gyro_rate_hz"], 50.0);

    let told = shell.run("enroll alice first.csv --replace --gyro-unit deg/s").stdout;
    assert!(String::from_utf8_lossy(&told).contains("The gyroscope at pocket is left out"));
}
