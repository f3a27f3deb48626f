//! Where a sealed value belongs. It is authenticated with the value, so the order of these is frozen.

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub enum Place<'a> {
    KeyCheck,
    SubjectKey { subject: i64 },
    SigningKey { id: &'a str },
    Signal { version: i32 },
    Model { version: i32 },
    EnrollmentPiece { enrollment: &'a str, take: &'a str },
    SketchPage,
    Device { gateway: &'a str, name: &'a str, column: Column },
    EnrolledSketch,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Column {
    Summary,
    State,
    Sketch,
    Streams,
    Presence,
    LastWalk,
    Today,
}
