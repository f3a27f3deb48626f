//! Reads a table that is still being written, a few lines at a time.

use stridegate_engine::signal::Recording;

use crate::{
    Hints, Problem, WornRow,
    layout::{Layout, Wanted},
    limits::LONGEST_LINE,
    rows,
};

/// Lines that are awaited before the layout and the unit are judged.
const OPENING_LINES: usize = 40;

/// Text that may pass without making sense.
const PATIENCE: usize = 2 * LONGEST_LINE;

pub struct LiveReader {
    hints: Hints,
    opening: Vec<u8>,
    layout: Option<Layout>,
}

impl LiveReader {
    pub fn new(hints: Hints) -> Self {
        Self { hints, opening: Vec::new(), layout: None }
    }

    /// The samples in `lines`, which must be whole. The first lines are held back until there are
    /// enough to understand.
    pub fn feed(&mut self, lines: &[u8]) -> Result<Option<Recording>, Problem> {
        if let Some(layout) = &mut self.layout {
            return samples(layout, lines);
        }
        self.opening.extend(lines);
        if self.opening.iter().filter(|byte| **byte == b'\n').count() < OPENING_LINES
            && self.opening.len() < PATIENCE
        {
            return Ok(None);
        }
        match self.finish() {
            Err(Problem::NoSamples) if self.opening.len() < PATIENCE => Ok(None),
            outcome => outcome,
        }
    }

    /// What the `worn` column has said since the last call: its first word, and each change.
    pub fn take_worn(&mut self) -> Vec<WornRow> {
        self.layout.as_mut().map(|layout| std::mem::take(&mut layout.worn)).unwrap_or_default()
    }

    /// The samples that are still held back.
    pub fn finish(&mut self) -> Result<Option<Recording>, Problem> {
        if self.layout.is_some() {
            return Ok(None);
        }
        let layout = self.layout.insert(Layout::of(&self.opening, &self.hints, Wanted::Acceleration)?);
        samples(layout, &std::mem::take(&mut self.opening)[layout.start..])
    }
}

fn samples(layout: &mut Layout, lines: &[u8]) -> Result<Option<Recording>, Problem> {
    let raw = rows::read(layout, lines)?;
    match layout.interpret(raw) {
        Err(Problem::NoSamples) => Ok(None),
        reading => Ok(Some(reading?.recording)),
    }
}
