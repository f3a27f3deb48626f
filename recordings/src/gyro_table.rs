//! Reads a gyroscope that has a table of its own.

use std::io::Read;

use stridegate_engine::signal::Recording;

use crate::{
    Hints, Problem, Reading,
    columns::gyro_axes,
    layout::{Layout, Wanted},
    rows, source,
};

/// Adds a gyroscope's own table to the one sensor of `reading`.
pub(crate) fn add(reading: &mut Reading, text: impl Read, hints: &Hints) -> Result<(), Problem> {
    let [track] = reading.recording.tracks() else { return Err(Problem::GyroForSeveral) };
    let (head, rest) = source::head(text)?;
    let hints = Hints { position: Some(track.position()), columns: Vec::new(), ..hints.clone() };
    let mut layout = Layout::of(&head, &hints, Wanted::Rotation)?;
    let start = layout.start;
    let raw = rows::read(&mut layout, (&head[start..]).chain(rest))?.swap_remove(0).samples;
    let mut axes = gyro_axes(&layout.names, layout.sensors[0].columns, &hints);
    let (track, gyro) = axes.add_to(track.clone(), raw, &layout.names);
    reading.recording = Recording::new(vec![track])?;
    reading.sensors[0].gyro = gyro;
    Ok(())
}
