//! Works out when each row was sampled.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use stridegate_engine::{DAY, Micros, SECOND, signal::RATES};

use crate::{
    Hints, Problem, TimeUnit,
    cells::number,
    columns::{pattern, words},
};

static TIME_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"time|stamp|epoc|elapsed|date|zeit|temps|tiempo|\b(t|ts|s|secs?|seconds?|[mnuµ]s|millis\w*|micros\w*|nanos\w*)\b",
    )
});
static COUNTER_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"packet|counter|sample|frame|index"));
static STATED_RATE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)(\d+(?:\.\d+)?) ?hz|(?:rate|frequency)[^\d\n]{1,12}(\d+(?:\.\d+)?)"));

#[derive(Clone, Debug)]
pub(crate) enum Clock {
    Numbers {
        column: usize,
        unit: TimeUnit,
    },
    Dates {
        column: usize,
        calendar: Calendar,
    },
    /// Rows come at an even rate. A packet counter, if there is one, shows which were lost.
    Rate {
        hz: f64,
        counter: Option<usize>,
        rows: u64,
    },
}

/// Remembers the last date, as most rows repeat it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Calendar {
    date: Vec<u8>,
    midnight: Option<Micros>,
}

/// The top of a table, from which its clock is chosen.
pub(crate) struct Sample<'a> {
    pub banner: &'a str,
    pub names: &'a [String],
    pub rows: &'a [Vec<String>],
}

impl Clock {
    /// `candidates` are the columns that may hold the time; `axis` is one that holds acceleration.
    pub fn choose(top: &Sample, candidates: &[usize], axis: usize, hints: &Hints) -> Result<Self, Problem> {
        if let Some(hz) = hints.rate {
            return Ok(Self::Rate { hz, counter: None, rows: 0 });
        }
        // Best is the accelerometer's own clock, then a wall clock, then numbers before dates.
        let merit = |(column, clock): &(usize, Self)| {
            let is_number = matches!(clock, Self::Numbers { .. });
            let first = top.times(clock.clone(), *column).first().copied();
            (
                is_named_alike(top.names, *column, axis),
                is_number,
                first.is_some_and(is_wall_clock),
                -(*column as i64),
            )
        };
        let clocks = candidates.iter().filter_map(|column| Some((*column, top.clock_in(*column, hints)?)));
        if let Some((_, clock)) = clocks.max_by_key(merit) {
            return Ok(clock);
        }
        let mut rates = STATED_RATE.captures_iter(top.banner).filter_map(|found| {
            found.get(1).or(found.get(2))?.as_str().parse().ok().filter(|hz| RATES.contains(&(*hz as f32)))
        });
        let filled = candidates.iter().find(|column| top.cells(**column).any(|cell| !cell.is_empty()));
        match (rates.next(), filled) {
            (Some(hz), _) => Ok(Self::Rate { hz, counter: top.counter(), rows: 0 }),
            (None, Some(column)) => Err(Problem::NoRate(format!("{:?}", top.names[*column]))),
            (None, None) => Err(Problem::NoTime),
        }
    }

    pub fn named_columns(names: &[String]) -> Vec<usize> {
        names.iter().positions(|name| TIME_NAME.is_match(&words(name).0)).collect()
    }

    pub fn column(&self) -> Option<usize> {
        match self {
            Self::Numbers { column, .. } | Self::Dates { column, .. } => Some(*column),
            Self::Rate { counter, .. } => *counter,
        }
    }

    /// The time of the next row, whose cell in [`Self::column`] is `cell`.
    #[inline]
    pub fn read(&mut self, cell: &[u8]) -> Option<Micros> {
        match self {
            Self::Numbers { unit, .. } => Some(whole(number(cell)? * unit.micros())),
            Self::Dates { calendar, .. } => calendar.read(cell),
            Self::Rate { hz, counter, rows } => {
                let row = if counter.is_some() { number(cell)? } else { *rows as f64 };
                *rows += 1;
                Some(whole(row * SECOND as f64 / *hz))
            }
        }
    }

    pub fn describe(&self, names: &[String]) -> String {
        match self {
            Self::Numbers { column, unit } => format!("{} in {unit}", names[*column]),
            Self::Dates { column, .. } => format!("{} as dates", names[*column]),
            Self::Rate { hz, .. } => format!("an even {hz} Hz"),
        }
    }
}

/// Rounds, and stays far from overflow so that the engine can name the fault.
fn whole(micros: f64) -> Micros {
    ((micros + 0.5f64.copysign(micros)) as Micros).clamp(-(1 << 60), 1 << 60)
}

/// Whether two columns seem to be one sensor's.
pub(crate) fn is_named_alike(names: &[String], a: usize, b: usize) -> bool {
    let prefix = |column: usize| names[column].to_lowercase().chars().take(5).collect::<String>();
    prefix(a) == prefix(b)
}

/// Later than 2001, which no uptime reaches.
pub(crate) fn is_wall_clock(at: Micros) -> bool {
    at > 1_000_000_000 * SECOND
}

impl Sample<'_> {
    fn cells(&self, column: usize) -> impl Iterator<Item = &String> {
        self.rows.iter().filter_map(move |row| row.get(column))
    }

    fn times(&self, mut clock: Clock, column: usize) -> Vec<Micros> {
        self.cells(column).filter_map(|cell| clock.read(cell.as_bytes())).collect()
    }

    /// The reading of `column` that gives a supported rate. The range of rates is narrower than the
    /// step from one unit to the next, so at most one does.
    fn clock_in(&self, column: usize, hints: &Hints) -> Option<Clock> {
        let (name, bracketed) = words(&self.names[column]);
        let stated = bracketed.parse().ok().or_else(|| name.rsplit(' ').next()?.parse().ok());
        let units = hints.time_unit.or(stated).map_or(TimeUnit::ALL.to_vec(), |unit| vec![unit]);
        let numbers = units.into_iter().map(|unit| Clock::Numbers { column, unit });
        numbers.chain([Clock::Dates { column, calendar: Calendar::default() }]).find(|clock| {
            let bursts = self.times(clock.clone(), column).into_iter().sorted().dedup_with_count();
            let steps =
                bursts.tuple_windows().map(|((_, before), (count, at))| (at - before) / count as Micros);
            let steps: Vec<Micros> = steps.sorted().collect();
            // The mean of all but the longest steps, which may be gaps.
            let usual = &steps[..steps.len() - steps.len() / 10];
            let hz = usual.len() as f64 * SECOND as f64 / usual.iter().map(|step| *step as f64).sum::<f64>();
            (5.0..2500.0).contains(&hz)
        })
    }

    fn counter(&self) -> Option<usize> {
        let counts = |column: &usize| {
            let values: Vec<f64> = self.cells(*column).filter_map(|cell| number(cell.as_bytes())).collect();
            2 * values.windows(2).filter(|pair| pair[1] == pair[0] + 1.0).count() > self.rows.len()
        };
        self.names.iter().positions(|name| COUNTER_NAME.is_match(&words(name).0)).find(counts)
    }
}

impl Calendar {
    /// Reads a time of day with or without a date before it. Only the steps between rows matter, so
    /// the order of day and month need not be known, and a zone is ignored.
    fn read(&mut self, cell: &[u8]) -> Option<Micros> {
        let colon = cell.iter().position(|byte| *byte == b':').unwrap_or(cell.len());
        let start = cell[..colon].iter().rposition(|byte| b" T_".contains(byte)).map_or(0, |at| at + 1);
        let (date, time) = cell.split_at(start);
        let digits = time.iter().position(|byte| !b"0123456789:.,".contains(byte)).unwrap_or(time.len());
        let (time, suffix) = time.split_at(digits);
        let mut fields = time.split(|byte| !byte.is_ascii_digit());
        let value = |field: &[u8]| field.iter().fold(0, |sum, digit| 10 * sum + Micros::from(digit - b'0'));
        let [hour, minute, second] = fields.next_array()?.map(|f| matches!(f.len(), 1 | 2).then(|| value(f)));
        let fraction = fields.next().map_or(&[][..], |field| &field[..field.len().min(6)]);
        let hour = match suffix.trim_ascii_start().first().map(u8::to_ascii_uppercase) {
            Some(b'A') => hour? % 12,
            Some(b'P') => hour? % 12 + 12,
            _ => hour?,
        };
        let seconds = (hour * 60 + minute?) * 60 + second?;
        Some(self.midnight(date) + seconds * SECOND + value(fraction) * 10_i64.pow(6 - fraction.len() as u32))
    }

    fn midnight(&mut self, date: &[u8]) -> Micros {
        if let (Some(midnight), true) = (self.midnight, date == self.date) {
            return midnight;
        }
        let iso = date.get(..10).and_then(|day| str::from_utf8(day).ok()?.parse::<jiff::civil::Date>().ok());
        let known = iso.map(|day| day.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() * SECOND);
        let next_day = self.midnight.map_or(0, |midnight| midnight + DAY);
        self.date = date.to_vec();
        *self.midnight.insert(known.unwrap_or(next_day))
    }
}
