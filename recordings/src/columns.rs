//! Finds the columns that hold acceleration and rates of turn, by their names.

use std::{path::Path, sync::LazyLock};

use itertools::Itertools;
use regex::Regex;
use stridegate_engine::Position;

use crate::{GyroUnit, Hints, Problem, Unit, gyro::GyroAxes};

/// Words and units of sensors that also have an x, a y and a z.
static OTHER_SENSOR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"gyr|rot|angul|angle|mag|compass|quat|euler|orient|attitude|vel|\bpos\b|deg|°|\brad\b|dps|[uµμ]t\b|^[wbmq]$",
    )
});
static GYROSCOPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"gyr\w*|giros\w*|rotation ?rate|angular ?(velocity|vel|rate|speed)|omega|\b[wg]\b")
});
static UNCORRECTED: LazyLock<Regex> = LazyLock::new(|| pattern("uncal|bias|drift|raw"));
static WITHOUT_GRAVITY: LazyLock<Regex> = LazyLock::new(|| pattern("user|free|lin|without|dyn|^a$"));
static ACCELERATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"acc|acel|beschl|g ?force|^gf$|^a$|^(a.is|value|raw)?$"));

/// Words in a column's name that say nothing of the position.
static FILLER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(acc\w*|a.is|a|g|mg|ms2|mps2|sensor|imu)\b"));

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("patterns are literals, and every test compiles them")
}

/// The columns of one sensor.
#[derive(Clone, Debug)]
pub(crate) struct Axes {
    pub position: Position,
    pub columns: [usize; 3],
    /// Columns that hold the gravity which `columns` lack.
    pub gravity: Option<[usize; 3]>,
    pub unit: Option<Unit>,
    /// The unit to assume where neither the name nor gravity tells it.
    pub usual_unit: Option<Unit>,
    pub gyro: Option<GyroAxes>,
}

/// Three columns whose names differ in x, y and z only.
struct Triple {
    columns: [usize; 3],
    /// The name without the axis and the unit, as words.
    stem: String,
    bracketed: String,
}

pub(crate) fn names_other_sensor(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let sensor = name.split('.').next().unwrap_or_default().trim_end_matches("uncalibrated");
    ["gyroscope", "magnetometer", "gravity", "orientation"].contains(&sensor)
}

/// The columns that `--columns` names.
pub(crate) fn chosen(names: &[String], hints: &Hints) -> Result<Vec<usize>, Problem> {
    let found = look_up(names, &hints.columns);
    found.filter(|found| matches!(found.len(), 0 | 3 | 4)).ok_or_else(|| Problem::UnknownColumns(list(names)))
}

fn look_up(names: &[String], wanted: &[String]) -> Option<Vec<usize>> {
    let find = |wanted: &String| {
        let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < names.len());
        names.iter().position(|name| name.eq_ignore_ascii_case(wanted.trim())).or_else(numbered)
    };
    wanted.iter().map(find).collect()
}

/// The columns that `--gyro-columns` names.
fn chosen_gyro(names: &[String], hints: &Hints) -> Result<Option<[usize; 3]>, Problem> {
    match look_up(names, &hints.gyro_columns).as_deref() {
        Some([]) => Ok(None),
        Some(&[x, y, z]) => Ok(Some([x, y, z])),
        _ => Err(Problem::UnknownGyroColumns(list(names))),
    }
}

pub(crate) fn gyro_axes(names: &[String], columns: [usize; 3], hints: &Hints) -> GyroAxes {
    let (stem, bracketed) = words(&names[columns[0]]);
    let endings = stem.match_indices(' ').map(|(at, _)| &stem[at..]);
    let unit = hints.gyro_unit.or_else(|| endings.chain([&*bracketed]).find_map(GyroUnit::named));
    let may_be_gravity = unit.is_none() && hints.gyro_columns.is_empty() && matches!(&*stem, "gx" | "g x");
    GyroAxes { columns, unit, may_be_gravity }
}

/// Gives each of `sensors` the gyroscope that is named for the same position, or like it for none.
pub(crate) fn add_gyros(names: &[String], sensors: &mut [Axes], hints: &Hints) -> Result<(), Problem> {
    if hints.ignores_gyro || hints.gyro_file.is_some() {
        return Ok(());
    }
    if let Some(columns) = chosen_gyro(names, hints)? {
        let [only] = sensors else { return Err(Problem::GyroForSeveral) };
        only.gyro = Some(gyro_axes(names, columns, hints));
        return Ok(());
    }
    let all = triples(names).collect_vec();
    for axes in sensors {
        let Some(own) = all.iter().find(|triple| triple.columns == axes.columns) else { continue };
        let others = all.iter().filter(|triple| triple.columns != axes.columns && triple.is_gyro());
        let beside = others.filter(|gyro| gyro.gyro_position() == own.position().ok()).collect_vec();
        let corrected = beside.iter().copied().filter(|gyro| !UNCORRECTED.is_match(&gyro.stem)).collect_vec();
        // Of several sensors' gyroscopes, any might be this one's.
        if let ([gyro], _) | ([], [gyro]) = (&corrected[..], &beside[..]) {
            axes.gyro = Some(gyro_axes(names, gyro.columns, hints));
        }
    }
    Ok(())
}

/// The rates of turn in a table that is the gyroscope's own.
pub(crate) fn find_rotation(names: &[String], hints: &Hints) -> Result<Option<[usize; 3]>, Problem> {
    let all = triples(names).collect_vec();
    let named = all.iter().find(|triple| triple.is_gyro()).or(all.first().filter(|_| all.len() == 1));
    match (chosen_gyro(names, hints)?, named) {
        (None, None) if !all.is_empty() => Err(Problem::NoRotation(list(names))),
        (chosen, named) => Ok(chosen.or(named.map(|triple| triple.columns))),
    }
}

pub(crate) fn plain(names: &[String], columns: [usize; 3], hints: &Hints) -> Result<Axes, Problem> {
    let (stem, bracketed) = words(&names[columns[0]]);
    let unit = Unit::named(&bracketed)
        .or_else(|| Unit::named(stem.rsplit(' ').next()?).filter(|_| stem.contains(' ')));
    let position = hints.position.ok_or(Problem::NoPosition)?;
    Ok(Axes { position, columns, gravity: None, unit, usual_unit: None, gyro: None })
}

/// Every sensor that the header names.
pub(crate) fn find(names: &[String], hints: &Hints) -> Result<Vec<Axes>, Problem> {
    let other =
        |triple: &Triple| OTHER_SENSOR.is_match(&triple.stem) || OTHER_SENSOR.is_match(&triple.bracketed);
    let triples: Vec<_> = triples(names).filter(|triple| !other(triple)).collect();
    let placed: Vec<_> =
        triples.iter().filter_map(|triple| Some((triple.position().ok()?, triple))).collect();
    if placed.is_empty() {
        return unplaced(names, &triples, hints).map(|axes| vec![axes]);
    }
    if placed.len() > 1 && hints.position.is_some() {
        return Err(Problem::PositionsNamed);
    }
    // A misspelt position must not vanish beside the others.
    for triple in
        triples.iter().filter(|triple| triple.stem.contains("left") || triple.stem.contains("right"))
    {
        if !WITHOUT_GRAVITY.is_match(&triple.stem) {
            triple.position()?;
        }
    }
    let axes = |(position, triple): (Position, &Triple)| {
        let hints = Hints { position: hints.position.or(Some(position)), ..Hints::default() };
        Ok(Axes { usual_unit: Some(Unit::MetresPerSecondSquared), ..plain(names, triple.columns, &hints)? })
    };
    placed.into_iter().map(axes).collect()
}

/// The one sensor of a file that names no position: with gravity if the file has it in any form.
fn unplaced(names: &[String], triples: &[Triple], hints: &Hints) -> Result<Axes, Problem> {
    let is_gravity = |triple: &&Triple| triple.stem.contains("grav") && !triple.stem.contains("acc");
    let named =
        |triple: &&Triple| ACCELERATION.is_match(&triple.stem) || Unit::named(&triple.bracketed).is_some();
    let (gravity, others): (Vec<_>, Vec<_>) = triples.iter().partition(is_gravity);
    let (without, with): (Vec<_>, Vec<_>) =
        others.iter().copied().filter(named).partition(|triple| WITHOUT_GRAVITY.is_match(&triple.stem));
    let (triple, gravity) = match (&with[..], &without[..], &others[..]) {
        ([triple], ..) => (triple, None),
        ([], [triple], _) => (triple, gravity.first().map(|gravity| gravity.columns)),
        ([], [], [triple, ..]) if hints.position.is_none() => {
            return Err(triple.position().err().map_or(Problem::NoPosition, Problem::from));
        }
        ([], [], [triple]) => (triple, None),
        (.., []) => return Err(Problem::NoAcceleration(list(names))),
        _ => {
            let first_names = others.iter().map(|triple| names[triple.columns[0]].clone());
            return Err(Problem::SeveralAccelerations(list(&first_names.collect_vec())));
        }
    };
    let axes = plain(names, triple.columns, hints)?;
    // Apple's "user acceleration" is in g. Android's and Xsens's names for it come in m/s².
    let android =
        WITHOUT_GRAVITY.is_match(&triple.stem) || names.iter().any(|name| name == "seconds_elapsed");
    let usual_unit = if triple.stem.contains("user") {
        Some(Unit::G)
    } else {
        android.then_some(Unit::MetresPerSecondSquared)
    };
    Ok(Axes { gravity, usual_unit, ..axes })
}

fn triples(names: &[String]) -> impl Iterator<Item = Triple> {
    let lower: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
    (0..names.len()).filter_map(move |x| {
        lower[x].match_indices('x').find_map(|(at, _)| {
            let with = |letter: &str| [&lower[x][..at], letter, &lower[x][at + 1..]].concat();
            let column = |letter| lower.iter().position(|name| *name == with(letter));
            let (stem, bracketed) = words(&with(" "));
            Some(Triple { columns: [x, column("y")?, column("z")?], stem, bracketed })
        })
    })
}

/// A column's name in lower case: its words, and what it has in brackets.
pub(crate) fn words(name: &str) -> (String, String) {
    let name = name.to_lowercase();
    let (outside, inside) = name.split_once(['(', '[']).unwrap_or((&name, ""));
    let mut words = outside.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    (words.join(" "), inside.trim_end_matches([')', ']', ' ']).trim().to_owned())
}

impl Triple {
    fn is_gyro(&self) -> bool {
        // A lone g after other words is a unit of acceleration.
        let is_in_g = self.stem.ends_with(" g") || Unit::named(&self.bracketed).is_some();
        GyroUnit::named(&self.bracketed).is_some() || (GYROSCOPE.is_match(&self.stem) && !is_in_g)
    }

    fn gyro_position(&self) -> Option<Position> {
        let stem = GYROSCOPE.replace_all(&self.stem, "");
        let stem = stem
            .split_whitespace()
            .filter(|word| !["rad", "rads", "deg", "degs", "dps", "s"].contains(word))
            .join(" ");
        position_in(&stem).ok()
    }

    fn position(&self) -> Result<Position, stridegate_engine::UnknownPosition> {
        position_in(&self.stem)
    }
}

fn position_in(stem: &str) -> Result<Position, stridegate_engine::UnknownPosition> {
    FILLER.replace_all(stem, "").split_whitespace().join("_").parse()
}

fn list(names: &[String]) -> String {
    let short = |name: &String| format!("{:?}", name.chars().take(40).collect::<String>());
    names.iter().take(12).map(short).chain((names.len() > 12).then(|| "…".to_owned())).join(", ")
}
