//! Where in a recording the gait is.

use std::ops::Range;

use super::{Stride, WINDOW};
use crate::{
    BodyPart, Micros,
    population::Population,
    signal::{Run, TICK},
};

/// A stretch of a recording in which the gate saw gait. Times count from the recording's start.
#[derive(Clone, Debug, PartialEq)]
pub struct Bout {
    pub span: Range<Micros>,
    /// When each stride began.
    pub strides: Vec<Micros>,
}

/// The stretches of `runs` that can be enrolled or scored.
pub fn bouts(runs: &[Run], part: BodyPart, population: &Population) -> Vec<Bout> {
    let mut bouts: Vec<Bout> = Vec::new();
    for stride in Stride::gait(runs, part, &population.gate) {
        let span = (stride.end - WINDOW as i64) * TICK..stride.end * TICK;
        let period = (stride.harmonics.pace.period * crate::SECOND as f32) as Micros;
        if bouts.last().is_none_or(|bout| bout.span.end < span.start) {
            bouts.push(Bout { span: span.clone(), strides: vec![span.start] });
        }
        if let Some(bout) = bouts.last_mut() {
            bout.span.end = span.end;
            while let Some(next) = bout.strides.last().map(|last| last + period) {
                if next >= span.end {
                    break;
                }
                bout.strides.push(next);
            }
        }
    }
    bouts
}
