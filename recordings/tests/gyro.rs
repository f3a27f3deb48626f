//! One walk with its gyroscope, saved in the layouts that tools produce.

#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

use std::{fs, io::Write};

use itertools::Itertools;
use serde_json::json;
use stridegate_engine::{
    BodyPart, SECOND,
    signal::{Sample, Track},
    simulate::Walker,
};
use stridegate_recordings::{
    Gyro, GyroUnit, Hints, LiveReader, Reading, read, read_text, sensor_logger::Message,
};

fn walk(rate: f64) -> Track {
    Walker::new(1, [BodyPart::Pocket]).with_gyro().at_rate(rate).walk(0.0..8.0).tracks()[0].clone()
}

fn hints() -> Hints {
    Hints { position: Some(BodyPart::Pocket.into()), ..Hints::default() }
}

fn time(sample: &Sample) -> f64 {
    sample.at as f64 / SECOND as f64
}

fn cells(sample: &Sample, scale: f32) -> String {
    sample.value.iter().map(|value| value * scale).join(",")
}

/// The time, the acceleration, and the rate of turn times `scale`.
fn table(header: &str, scale: f32) -> String {
    let walk = walk(50.0);
    let row = |(sample, rate): (&Sample, &Sample)| {
        format!("{},{},{}\n", time(sample), cells(sample, 1.0), cells(rate, scale))
    };
    format!("{header}\n{}", walk.samples().iter().zip(walk.gyro()).map(row).join(""))
}

fn own_table(header: &str, samples: &[Sample], scale: f32) -> String {
    format!(
        "{header}\n{}",
        samples.iter().map(|sample| format!("{},{}\n", time(sample), cells(sample, scale))).join("")
    )
}

#[track_caller]
fn assert_has_gyro(track: &Track, expected: &[Sample]) {
    assert_eq!((track.samples().len(), track.gyro().len()), (400, expected.len()));
    for (read, rate) in track.gyro().iter().zip(expected) {
        assert!(
            read.at == rate.at && (0..3).all(|axis| (read.value[axis] - rate.value[axis]).abs() < 1e-3),
            "{read:?}"
        );
    }
}

fn only_track(reading: &Reading) -> &Track {
    reading.recording.tracks().iter().exactly_one().unwrap()
}

#[test]
fn it_is_found_by_its_names_in_either_unit() {
    let degrees = 1f32.to_degrees();
    for (header, scale) in [
        ("time,pocket_x,pocket_y,pocket_z,pocket_gyro_x,pocket_gyro_y,pocket_gyro_z", 1.0),
        (
            "time,pocket_acc_x,pocket_acc_y,pocket_acc_z,gyro_pocket_x_dps,gyro_pocket_y_dps,gyro_pocket_z_dps",
            degrees,
        ),
        ("time,Acc_X,Acc_Y,Acc_Z,Gyr_X,Gyr_Y,Gyr_Z", degrees),
        ("time,ax,ay,az,gx,gy,gz", degrees),
        ("time,ax,ay,az,wx,wy,wz", 1.0),
        ("time,X (m/s^2),Y (m/s^2),Z (m/s^2),X (°/s),Y (°/s),Z (°/s)", degrees),
        (
            "time,accX,accY,accZ,motionRotationRateX(rad/s),motionRotationRateY(rad/s),motionRotationRateZ(rad/s)",
            1.0,
        ),
    ] {
        let reading = read_text(table(header, scale).as_bytes(), &hints()).unwrap();
        assert!(matches!(reading.sensors[0].gyro, Gyro::Read { .. }), "{header}");
        assert_has_gyro(only_track(&reading), walk(50.0).gyro());
    }
}

#[test]
fn other_sensors_and_other_positions_are_not_taken_for_it() {
    for others in [
        "mag_x,mag_y,mag_z",
        "euler_x (deg),euler_y (deg),euler_z (deg)",
        "wrist_gyro_x,wrist_gyro_y,wrist_gyro_z",
    ] {
        let reading = read_text(table(&format!("time,x,y,z,{others}"), 1.0).as_bytes(), &hints()).unwrap();
        assert_eq!(reading.sensors[0].gyro, Gyro::Absent, "{others}");
    }
}

#[test]
fn hints_name_its_columns_and_unit_or_leave_it_out() {
    let text = table("time,x,y,z,p,q,r", 1f32.to_degrees());
    let named = Hints {
        gyro_columns: ["p", "q", "7"].map(Into::into).into(),
        gyro_unit: Some(GyroUnit::DegreesPerSecond),
        ..hints()
    };
    assert_has_gyro(only_track(&read_text(text.as_bytes(), &named).unwrap()), walk(50.0).gyro());
    let wrong = Hints { gyro_columns: vec!["p".into()], ..hints() };
    assert!(read_text(text.as_bytes(), &wrong).unwrap_err().to_string().contains("--gyro-columns takes"));
    let ignoring = Hints { ignores_gyro: true, ..hints() };
    assert!(
        only_track(&read_text(table("time,x,y,z,wx,wy,wz", 1.0).as_bytes(), &ignoring).unwrap())
            .gyro()
            .is_empty()
    );
}

#[test]
fn it_may_have_rows_of_its_own_even_in_a_pipe() {
    let (walk, faster) = (walk(50.0), walk(80.0));
    let rates = &faster.gyro()[..639];
    let moves = walk
        .samples()
        .iter()
        .map(|sample| (sample.at, format!("{},{},,,\n", time(sample), cells(sample, 1.0))));
    let turns = rates.iter().map(|rate| (rate.at, format!("{},,,,{}\n", time(rate), cells(rate, 1.0))));
    let rows = turns.merge_by(moves, |a, b| a.0 <= b.0).map(|(_, row)| row);
    let lines = std::iter::once("time,x,y,z,gyro_x,gyro_y,gyro_z\n".to_owned()).chain(rows).collect_vec();
    assert_has_gyro(only_track(&read_text(lines.concat().as_bytes(), &hints()).unwrap()), rates);

    let mut reader = LiveReader::new(hints());
    let mut pieces = lines.iter().filter_map(|line| reader.feed(line.as_bytes()).unwrap());
    let mut whole = pieces.next().unwrap();
    pieces.for_each(|piece| whole.extend(piece));
    assert_has_gyro(&whole.tracks()[0], rates);
}

#[test]
fn it_may_have_a_table_of_its_own_in_a_zip_or_beside_the_file() {
    let (folder, faster) = (tempfile::tempdir().unwrap(), walk(80.0));
    let moves = own_table("Time (s),X (m/s^2),Y (m/s^2),Z (m/s^2)", walk(50.0).samples(), 1.0);
    let mut zip = zip::ZipWriter::new(fs::File::create(folder.path().join("walk.zip")).unwrap());
    for (name, text) in [
        ("GyroscopeUncalibrated.csv", own_table("time,x,y,z", faster.gyro(), 2.0)),
        ("Gyroscope.csv", own_table("time,x,y,z", faster.gyro(), 1.0)),
        ("Accelerometer.csv", moves.clone()),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
    assert_has_gyro(only_track(&read(&folder.path().join("walk.zip"), &hints()).unwrap()), faster.gyro());

    let (file, gyro_file) = (folder.path().join("walk.csv"), folder.path().join("Gyroscope.csv"));
    fs::write(&file, moves).unwrap();
    fs::write(
        &gyro_file,
        own_table(
            "elapsed (s),x-axis (deg/s),y-axis (deg/s),z-axis (deg/s)",
            faster.gyro(),
            1f32.to_degrees(),
        ),
    )
    .unwrap();
    let hints = Hints { gyro_file: Some(gyro_file.clone()), ..hints() };
    assert_has_gyro(only_track(&read(&file, &hints).unwrap()), faster.gyro());

    let later = faster.gyro().iter().map(|rate| Sample { at: rate.at + 60 * SECOND, ..*rate }).collect_vec();
    fs::write(&gyro_file, own_table("time,x,y,z", &later, 1.0)).unwrap();
    assert!(
        matches!(&read(&file, &hints).unwrap().sensors[0].gyro, Gyro::LeftOut(why) if why.contains("one clock"))
    );
}

#[test]
fn a_cell_of_it_that_cannot_be_read_is_only_missing() {
    let clean = table("time,x,y,z,gyro_x,gyro_y,gyro_z", 1.0);
    let spoiled = clean.replace(&cells(&walk(50.0).gyro()[100], 1.0), "NaN,NaN,NaN");
    let reading = read_text(spoiled.as_bytes(), &hints()).unwrap();
    assert_eq!((only_track(&reading).samples().len(), only_track(&reading).gyro().len()), (400, 399));
}

#[test]
fn sensor_logger_pushes_it() {
    let (walk, faster) = (walk(50.0), walk(80.0));
    let entries = [("totalacceleration", walk.samples()), ("gyroscope", faster.gyro())].into_iter().flat_map(|(name, samples)| {
        samples.iter().map(move |&Sample { at, value: [x, y, z] }| json!({ "name": name, "time": at * 1000, "values": { "x": x, "y": y, "z": z } }))
    });
    let message =
        json!({ "messageId": 0, "sessionId": "s", "deviceId": "d", "payload": entries.collect_vec() });
    let track =
        Message::parse(message.to_string().as_bytes()).unwrap().track(BodyPart::Pocket.into()).unwrap();
    assert_has_gyro(&track.unwrap(), faster.gyro());
}

#[test]
fn it_may_have_a_time_column_of_its_own_and_more_rows() {
    let (walk, faster) = (walk(50.0), walk(80.0));
    let rates = &faster.gyro()[120..];
    let half = |sample: Option<&Sample>| {
        sample.map_or(",,,".into(), |sample| format!("{},{}", time(sample), cells(sample, 1.0)))
    };
    let rows = (0..rates.len())
        .map(|row| format!("{},{}\n", half(walk.samples().get(row)), half(rates.get(row))))
        .join("");
    let text = format!("acc_time,acc_x,acc_y,acc_z,gyro_time,gyro_x,gyro_y,gyro_z\n{rows}");
    assert_has_gyro(only_track(&read_text(text.as_bytes(), &hints()).unwrap()), rates);
}
