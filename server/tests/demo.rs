//! The README's first command.

#![cfg(feature = "embedded")]

use std::process::Command;

#[test]
fn the_demo_accepts_its_subject_and_rejects_the_stranger() {
    let output = Command::new(env!("CARGO_BIN_EXE_stridegate-server")).arg("demo").output().unwrap();
    let story = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    let [said, accepted, rejected] =
        ["simulated", " accept ", " reject "].map(|word| story.find(word).unwrap());
    assert!(said < accepted && accepted < rejected);
}
