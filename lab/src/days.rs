//! Follows recordings as devices' days, through the state machine that the server runs.

use std::{ops::RangeInclusive, path::Path, sync::Arc};

use anyhow::{Context, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use stridegate_engine::{
    DAY, Micros, SECOND,
    device::{Analysis, Batch, Device, Scoring, Situation, Wear},
    matching::Matcher,
    population::Population,
    signal::Recording,
    trust::{Answer, Reason},
};
use stridegate_recordings::{Hints, Manifest, Row};

use crate::{
    Verifier,
    listed::{self, Done, as_text},
};

/// A batch is sent, and the answer asked for, this often.
const STEP: Micros = 2 * SECOND;

const LONGEST_DAY: Micros = 7 * DAY;

pub struct Files<'a> {
    /// Has the columns `subject` and `file`.
    pub enroll: &'a Path,
    /// Has the columns `subject` and `recording`, and perhaps `vouch_at` and `worn`.
    pub days: &'a Path,
    pub answers: &'a Path,
}

/// One device's day. Times count from the recording's start.
pub struct Day {
    pub recording: Recording,
    /// Of a vouch that says the login was made with this device.
    pub vouch_at: Option<Micros>,
    /// When it says that it is on a body. Empty if it cannot tell.
    pub worn: Vec<RangeInclusive<Micros>>,
}

pub enum Event {
    Batch(Batch),
    Vouch,
    Question,
}

pub fn run(
    files: &Files,
    verifier: Verifier,
    hints: &Hints,
    population: &Arc<Population>,
) -> anyhow::Result<Done> {
    ensure!(matches!(verifier, Verifier::Served(_)), "days need a method that the server offers");
    let days = Manifest::read(files.days, &["subject", "recording"])?;
    let (deployment, done) = listed::enroll(files.enroll, &days, verifier, hints, population)?;
    let follow = |row: &Row| {
        let day = Day::read(row, hints).with_context(|| format!("the day of {}", row.get("recording")))?;
        anyhow::Ok(day.answers(deployment.matcher(row.get("subject"))))
    };
    let rows = days.rows().collect_vec();
    let timelines: Vec<_> = rows.par_iter().map(follow).collect::<anyhow::Result<_>>()?;

    let mut out = csv::Writer::from_path(files.answers)
        .with_context(|| format!("cannot write {}", files.answers.display()))?;
    out.write_record(["subject", "recording", "time", "decision", "reason", "confidence"])?;
    for (row, timeline) in rows.iter().zip(timelines) {
        for (answer, step) in timeline.iter().zip(1..) {
            out.write_record([
                &as_text(row.get("subject")),
                &as_text(row.get("recording")),
                &(step * STEP / SECOND).to_string(),
                answer.decision().name(),
                answer.reason.name(),
                &format!("{:.4}", answer.confidence),
            ])?;
        }
    }
    out.flush()?;
    Ok(done)
}

impl Day {
    /// All that happens if the day begins at `start`, each with its time.
    pub fn events(&self, start: Micros) -> impl Iterator<Item = (Micros, Event)> {
        let (first, length) = (self.recording.start(), self.recording.end() - self.recording.start());
        let steps = (1..=length / STEP + 1).flat_map(move |step| {
            let end = step * STEP;
            let samples = self.recording.slice(first + end - STEP..first + end);
            let moved = samples.start() - first + start;
            let wear = self.wear(end, start);
            let wear_at = if wear == Wear::Unknown { 0 } else { start + end };
            let batch = Batch {
                stream: "day".into(),
                sequence: step as u64,
                samples: samples.starting_at(moved),
                wear,
                wear_at,
            };
            let is_sent = !batch.is_heartbeat() || wear != Wear::Unknown;
            is_sent.then_some((end, Event::Batch(batch))).into_iter().chain([(end, Event::Question)])
        });
        let vouch = self.vouch_at.map(|at| (at, Event::Vouch));
        let comes_first = |(at, event): &(Micros, Event), (vouch_at, _): &(Micros, Event)| {
            at < vouch_at || (at == vouch_at && matches!(event, Event::Batch(_)))
        };
        steps.merge_by(vouch, comes_first).map(move |(at, event)| (start + at, event))
    }

    /// What Verify would say after each step, under the default policy.
    pub fn answers(&self, matcher: Option<&Matcher>) -> Vec<Answer> {
        let (mut device, mut answers) = (Device::default(), Vec::new());
        for (now, event) in self.events(DAY) {
            let situation = Situation { now, ..Situation::default() };
            match (event, matcher) {
                (Event::Question, None) => answers.push(Answer::bare(Reason::NoEvidence)),
                (Event::Question, Some(_)) => answers.push(device.status.answer(&situation)),
                (Event::Vouch, _) => device.sign_in("eval", &situation),
                (Event::Batch(_), None) => {}
                (Event::Batch(batch), Some(matcher)) => {
                    device
                        .receive(&batch, &Analysis::Score(Scoring::alone(matcher)), &situation)
                        .expect("sequence numbers rise");
                }
            }
        }
        answers
    }

    fn read(row: &Row, hints: &Hints) -> anyhow::Result<Self> {
        let recording = row.read("recording", hints)?.recording;
        ensure!(
            recording.end() - recording.start() <= LONGEST_DAY,
            "it spans more than a week; check its times"
        );
        let vouch_at = Some(row.get("vouch_at"))
            .filter(|cell| !cell.is_empty())
            .map(micros)
            .transpose()
            .context("vouch_at")?;
        let span = |span: &str| {
            let (from, to) =
                span.split_once('-').with_context(|| format!("{span:?} is not a span such as 0-80"))?;
            let span = micros(from)?..=micros(to)?;
            ensure!(!span.is_empty(), "{from}-{to} ends before it begins");
            Ok(span)
        };
        Ok(Self {
            recording,
            vouch_at,
            worn: row.get("worn").split_whitespace().map(span).try_collect().context("worn")?,
        })
    }

    fn wear(&self, at: Micros, start: Micros) -> Wear {
        match self.worn.iter().rfind(|span| span.contains(&at)) {
            Some(span) => Wear::Since(start + span.start()),
            None if self.worn.is_empty() => Wear::Unknown,
            None => Wear::Off,
        }
    }
}

fn micros(cell: &str) -> anyhow::Result<Micros> {
    let micros = cell
        .parse()
        .ok()
        .map(|seconds: f64| seconds * SECOND as f64)
        .filter(|micros| (0.0..=LONGEST_DAY as f64).contains(micros));
    micros
        .map(|micros| micros as Micros)
        .with_context(|| format!("{cell:?} is not a number of seconds within a week"))
}
