//! Reads a table from text.

use std::io::Read;

use crate::{
    Hints, Problem, Reading,
    layout::{Layout, Wanted},
    rows, source,
};

/// Reads a table of samples.
pub fn read_text(text: impl Read, hints: &Hints) -> Result<Reading, Problem> {
    let (head, rest) = source::head(text)?;
    let mut layout = Layout::of(&head, hints, Wanted::Acceleration)?;
    let table = head[layout.start..].chain(rest);
    let samples = rows::read(&mut layout, table)?;
    layout.interpret(samples)
}
