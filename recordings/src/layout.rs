//! Works out from the top of a file how its table is laid out.

use itertools::Itertools;
use stridegate_engine::signal::{Recording, Sample, Track};

use crate::{
    Gyro, Hints, Problem, Reading, Sensor, Unit, WornRow,
    cells::{self, DELIMITERS, number},
    clock::{self, Clock, is_wall_clock},
    columns::{self, Axes},
    limits::LONGEST_LINE,
    unit::Levels,
};

/// This many rows of numbers in a row begin the table. A banner may have fewer.
const OPENING_ROWS: usize = 4;

/// Lines in which the table must begin, and rows from which its clock is judged.
const TOP_LINES: usize = 600;

/// No acceleration is this large in any unit.
const RUINED: f64 = 1e6;

/// A second at the highest rate.
const MOST_EARLY_RATES: usize = 500;

/// What a table is read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wanted {
    Acceleration,
    Rotation,
}

/// One position's samples, in the file's own units.
#[derive(Clone, Default)]
pub(crate) struct Raw {
    pub samples: Vec<Sample>,
    pub rates: Vec<Sample>,
}

pub(crate) struct Layout {
    pub delimiter: u8,
    /// The byte at which the rows of samples begin, and the lines before it.
    pub start: usize,
    pub lines_before: u64,
    pub names: Vec<String>,
    pub clock: Clock,
    /// Where the gyroscope has a time column of its own.
    pub gyro_clock: Option<Clock>,
    pub sensors: Vec<Axes>,
    /// Rates of turn that came in rows without acceleration, and wait for the next that has some.
    early_rates: Vec<Vec<Sample>>,
    /// The column that says whether the device is on a body, and what it has said.
    pub worn_column: Option<usize>,
    pub worn: Vec<WornRow>,
    forced_unit: Option<Unit>,
    /// Each sensor's unit and gravity, once samples have shown them.
    settled: Vec<(Unit, bool)>,
}

/// A line that is not blank.
struct Line {
    start: usize,
    cells: Vec<String>,
}

impl Layout {
    pub fn of(head: &[u8], hints: &Hints, wanted: Wanted) -> Result<Self, Problem> {
        let found = DELIMITERS.into_iter().find_map(|delimiter| {
            let lines = lines(head, delimiter);
            Some((delimiter, first_row(&lines)?, lines))
        });
        let unbroken = head.split(|byte| matches!(byte, b'\n' | b'\r')).any(|line| line.len() > LONGEST_LINE);
        let (delimiter, first, lines) =
            found.ok_or(if unbroken { Problem::LongLine } else { Problem::NoSamples })?;
        let start = lines[first].start;
        let rows: Vec<_> = lines[first..].iter().map(|line| line.cells.clone()).collect();
        let header = header(&lines[..first], rows[0].len());
        let names =
            header.clone().unwrap_or_else(|| (1..=rows[0].len()).map(|n| format!("column {n}")).collect());
        let banner = String::from_utf8_lossy(&head[..start]);
        if is_counts(&banner, &rows) {
            return Err(Problem::Counts);
        }

        let timed = if header.is_some() { Clock::named_columns(&names) } else { vec![0] };
        let chosen = match wanted {
            Wanted::Acceleration => columns::chosen(&names, hints)?,
            Wanted::Rotation => columns::find_rotation(&names, hints)?.into_iter().flatten().collect(),
        };
        let (times, mut sensors) = match chosen[..] {
            [time, x, y, z] => (vec![time], vec![columns::plain(&names, [x, y, z], hints)?]),
            [x, y, z] => (timed, vec![columns::plain(&names, [x, y, z], hints)?]),
            _ if header.is_some() => (timed, columns::find(&names, hints)?),
            _ if rows[0].iter().filter(|cell| !cell.is_empty()).count() == 3 => {
                (vec![], vec![columns::plain(&names, [0, 1, 2], hints)?])
            }
            _ => (timed, vec![columns::plain(&names, [1, 2, 3], hints)?]),
        };
        let values =
            rows.iter().flat_map(|row| sensors[0].columns.map(|column| number(row.get(column)?.as_bytes())));
        if let Some(value) = values.flatten().find(|value| value.abs() > RUINED) {
            return Err(Problem::Ruined(value));
        }
        let top = clock::Sample { banner: &banner, names: &names, rows: &rows };
        let clock = Clock::choose(&top, &times, sensors[0].columns[0], hints)?;
        if wanted == Wanted::Acceleration {
            columns::add_gyros(&names, &mut sensors, hints)?;
        }
        let gyro_clock = sensors[0].gyro.as_ref().and_then(|gyro| {
            let own = times
                .iter()
                .copied()
                .filter(|time| clock::is_named_alike(&names, *time, gyro.columns[0]))
                .collect_vec();
            let own = Clock::choose(&top, &own, gyro.columns[0], hints).ok()?;
            (!matches!(own, Clock::Rate { .. }) && own.column() != clock.column()).then_some(own)
        });
        let lines_before = banner.matches('\n').count() as u64;
        Ok(Self {
            delimiter,
            start,
            lines_before,
            worn_column: names.iter().position(|name| name.eq_ignore_ascii_case("worn")),
            worn: Vec::new(),
            names,
            clock,
            gyro_clock,
            early_rates: vec![Vec::new(); sensors.len()],
            sensors,
            forced_unit: hints.unit,
            settled: Vec::new(),
        })
    }

    /// Turns each sensor's raw values into a checked track in m/s².
    pub fn interpret(&mut self, raw: Vec<Raw>) -> Result<Reading, Problem> {
        if self.settled.is_empty() {
            let settle = |(axes, raw): (&Axes, &Raw)| {
                Levels::of(&raw.samples).settle(self.forced_unit, axes.unit, axes.usual_unit)
            };
            self.settled = self.sensors.iter().zip(&raw).map(settle).try_collect()?;
        }
        let (mut tracks, mut sensors) = (Vec::new(), Vec::new());
        for (axes, Raw { mut samples, rates }, &(unit, gravity), early) in
            itertools::izip!(&mut self.sensors, raw, &self.settled, &mut self.early_rates)
        {
            early.extend(rates);
            let scale = unit.in_metres_per_second_squared();
            samples.retain_mut(|sample| {
                sample.value = sample.value.map(|value| value * scale);
                !gravity || sample.value != [0.0; 3]
            });
            if samples.is_empty() {
                early.drain(..early.len().saturating_sub(MOST_EARLY_RATES));
                continue;
            }
            let (track, rates) = (Track::new(axes.position, samples)?, std::mem::take(early));
            let (track, gyro) = match axes
                .gyro
                .as_mut()
                .filter(|gyro| !rates.is_empty() && (gravity || !gyro.may_be_gravity))
            {
                Some(gyro) => gyro.add_to(track, rates, &self.names),
                None => (track, Gyro::Absent),
            };
            tracks.push(track);
            let columns = axes.columns.iter().chain(axes.gravity.iter().flatten());
            let columns = columns.map(|column| self.names[*column].clone()).collect();
            sensors.push(Sensor { position: axes.position, columns, unit, gravity, gyro });
        }
        if tracks.is_empty() {
            return Err(Problem::NoSamples);
        }
        sensors.sort_by_key(|sensor| sensor.position);
        let recording = Recording::new(tracks)?;
        let wall_clock = is_wall_clock(recording.start()) || matches!(self.clock, Clock::Dates { .. });
        Ok(Reading { recording, sensors, clock: self.clock.describe(&self.names), wall_clock })
    }
}

fn lines(head: &[u8], delimiter: u8) -> Vec<Line> {
    let line = |record: csv::ByteRecord| {
        // The reader's position may still be on the line break before the record.
        let from = record.position()?.byte() as usize;
        let start = from + head[from..].iter().take_while(|byte| matches!(byte, b'\n' | b'\r')).count();
        let cells = cells::texts(&record, delimiter);
        cells.iter().any(|cell| !cell.is_empty()).then_some(Line { start, cells })
    };
    let records = cells::reader(head, delimiter).into_byte_records();
    records.map_while(Result::ok).filter_map(line).take(TOP_LINES).collect()
}

fn numbers_in(line: &Line) -> usize {
    let numeric = |cell: &&String| number(cell.as_bytes()).is_some() || cell.eq_ignore_ascii_case("nan");
    line.cells.iter().filter(numeric).count()
}

fn first_row(lines: &[Line]) -> Option<usize> {
    (0..lines.len()).find(|first| lines[*first..].iter().take(OPENING_ROWS).all(|line| numbers_in(line) >= 3))
}

/// The nearest line above the table that names an x. A row of units below it is joined to it.
fn header(above: &[Line], width: usize) -> Option<Vec<String>> {
    let wordy = |line: &&Line| {
        line.cells.iter().filter(|cell| !cell.is_empty()).count() >= 3 && numbers_in(line) == 0
    };
    let names_axis = |line: &Line| line.cells.iter().any(|cell| cell.contains(['x', 'X']));
    let found = above.iter().rev().take(OPENING_ROWS + 2).find(|line| wordy(line) && names_axis(line));
    let line = found.or(above.last().filter(|line| wordy(line) && line.cells.len() >= width))?;
    let units = above.last().filter(|last| wordy(last) && last.start != line.start);
    let name = |column: usize| {
        let name = line.cells.get(column).map_or("", |name| name.trim_start_matches(['#', '%', ' ']));
        match units.and_then(|units| units.cells.get(column)) {
            Some(unit) => format!("{name} ({})", unit.trim_matches(['(', ')', '[', ']'])),
            None => name.to_owned(),
        }
    };
    Some((0..line.cells.len().max(width)).map(name).collect())
}

/// Summaries of each epoch are whole, never negative, and come with an epoch length.
fn is_counts(banner: &str, rows: &[Vec<String>]) -> bool {
    let mut values = rows.iter().flatten().filter_map(|cell| number(cell.as_bytes()));
    let banner = banner.to_lowercase();
    (banner.contains("epoch") || banner.contains("axis1"))
        && values.all(|value| value >= 0.0 && value.fract() == 0.0)
}
