//! One walk, saved in the layouts that tools and people produce.

#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

use std::{
    fs,
    io::{Read, Write},
};

use itertools::Itertools;
use proptest::{prelude::*, test_runner::RngSeed};
use stridegate_engine::{BodyPart, GRAVITY, SECOND, signal::Recording, simulate::Walker};
use stridegate_recordings::{Hints, Problem, Reading, Unit, combine, datasets, read, read_text};

type Row = (f64, [f32; 3]);

fn rows_of(recording: &Recording) -> Vec<Row> {
    recording.tracks()[0]
        .samples()
        .iter()
        .map(|sample| (sample.at as f64 / SECOND as f64, sample.value))
        .collect()
}

fn walk() -> Vec<Row> {
    rows_of(&Walker::new(1, [BodyPart::Pocket]).walk(0.0..12.0))
}

fn table(top: &str, row: impl Fn(f64, [f32; 3]) -> String) -> String {
    format!("{top}{}\n", walk().into_iter().map(|(time, value)| row(time, value)).join("\n"))
}

fn clean() -> String {
    table("time,x,y,z\n", |t, [x, y, z]| format!("{t},{x},{y},{z}"))
}

fn in_g(value: [f32; 3]) -> [f32; 3] {
    value.map(|axis| axis / GRAVITY)
}

fn hints() -> Hints {
    Hints { position: Some(BodyPart::Pocket.into()), ..Hints::default() }
}

#[track_caller]
fn assert_is_the_walk(reading: &Reading, unit: Unit, what: &str) {
    let rows = rows_of(&reading.recording.clone().starting_at(0));
    assert_eq!(
        (rows.len(), reading.sensors[0].unit, reading.sensors[0].gravity),
        (walk().len(), unit, true),
        "{what}"
    );
    for ((time, value), (true_time, true_value)) in rows.into_iter().zip(walk()) {
        assert!(
            (time - true_time).abs() < 1e-4
                && (0..3).all(|axis| (value[axis] - true_value[axis]).abs() < 0.01),
            "{what} at {true_time}"
        );
    }
}

#[test]
fn every_layout_reads_as_the_clean_file_does() {
    let metric = Unit::MetresPerSecondSquared;
    let clock = |t: f64, mark: char| format!("23{mark}59{mark}{:06.3}", 40.0 + t);
    let layouts = [
        (clean(), metric),
        (clean().replace('\n', "\r\n"), metric),
        (clean().replace('\n', "\r"), metric),
        (clean().replace('\n', "\n\n,,,\n"), metric),
        (clean().replace(',', "\t").to_uppercase(), metric),
        (clean().replace(',', ";").replace('.', ","), metric),
        (clean().replace(',', "   ").replace('-', "−"), metric),
        (format!("\u{feff}Walk of 2 January\n\nsep=,\n{}12.0,1.5", clean()), metric),
        (format!("{}End of data,,,\n", clean()), metric),
        (
            table("t,x,y,z\n", |t, [x, y, z]| {
                format!("\"{t}\";\"{x}\";\"{y}\";\"{z}\"").replace('.', ",").replace(';', ",")
            }),
            metric,
        ),
        (
            table("Time,X,Y,Z\n[ms],[g],[g],[g]\n", |t, v| {
                format!("{},{}", t * 1e3, in_g(v).iter().join(","))
            }),
            Unit::G,
        ),
        (
            table(
                "\"Time (s)\",\"Acceleration x (m/s^2)\",\"Acceleration y (m/s^2)\",\"Acceleration z (m/s^2)\",\"Absolute acceleration (m/s^2)\"\n",
                |t, [x, y, z]| format!("{t:E},{x:E},{y:E},{z:E},9.8E0"),
            ),
            metric,
        ),
        (
            table("time,seconds_elapsed,z,y,x\n", |t, [x, y, z]| {
                format!("{},{t},{z},{y},{x}", 1_717_000_000_000_000_000 + (t * 1e9) as u64)
            }),
            metric,
        ),
        (
            table("\ntime,gFx,gFy,gFz,ax,ay,az,wx,wy,wz,\n", |t, v| {
                format!("{t},{},0,0,0,1,2,3,", in_g(v).iter().join(","))
            }),
            Unit::G,
        ),
        (
            table("GyroX,GyroY,GyroZ,AccX [mg],AccY [mg],AccZ [mg],micros\n", |t, v| {
                format!("5,6,7,{},{}", in_g(v).map(|g| g * 1e3).iter().join(","), t * 1e6)
            }),
            Unit::MilliG,
        ),
        (
            table(
                "--- Created at 50 Hz ---,,\nEpoch Period 00:00:00,,\nAccelerometer X,Accelerometer Y,Accelerometer Z\n",
                |_, v| in_g(v).iter().join(","),
            ),
            Unit::G,
        ),
        (
            table("Timestamp,x,y,z\n", |t, [x, y, z]| format!("1/2/2027 {},{x},{y},{z}", clock(t, ':'))),
            metric,
        ),
        (
            table("timestamp (-0500),x-axis (g),y-axis (g),z-axis (g)\n", |t, v| {
                format!("2027-01-02T{},{}", clock(t, '.'), in_g(v).iter().join(","))
            }),
            Unit::G,
        ),
        (
            table("Device,Logger\0\0\nRange,-8 to 8\n\n", |t, v| {
                format!(
                    "2027-01-02 {},{},0,0,31.6",
                    clock(t, ':').replace('.', ":"),
                    in_g(v).iter().join(",")
                )
            }),
            Unit::G,
        ),
        (table("", |t, v| format!("{:.4},{}", 1_551_178_506.0 + t, in_g(v).iter().join(","))), Unit::G),
        (
            table(
                "// Update Rate: 50.0Hz\nPacketCounter\tSampleTimeFine\tAcc_X\tAcc_Y\tAcc_Z\n",
                |t, [x, y, z]| format!("{:05.0}\t\t{x}\t{y}\t{z}", 472.0 + t * 50.0),
            ),
            metric,
        ),
        (
            table(
                "time,gravity.x,gravity.y,gravity.z,userAcceleration.x,userAcceleration.y,userAcceleration.z\n",
                |t, v| format!("{t},0,0,1,{}", in_g([v[0], v[1], v[2] - GRAVITY]).iter().join(",")),
            ),
            Unit::G,
        ),
    ];
    for (text, unit) in layouts {
        let what = text.chars().take(120).collect::<String>();
        assert_is_the_walk(
            &read_text(text.as_bytes(), &hints()).unwrap_or_else(|error| panic!("{what}: {error}")),
            unit,
            &what,
        );
    }
}

#[test]
fn encodings_gzip_and_zips_read_as_the_clean_file_does() {
    let zip = |entries: &[(&str, String)]| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (name, text) in entries {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    let sensor = |value: fn([f32; 3]) -> [f32; 3]| {
        table("time,seconds_elapsed,x,y,z\n", |t, v| format!("{},{t},{}", t * 1e9, value(v).iter().join(",")))
    };
    let (linear, gyroscope) = (sensor(|[x, y, z]| [x, y, z - GRAVITY]), sensor(|_| [1.0, 0.0, 0.0]));
    let mut gzipped = Vec::new();
    flate2::read::GzEncoder::new(clean().as_bytes(), flate2::Compression::fast())
        .read_to_end(&mut gzipped)
        .unwrap();
    let files = [
        format!("\u{feff}{}", clean()).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzipped,
        zip(&[("meta/device.csv", "property,value\n".into()), ("Raw Data.csv", clean())]),
        zip(&[
            ("Gyroscope.csv", gyroscope),
            ("Accelerometer.csv", linear.clone()),
            ("TotalAcceleration.csv", sensor(|v| v)),
        ]),
        zip(&[("Accelerometer.csv", linear), ("Gravity.csv", sensor(|_| [0.0, 0.0, GRAVITY]))]),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (index, bytes) in files.iter().enumerate() {
        fs::write(folder.path().join("walk"), bytes).unwrap();
        assert_is_the_walk(
            &read(&folder.path().join("walk"), &hints()).unwrap(),
            Unit::MetresPerSecondSquared,
            &index.to_string(),
        );
    }
}

#[test]
fn what_is_ambiguous_or_ruined_is_refused_with_its_cause() {
    let refusals = [
        (table("x,y,z\n", |_, v| v.iter().join(",")), "--rate"),
        (
            table("time,x,y,z\n", |t, [x, y, z]| {
                format!("{t},{}", in_g([x, y, z - GRAVITY]).iter().join(","))
            }),
            "--unit",
        ),
        (clean().replacen("x,y,z", "x (g),y (g),z (g)", 1), "--unit m/s2"),
        (
            table("time,x,y,z\n", |t, v| format!("{t},{}", in_g(v).map(|g| g * 16384.0).iter().join(","))),
            "not counts",
        ),
        (
            table("time,acc1_x,acc1_y,acc1_z,acc2_x,acc2_y,acc2_z\n", |t, [x, y, z]| {
                format!("{t},{x},{y},{z},{x},{y},{z}")
            }),
            "--columns",
        ),
        (clean().replacen("x,y,z", "x (deg/s),y (deg/s),z (deg/s)", 1), "no x, y and z of acceleration"),
        (table("Time;X;Y;Z\n", |t, _| format!("{t};7,54E+09;-3,12E+09;5,38E+09")), "spreadsheet"),
        (table("Epoch Period 00:00:15\n", |_, _| "0,12,3,0".into()), "activity counts"),
        (clean().replacen("\n5,", "\n5,NaN,1,2\n5,", 1), "line 252: \"NaN\""),
        ("UQ\u{3}\0\u{b}\u{8}".repeat(100), "binary"),
        (clean() + &"1".repeat(1 << 20), "a line is longer"),
        ("time,x,y,z\n".into(), "no rows"),
    ];
    for (text, cause) in refusals {
        let message = read_text(text.as_bytes(), &hints()).unwrap_err().to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
    assert!(matches!(read_text(clean().as_bytes(), &Hints::default()), Err(Problem::NoPosition)));
}

#[test]
fn a_walk_without_gravity_and_a_logger_that_repeats_itself_are_understood() {
    let weightless = table("time,x,y,z\n", |t, [x, y, z]| format!("{t},{x},{y},{}", z - GRAVITY));
    let sensor = &read_text(weightless.as_bytes(), &hints()).unwrap().sensors[0];
    assert_eq!((sensor.unit, sensor.gravity), (Unit::MetresPerSecondSquared, false));

    let held = table("time,x,y,z\n", |t, v| {
        [0.0, 0.007, 0.013].map(|lag| format!("{},{}", t + lag, v.iter().join(","))).join("\n")
    });
    assert_eq!(read_text(held.as_bytes(), &hints()).unwrap().recording.tracks()[0].rate().round(), 50.0);
}

#[test]
fn files_are_one_recording_only_if_their_sensors_were_worn_together() {
    let file = |part: BodyPart, pace: f64, epoch: f64| {
        let rows = rows_of(&Walker::new(1, [part]).at_pace(pace).walk(0.0..30.0));
        let text = rows.iter().map(|(t, v)| format!("{},{}\n", epoch + t, v.iter().join(","))).join("");
        read_text(text.as_bytes(), &Hints { position: Some(part.into()), ..Hints::default() }).unwrap()
    };
    let cases = [
        (0.0, 1.0, 0.0, 1),
        (0.0, 1.03, 0.0, 2),
        (1.7e9, 1.03, 1.7e9 + 2.0, 1),
        (1.7e9, 1.0, 1.7e9 + 60.0, 2),
    ];
    for (first_epoch, pace, second_epoch, recordings) in cases {
        assert_eq!(
            combine(vec![
                file(BodyPart::Wrist, 1.0, first_epoch),
                file(BodyPart::Pocket, pace, second_epoch)
            ])
            .len(),
            recordings
        );
    }
}

#[test]
fn public_data_sets_are_read_in_their_own_layouts() {
    let wide = |value: [f32; 3], sensors, each: usize, mark| {
        vec![value.into_iter().chain([0.5; 10]).take(each).join(mark); sensors].join(mark)
    };
    let segment = table("", |_, v| wide(v, 5, 9, ",")).lines().take(125).join("\n");
    let sets = [
        (
            vec![(
                "raw/watch/accel/data_1600_accel_watch.txt",
                table("", |t, v| {
                    format!("1600,{},{},{};", if t < 8.0 { 'A' } else { 'D' }, t * 1e9, v.iter().join(","))
                }),
            )],
            ("1600-watch", 1, 8),
        ),
        (
            vec![(
                "wlk_7/sub_3.csv",
                table(
                    ",gravity.x,gravity.y,gravity.z,userAcceleration.x,userAcceleration.y,userAcceleration.z\n",
                    |t, v| format!("{t},0,0,0,{}", in_g(v).iter().join(",")),
                ),
            )],
            ("3", 1, 12),
        ),
        (vec![("a09/p2/s01.txt", segment.clone()), ("a09/p2/s02.txt", segment)], ("p2", 5, 10)),
        (
            vec![(
                "subject4_ideal.log",
                table("", |t, v| format!("{t}\t0\t{}\t{}", wide(v, 9, 13, "\t"), u8::from(t >= 2.0))),
            )],
            ("subject4", 9, 10),
        ),
    ];
    for (files, expected) in sets {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
            fs::write(folder.path().join(name), text).unwrap();
        }
        let [entry] = &datasets::read(folder.path(), &Hints::default()).unwrap()[..] else {
            panic!("{expected:?} is not one entry")
        };
        let seconds = (entry.recording.end() - entry.recording.start() + SECOND / 2) / SECOND;
        assert_eq!(
            ((&*entry.subject, entry.recording.tracks().len(), seconds), &*entry.activity),
            (expected, "walk")
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, max_global_rejects: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_that_is_not_refused_has_finite_samples_in_order(damage in prop::collection::vec((0..900usize, "[,;\t\n\"xe:. 0-9-]{0,3}|\\PC|9{30}"), 1..12)) {
        let mut bytes = clean().into_bytes();
        for (place, text) in damage {
            bytes.splice(place..place + 1, text.bytes());
        }
        let reading = read_text(&bytes[..], &hints());
        prop_assume!(reading.is_ok());
        let rows = rows_of(&reading.unwrap().recording);
        prop_assert!(rows.is_sorted_by_key(|row| row.0) && rows.iter().flat_map(|row| row.1).all(f32::is_finite));
    }
}
