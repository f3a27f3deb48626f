//! What the end-to-end tests share.
//!
//! They run on the embedded Postgres or, if `STRIDEGATE_TEST_DATABASE_URL` is set, each in a new
//! database of that server.

#![allow(clippy::unwrap_used, reason = "a failure here fails the test that met it")]

mod dump;
mod process;
mod rig;
mod shell;
mod site;

pub use dump::{rows, with_checksum};
pub use process::{Process, binary};
pub use rig::{Device, Rig};
pub use shell::Shell;
pub use site::Site;
use stridegate::api;
use stridegate_engine::{BodyPart, simulate::Walker};

/// A simulated person with a phone in their pocket.
pub fn person(seed: u64) -> Walker {
    Walker::new(seed, [BodyPart::Pocket])
}

/// One with two sensors.
pub fn wearer_of_two(seed: u64) -> Walker {
    Walker::new(seed, [BodyPart::Pocket, BodyPart::Wrist])
}

/// The machine-readable reason of a call that must fail.
#[track_caller]
pub fn refusal<T: std::fmt::Debug>(
    outcome: Result<T, impl Into<stridegate::Error> + std::fmt::Debug>,
) -> String {
    outcome.unwrap_err().into().reason()
}

pub fn opening(subject: &str) -> api::OpenEnrollmentRequest {
    api::OpenEnrollmentRequest { subject: subject.into(), ..Default::default() }
}

pub fn gateway(name: &str) -> api::Token {
    api::Token { all_subjects: true, ..token(name, api::Role::Gateway) }
}

pub fn token(name: &str, role: api::Role) -> api::Token {
    api::Token { name: name.into(), role: role.into(), ..Default::default() }
}

/// Polls `ready` for up to a minute.
pub async fn eventually(what: &str, mut ready: impl AsyncFnMut() -> bool) {
    for _ in 0..1200 {
        if ready().await {
            return;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("gave up waiting until {what}");
}

/// All that the server holds about `subject`.
pub async fn export(admin: &stridegate::Client, subject: &str) -> serde_json::Value {
    let request = api::ExportSubjectRequest { subject: subject.into() };
    let (mut parts, mut json) =
        (admin.subjects().export_subject(request).await.unwrap().into_inner(), Vec::new());
    while let Some(part) = parts.message().await.unwrap() {
        json.extend(part.json);
    }
    serde_json::from_slice(&json).unwrap()
}

/// The shipped population model under another id, which is the first thing after its first line.
pub fn another_population() -> Vec<u8> {
    let mut bytes = stridegate_engine::population::Population::shipped().to_bytes().unwrap();
    let id = bytes.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    bytes[id] ^= 1;
    bytes
}
