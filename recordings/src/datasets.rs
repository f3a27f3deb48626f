//! Folders of labelled recordings: with a manifest, or a public data set in its own layout.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use itertools::Itertools;
use stridegate_engine::{
    BodyPart, Micros, Position, SECOND,
    signal::{Recording, Sample, Track},
    stride::Activity,
};

use crate::{Error, Hints, Manifest, Problem, cells::number, columns::pattern, combine};

/// One person doing one thing.
#[derive(Clone, Debug)]
pub struct Entry {
    pub subject: String,
    /// Recordings of different sessions never share a moment. Empty if there is only one.
    pub session: String,
    pub activity: String,
    pub recording: Recording,
}

const DSADS_SENSORS: [&str; 5] = ["chest", "right_wrist", "left_wrist", "right_thigh", "left_thigh"];
const REALDISP_SENSORS: [&str; 9] = [
    "right_wrist",
    "right_upper_arm",
    "back",
    "left_upper_arm",
    "left_wrist",
    "right_shin",
    "right_thigh",
    "left_thigh",
    "left_shin",
];

impl Entry {
    /// The kind of gait that the label names, if it names one. No label means a walk.
    pub fn gait(&self) -> Option<Activity> {
        match self.activity.to_lowercase().as_str() {
            "" | "walk" | "walking" | "treadmill" | "incline" => Some(Activity::Walking),
            "jog" | "jogging" | "run" | "running" => Some(Activity::Running),
            "stairs" => Some(Activity::Stairs),
            "cycle" | "cycling" => Some(Activity::Cycling),
            _ => None,
        }
    }
}

/// Reads every recording under `folder`. Of the public data sets, only gait is read.
pub fn read(folder: &Path, hints: &Hints) -> Result<Vec<Entry>, Error> {
    let manifest = folder.join("manifest.csv");
    if manifest.exists() {
        return listed(&Manifest::read(&manifest, &["subject", "file"])?, hints);
    }
    let mut files = Vec::new();
    for file in walkdir::WalkDir::new(folder).max_depth(6).sort_by_file_name() {
        files.push(file.map_err(|error| Problem::Io(error.into()).in_file(folder))?.into_path());
    }
    type Reader = fn(&Path, &[&str]) -> Result<Vec<Entry>, Error>;
    let layouts: [(&str, Reader); 4] = [
        (r"/data_(\d+)_accel_(watch|phone)\.txt$", wisdm),
        (r"/(wlk|jog|ups|dws)_(\d+)/sub_(\d+)\.csv$", motionsense),
        (r"/a(\d\d)/(p\d+)/s(\d\d)\.txt$", dsads),
        (r"/(subject\d+)_(ideal|self|mutual\d)\.log$", realdisp),
    ];
    let mut entries = Vec::new();
    for (layout, read) in layouts.map(|(layout, read)| (pattern(layout), read)) {
        for file in &files {
            let name = PathBuf::from(".").join(file).to_string_lossy().replace('\\', "/");
            if let Some(found) = layout.captures(&name) {
                entries.extend(read(
                    file,
                    &found.iter().skip(1).flatten().map(|part| part.as_str()).collect_vec(),
                )?);
            }
        }
    }
    if entries.is_empty() {
        Err(Problem::NoDataset.in_file(folder))
    } else {
        let chosen = |entry: Entry| {
            if hints.ignores_gyro {
                Entry { recording: entry.recording.without_gyro(), ..entry }
            } else {
                entry
            }
        };
        Ok(join_segments(entries).into_iter().map(chosen).collect())
    }
}

fn listed(manifest: &Manifest, hints: &Hints) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    for (labels, rows) in
        &manifest.rows().chunk_by(|row| ["subject", "session", "activity"].map(|name| row.get(name)))
    {
        let readings = rows.map(|row| row.read("file", hints)).try_collect()?;
        entries.extend(combine(readings).into_iter().map(|recording| entry(labels, recording)));
    }
    Ok(entries)
}

fn wisdm(path: &Path, name: &[&str]) -> Result<Vec<Entry>, Error> {
    let (session, part) =
        if name[1] == "watch" { ("watch", BodyPart::Wrist) } else { ("phone", BodyPart::Pocket) };
    let gyro_file = path.with_file_name(format!("../gyro/data_{}_gyro_{}.txt", name[0], name[1]));
    let texts = [text(path)?, if gyro_file.exists() { text(&gyro_file)? } else { String::new() }];
    let mut entries = Vec::new();
    for (code, activity) in [("A", "walk"), ("B", "jog"), ("C", "stairs")] {
        let [accelerations, rates] = texts.each_ref().map(|text| {
            let rows =
                text.lines().map(|line| split(line, ',')).filter(|row| row.len() >= 6 && row[1] == code);
            let timed = rows.filter_map(|row| Some(((number(row[2].as_bytes())? / 1000.0) as Micros, row)));
            samples(&timed.collect_vec(), 3)
        });
        let recording =
            Recording::new(Vec::from_iter(track(part.into(), accelerations, rates))).unwrap_or_default();
        entries.push(entry([&format!("{}-{session}", name[0]), "", activity], recording));
    }
    Ok(entries)
}

fn motionsense(path: &Path, name: &[&str]) -> Result<Vec<Entry>, Error> {
    let hints = Hints { position: Some(BodyPart::Pocket.into()), rate: Some(50.0), ..Hints::default() };
    let activity = match name[0] {
        "wlk" => "walk",
        "jog" => "jog",
        _ => "stairs",
    };
    // The long trials are numbered below ten, and the short ones that followed them above.
    let session = if name[1].len() == 1 { "long" } else { "short" };
    Ok(vec![entry([name[2], session, activity], crate::read(path, &hints)?.recording)])
}

fn dsads(path: &Path, name: &[&str]) -> Result<Vec<Entry>, Error> {
    let labels = [
        ("05", "stairs"),
        ("09", "walk"),
        ("10", "treadmill"),
        ("11", "incline"),
        ("12", "run"),
        ("16", "cycle"),
    ];
    let Some((_, activity)) = labels.iter().find(|(code, _)| *code == name[0]) else { return Ok(Vec::new()) };
    let start = name[2].parse::<Micros>().unwrap_or(0) * 5 * SECOND;
    let text = text(path)?;
    let rows = text.lines().zip(0..).map(|(line, row)| (start + row * SECOND / 25, split(line, ',')));
    Ok(vec![entry([name[1], "", activity], recording(&rows.collect_vec(), columns(&DSADS_SENSORS, 0, 9)))])
}

fn realdisp(path: &Path, name: &[&str]) -> Result<Vec<Entry>, Error> {
    let mut entries = Vec::new();
    let text = text(path)?;
    // The logs' clock jumps back, and their rate is even, so the row number is the better clock.
    let rows = text.lines().zip(0..).map(|(line, row)| (row * SECOND / 50, split(line, '\t')));
    for (label, rows) in &rows.chunk_by(|(_, row)| row.get(119).and_then(|label| number(label.as_bytes()))) {
        let labels = [(1.0, "walk"), (2.0, "jog"), (3.0, "run"), (33.0, "cycle")];
        if let Some((_, activity)) = labels.iter().find(|(code, _)| Some(*code) == label) {
            let recording = recording(&rows.collect_vec(), columns(&REALDISP_SENSORS, 2, 13));
            entries.push(entry([name[0], name[1], activity], recording));
        }
    }
    Ok(entries)
}

/// Joins entries that continue one another, and drops those without samples.
fn join_segments(entries: Vec<Entry>) -> Vec<Entry> {
    let mut joined = BTreeMap::<_, Vec<Entry>>::new();
    for entry in entries.into_iter().filter(|entry| !entry.recording.tracks().is_empty()) {
        let same =
            joined.entry((entry.subject.clone(), entry.session.clone(), entry.activity.clone())).or_default();
        match same.last_mut().filter(|last| last.recording.end() < entry.recording.start()) {
            Some(last) => last.recording.extend(entry.recording),
            None => same.push(entry),
        }
    }
    joined.into_values().flatten().collect()
}

/// Each position from the three columns at its index, and its gyroscope from the next three.
fn recording(
    rows: &[(Micros, Vec<&str>)],
    columns: impl IntoIterator<Item = (Position, usize)>,
) -> Recording {
    let track = |(position, first)| track(position, samples(rows, first), samples(rows, first + 3));
    Recording::new(columns.into_iter().filter_map(track).collect()).unwrap_or_default()
}

fn track(position: Position, samples: Vec<Sample>, rates: Vec<Sample>) -> Option<Track> {
    let track = Track::new(position, samples).ok()?;
    Some(track.clone().with_gyro(rates).unwrap_or(track))
}

/// Rows of zeros or NaN are dropouts.
fn samples(rows: &[(Micros, Vec<&str>)], first: usize) -> Vec<Sample> {
    let sample = |(at, row): &(Micros, Vec<&str>)| {
        let axis = |axis: usize| Some(number(row.get(first + axis)?.as_bytes())? as f32);
        Some(Sample { at: *at, value: [axis(0)?, axis(1)?, axis(2)?] }).filter(|s| s.value != [0.0; 3])
    };
    rows.iter().filter_map(sample).collect()
}

fn columns(sensors: &[&str], first: usize, each: usize) -> impl Iterator<Item = (Position, usize)> {
    sensors.iter().filter_map(|name| name.parse().ok()).zip((first..).step_by(each))
}

fn entry(labels: [&str; 3], recording: Recording) -> Entry {
    let [subject, session, activity] = labels.map(str::to_owned);
    Entry { subject, session, activity, recording }
}

fn split(line: &str, delimiter: char) -> Vec<&str> {
    line.trim_end_matches([';', ' ']).split(delimiter).collect()
}

fn text(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(|error| Problem::Io(error).in_file(path))
}
