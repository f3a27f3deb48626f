//! The commands that need no server.

#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, reason = "clippy knows test functions, but not their helpers")]

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
};

use serde_json::Value;

fn command(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stridegate"));
    command.args(line.split(' ')).current_dir(folder);
    command
}

#[track_caller]
fn run(folder: &Path, line: &str) -> String {
    let output = command(folder, line).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn simulate(folder: &Path, file: &str, flags: &str) {
    fs::write(folder.join(file), run(folder, &format!("simulate {flags}"))).unwrap();
}

#[test]
fn inspect_says_what_it_understood_and_draws_it() {
    let folder = tempfile::tempdir().unwrap();
    simulate(folder.path(), "walk.csv", "--position left_wrist --hz 100 --seconds 20");
    let shown: Value =
        serde_json::from_str(&run(folder.path(), "inspect walk.csv --plot walk.svg --json")).unwrap();
    let wrist = &shown["positions"][0];
    assert!(
        wrist["position"] == "left_wrist"
            && wrist["rate_hz"] == 100.0
            && wrist["unit"] == "m/s2"
            && wrist["gravity"] == true
    );
    assert!(wrist["seconds"] == 19.99 && wrist["usable_seconds"].as_f64().unwrap() > 19.0, "{wrist}");
    assert!(fs::read_to_string(folder.path().join("walk.svg")).unwrap().contains("left_wrist"));
}

#[test]
fn eval_scores_listed_trials_and_goes_on_past_a_subject_that_it_cannot_enroll() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    simulate(folder, "a.csv", "--person 1");
    simulate(folder, "b.csv", "--person 2 --seconds 4");
    simulate(folder, "later.csv", "--person 1 --from 50 --seconds 10");
    fs::write(folder.join("enroll.csv"), "subject,file\nalice,a.csv\n=bob,b.csv\n").unwrap();
    fs::write(folder.join("trials.csv"), "subject,probe\n=bob,later.csv\nalice,later.csv\nalice,a.csv\n")
        .unwrap();
    run(folder, "eval --enroll enroll.csv --trials trials.csv --scores scores.csv");

    let scores = fs::read_to_string(folder.join("scores.csv")).unwrap();
    let rows: Vec<_> = scores.lines().collect();
    assert_eq!(
        rows[..2],
        [
            "subject,probe,score,confidence,decision,reason",
            "'=bob,later.csv,,0.500000,inconclusive,no_evidence"
        ]
    );
    assert!(rows[2].ends_with("accept,match") && rows[3].ends_with("inconclusive,replay"), "{scores}");
}

#[test]
fn eval_studies_a_folder_and_its_report_shows_names_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let mut manifest = String::from("subject,file\n");
    for (person, name, seconds) in
        [(1, "a", 50), (2, "b", 50), (3, "c", 50), (4, "d", 50), (5, "<script>", 12)]
    {
        simulate(
            folder.path(),
            &format!("{person}.csv"),
            &format!("--person {person} --position pocket,wrist --seconds {seconds}"),
        );
        manifest += &format!("{name},{person}.csv\n");
    }
    fs::write(folder.path().join("manifest.csv"), manifest).unwrap();
    let study: Value =
        serde_json::from_str(&run(folder.path(), "eval . --report report.html --json")).unwrap();
    assert!(
        study["people"] == 5
            && study["figures"]["genuine_trials"] == 9
            && study["refused"][0][0] == "<script>",
        "{study}"
    );
    assert_eq!(
        (study["positions"].as_array().unwrap().len(), &study["continuous"]["takeovers"]),
        (3, &10.into())
    );

    let report = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(report.contains("&lt;script&gt;") && !report.contains("<script") && !report.contains("src="));
    assert_eq!(report.matches("<svg").count(), 5);
}

#[test]
fn a_population_model_is_the_same_bytes_twice_and_calibrates_itself() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut manifest = String::from("subject,session,activity,file\n");
    for person in 1..=8 {
        for (session, activity, flags) in
            [("a", "walk", "--from 0"), ("b", "walk", "--from 50"), ("b", "shake", "--pace 1.8")]
        {
            let file = format!("{person}-{session}-{activity}.csv");
            simulate(folder, &file, &format!("--person {person} --gyro --seconds 20 {flags}"));
            manifest += &format!("{person},{session},{activity},{file}\n");
        }
    }
    fs::write(folder.join("manifest.csv"), &manifest).unwrap();
    let [first, second] = ["first.bin", "second.bin"].map(|file| {
        run(folder, &format!("population . --out {file}"));
        fs::read(folder.join(file)).unwrap()
    });
    assert!(first == second);

    fs::write(folder.join("enroll.csv"), "subject,file\nalice,1-a-walk.csv\n").unwrap();
    fs::write(folder.join("trials.csv"), "subject,probe\nalice,1-b-walk.csv\nalice,2-b-walk.csv\n").unwrap();
    run(folder, "eval --enroll enroll.csv --trials trials.csv --scores scores.csv --population first.bin");
    let scores = fs::read_to_string(folder.join("scores.csv")).unwrap();
    assert!(scores.lines().skip(1).map(|row| row.contains("accept")).eq([true, false]), "{scores}");

    fs::write(folder.join("manifest.csv"), manifest.replace(",b,", ",a,")).unwrap();
    let refused = command(folder, "population . --out third.bin").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("two sessions"));
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let mut child = command(Path::new("."), "simulate --seconds 3600")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &b""[..]));
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let folder = tempfile::tempdir().unwrap();
    assert!(run(folder.path(), "completions bash").contains("--all-subjects"));
    run(folder.path(), "man pages");
    assert!(folder.path().join("pages/stridegate-token-create.1").exists());
}
