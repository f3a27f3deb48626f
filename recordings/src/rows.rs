//! Reads the rows of a table whose layout is known.

use std::io::Read;

use stridegate_engine::signal::Sample;

use crate::{
    Problem, WornRow,
    cells::{self, number},
    layout::{Layout, Raw},
    limits::{LONGEST_LINE, MOST_SAMPLES},
};

/// Lines after the last sample that may be a footer, or a line cut short.
const LONGEST_FOOTER: usize = 20;

/// Each sensor's samples, in the file's own unit.
pub(crate) fn read(layout: &mut Layout, text: impl Read) -> Result<Vec<Raw>, Problem> {
    let mut samples = vec![Raw::default(); layout.sensors.len()];
    let mut reader = cells::reader(text, layout.delimiter);
    let mut record = csv::ByteRecord::new();
    let mut unread: Vec<Problem> = Vec::new();
    while reader.read_byte_record(&mut record)? {
        if record.as_slice().len() > LONGEST_LINE {
            return Err(Problem::LongLine);
        }
        match read_row(layout, &record, &mut samples) {
            Ok(false) => {}
            Ok(true) if unread.is_empty() => {}
            Err(_) if is_remark(layout, &record) => {}
            Err(problem) if unread.len() < LONGEST_FOOTER => unread.push(problem),
            _ => return Err(unread.swap_remove(0)),
        }
        if samples.iter().map(|raw| raw.samples.len().max(raw.rates.len())).sum::<usize>() > MOST_SAMPLES {
            return Err(Problem::TooLarge);
        }
    }
    layout.lines_before += reader.position().line() - 1;
    Ok(samples)
}

/// Whether the row held a sample. A sensor whose cells are empty had none at that time.
#[inline]
fn read_row(layout: &mut Layout, record: &csv::ByteRecord, samples: &mut [Raw]) -> Result<bool, Problem> {
    let cell = |column: usize| cells::cell(record, layout.delimiter, column);
    let bad = |cell: &[u8], expected| Problem::BadCell {
        line: layout.lines_before + record.position().map_or(0, csv::Position::line),
        value: String::from_utf8_lossy(cell).chars().take(40).collect(),
        expected,
    };
    let vector = |columns: [usize; 3]| -> Result<Option<[f32; 3]>, Problem> {
        let mut vector = [0.0; 3];
        for (value, cell) in vector.iter_mut().zip(columns.map(cell)) {
            if cell.is_empty() {
                return Ok(None);
            }
            *value = number(cell).ok_or_else(|| bad(cell, "a number"))? as f32;
        }
        Ok(Some(vector))
    };

    let is_worn = match layout.worn_column.map(cell).map(<[u8]>::to_ascii_lowercase).as_deref() {
        None | Some(b"") => None,
        Some(b"1" | b"1.0" | b"true") => Some(true),
        Some(b"0" | b"0.0" | b"false") => Some(false),
        Some(other) => return Err(bad(other, "1 or 0")),
    };
    let mut time = None;
    for (axes, raw) in layout.sensors.iter().zip(samples) {
        let gravity = axes.gravity.map_or(Ok(Some([0.0; 3])), vector)?;
        let acceleration = vector(axes.columns)?.zip(gravity);
        // A gyroscope is optional, so what cannot be read of it is only missing.
        let rate = axes.gyro.as_ref().and_then(|gyro| vector(gyro.columns).ok()?);
        let own_time =
            layout.gyro_clock.as_mut().map(|clock| clock.read(clock.column().map_or(&[][..], cell)));
        let is_row_of_gyro = rate.is_some() && own_time.is_none() && layout.clock.column().is_some();
        if time.is_none() && (acceleration.is_some() || is_row_of_gyro) {
            let stamp = layout.clock.column().map_or(&[][..], cell);
            time = layout.clock.read(stamp);
            if time.is_none() && acceleration.is_some() {
                return Err(bad(stamp, "a time"));
            }
        }
        if let (Some((value, gravity)), Some(at)) = (acceleration, time) {
            raw.samples.push(Sample { at, value: std::array::from_fn(|axis| value[axis] + gravity[axis]) });
        }
        if let (Some(value), Some(at)) = (rate, own_time.unwrap_or(time)) {
            raw.rates.push(Sample { at, value });
        }
    }
    if let Some(is_worn) = is_worn
        && layout.worn.last().is_none_or(|last| last.is_worn != is_worn)
    {
        layout.worn.push(WornRow { is_worn, at: time });
    }
    Ok(time.is_some())
}

/// A comment, or the header again where two files were joined.
fn is_remark(layout: &Layout, record: &csv::ByteRecord) -> bool {
    let cells = cells::texts(record, layout.delimiter);
    let axis = layout.sensors[0].columns[0];
    cells.first().is_some_and(|cell| cell.starts_with(['#', '%', '/']))
        || cells.get(axis) == layout.names.get(axis)
}
