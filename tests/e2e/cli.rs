//! The two binaries, as an operator uses them.

use std::{io::Write, process::Stdio};

use serde_json::Value;
use stridegate_tests::*;

#[tokio::test]
async fn the_main_job_and_its_exit_codes() {
    let shell = Shell::new().await;
    shell.simulate("first.csv", "--person 1");
    shell.simulate("later.csv", "--person 1 --from 100 --seconds 70");
    shell.simulate("stranger.csv", "--person 2");
    assert_eq!(shell.json("enroll alice first.csv", 0)["model"]["must_wear"], "pocket");
    assert_eq!(shell.json("verify alice", 3)["reason"], "no_evidence");
    assert_eq!(shell.json("stream alice later.csv --device phone", 0)["batches"], 3);
    let answer = shell.json("verify alice --device phone", 0);
    assert!(answer["decision"] == "accept" && answer["confidence"].as_f64().unwrap() > 0.9);
    assert_eq!(shell.json("verify alice stranger.csv", 1)["decision"], "reject");
    assert_eq!(shell.json("subject show alice", 0)["devices"][1]["sensors"][0]["rate_hz"], 50.0);

    let secret = shell.json("token create door --role gateway --subject alice", 0)["token"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        shell
            .command("stream alice stranger.csv")
            .env("STRIDEGATE_TOKEN", &secret)
            .output()
            .unwrap()
            .status
            .success()
    );
    for (line, hint) in [
        ("verify nobody", "enroll them"),
        ("enroll alice first.csv", "--add"),
        ("subject erase alice", "--yes"),
        ("token create wide --role gateway", "--all-subjects"),
        ("verify alice --server https://stridegate.invalid", "STRIDEGATE_TOKEN"),
    ] {
        let output = shell.run(line);
        assert!(output.status.code() == Some(2) && output.stdout.is_empty(), "{line}: {output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(hint), "{line}: {output:?}");
    }
    shell.json("subject erase alice --yes", 0);
    assert_eq!(shell.json("audit --action erase", 0)["entries"][0]["target"], "alice");
}

#[tokio::test]
async fn a_manifest_reports_each_failure_and_can_be_run_again() {
    let shell = Shell::new().await;
    shell.simulate("a.csv", "--person 1");
    shell.simulate("b.csv", "--person 2 --seconds 5");
    shell
        .site
        .write("people.csv", "Subject;File\r\nevil\u{202e}name;a.csv\r\nbob;b.csv\r\ncarol;missing.csv\r\n");
    assert_eq!(shell.json("enroll --manifest people.csv", 2)["failed"].as_array().unwrap().len(), 2);

    shell.simulate("b.csv", "--person 2");
    shell.simulate("missing.csv", "--person 3");
    let again = shell.json("enroll --manifest people.csv", 0);
    assert_eq!(
        (again["enrolled"].as_array().unwrap().len(), again["skipped"].as_array().unwrap().len()),
        (2, 1)
    );
    assert!(String::from_utf8(shell.run("subject list").stdout).unwrap().contains(r"evil\u{202e}name"));
}

#[tokio::test]
async fn a_gateway_on_standard_input_feeds_a_live_enrollment() {
    let shell = Shell::new().await;
    let enrolling = shell
        .command("enroll alice --from admin --seconds 10 --json")
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("the enrollment is open", async || shell.run("enrollment show alice").status.success()).await;

    let mut gateway =
        shell.command("stream alice - --json").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    gateway.stdin.as_mut().unwrap().write_all(&shell.run("simulate --seconds 15").stdout).unwrap();
    assert!(enrolling.wait_with_output().unwrap().status.success());
    let report: Value = serde_json::from_slice(&gateway.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(report["stored_samples"], 750);
}

#[tokio::test]
async fn bench_measures_and_cleans_up() {
    let shell = Shell::new().await;
    let figures = shell.json("bench --streams 4 --seconds 1 --speed 10 --verify-rate 20", 0);
    assert_eq!(
        (&figures["ingest"]["outcomes"]["usable"], &figures["verify"]["failed"]),
        (&8.into(), &0.into())
    );
    assert_eq!(shell.json("subject list", 0)["subjects"], serde_json::json!([]));
}
