//! `eval` and `population`. Neither needs a server.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Args;
use itertools::Itertools;
use serde_json::json;
use stridegate_lab::{Verifier, days, listed::Done, study::Study, trials};
use stridegate_recordings::{datasets, read_population};

use crate::{
    files::Reading,
    output::{self, Output},
};

/// Measure how well it works on your people, with the server's own engine; needs no server
#[derive(Args)]
#[command(after_help = "\
Examples:
  stridegate eval recordings/ --report report.html
  stridegate eval --enroll enroll.csv --trials trials.csv --scores scores.csv
  stridegate eval --enroll enroll.csv --days days.csv --answers answers.csv")]
pub struct Eval {
    /// A folder with a manifest.csv (subject, file, and perhaps session, activity and position), or
    /// WISDM, MotionSense, DSADS or REALDISP in its own layout
    #[arg(required_unless_present = "enroll")]
    folder: Option<PathBuf>,

    /// With a folder: where to write the report
    #[arg(long, value_name = "FILE", default_value = "stridegate-report.html")]
    report: PathBuf,

    /// In place of a folder: a table of subject and file
    #[arg(long, value_name = "FILE", conflicts_with = "folder", requires = "listed")]
    enroll: Option<PathBuf>,

    /// A table of subject and probe
    #[arg(long, value_name = "FILE", group = "listed", requires_all = ["enroll", "scores"])]
    trials: Option<PathBuf>,

    /// Where to write each trial's score, confidence, decision and reason
    #[arg(long, value_name = "FILE", requires = "trials")]
    scores: Option<PathBuf>,

    /// In place of trials: a table of subject and recording, and perhaps vouch_at (a second) and worn
    /// (seconds such as `0-80 85-300`). Each row is followed as one device's day
    #[arg(long, value_name = "FILE", group = "listed", requires_all = ["enroll", "answers"])]
    days: Option<PathBuf>,

    /// Where to write each day's answer for every 2 s
    #[arg(long, value_name = "FILE", requires = "days")]
    answers: Option<PathBuf>,

    /// stride, boosted-trees, arm-swing, arm-swing-4, arm-swing-2; or the paper's own forms,
    /// boosted-trees-concatenated and boosted-trees-mixes
    #[arg(long, default_value = "stride")]
    method: Verifier,

    /// A population model from `stridegate population`, in place of the shipped one
    #[arg(long, value_name = "FILE")]
    population: Option<PathBuf>,

    #[command(flatten)]
    reading: Reading,
}

/// Fit a population model to folders of labelled recordings; needs no server
#[derive(Args)]
#[command(after_help = "Example:\n  stridegate population first-study second-study --out population.bin")]
pub struct Fit {
    /// Each has a manifest.csv. Activities other than walk, treadmill, incline, jog, run, stairs and
    /// cycle teach the gate what is not gait. People who walked in two sessions set the calibration
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,

    /// Where to write it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl Eval {
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let population = read_population(self.population.as_deref())?;
        let (hints, bar) = (self.reading.hints(0), output::progress(None).with_message("reading"));
        if let (Some(enroll), Some(trials), Some(scores)) = (&self.enroll, &self.trials, &self.scores) {
            let done =
                trials::run(&trials::Files { enroll, trials, scores }, self.method, &hints, &population)?;
            drop(bar);
            return tell(&done, "trials", scores, out);
        }
        if let (Some(enroll), Some(days), Some(answers)) = (&self.enroll, &self.days, &self.answers) {
            let done = days::run(&days::Files { enroll, days, answers }, self.method, &hints, &population)?;
            drop(bar);
            return tell(&done, "days", answers, out);
        }

        let folder = self.folder.unwrap_or_default();
        let study = Study::run(&datasets::read(&folder, &hints)?, self.method, &population, |step| {
            bar.set_message(step.to_owned())
        })?;
        drop(bar);
        let name = fs::canonicalize(&folder)?.file_name().unwrap_or_default().to_string_lossy().into_owned();
        fs::write(&self.report, study.html(&name)?)
            .with_context(|| format!("cannot write {}", self.report.display()))?;
        out.note(format!("Wrote the report to {}.", self.report.display()));
        let tables = study
            .tables(true)
            .into_iter()
            .map(|table| format!("{}\n{}", table.title.to_uppercase(), output::table(table.rows)));
        out.result(json!(study), [study.headline()].into_iter().chain(tables).join("\n\n"))
    }
}

fn tell(done: &Done, what: &str, file: &Path, out: Output) -> anyhow::Result<()> {
    for (subject, why) in &done.refused {
        out.note(format!("{subject} cannot be enrolled, so their {what} are inconclusive: {why}"));
    }
    out.result(
        json!({ what: done.count, "not_enrolled": done.refused }),
        format!("Wrote {} {what} to {}.", done.count, file.display()),
    )
}

impl Fit {
    pub fn run(self, out: Output) -> anyhow::Result<()> {
        let bar = output::progress(None).with_message("fitting");
        let population = stridegate_lab::population::fit(&self.folders)?;
        drop(bar);
        fs::write(&self.out, population.to_bytes()?)
            .with_context(|| format!("cannot write {}", self.out.display()))?;
        let id = format!("{:08x}", population.id());
        out.result(
            json!({ "population": id }),
            format!("Wrote the population model {id} to {}.", self.out.display()),
        )
    }
}
