//! Models and enrollments in words.

use stridegate::api;
use stridegate_engine::matching::ENOUGH_SECONDS;

use crate::{
    json,
    output::{self, Output},
};

/// What a model covers and asks for.
pub fn describe_model(model: &api::Model) -> String {
    let table = output::listing(
        ["position", "usable", "gyroscope", "covered", "missing paces"],
        &model.positions,
        |coverage| {
            [
                coverage.position.clone(),
                format!("{:.0} s", coverage.usable_seconds),
                if coverage.has_gyro {
                    "yes"
                } else if coverage.gyro_fault.is_empty() {
                    "no"
                } else {
                    "faulty"
                }
                .to_owned(),
                coverage.covered.join(", "),
                coverage.missing_paces.join(", "),
            ]
        },
    );
    let mut text = format!("{table}\nMust wear: {}.", model.must_wear);
    text += &format!("\nGrade: {}.", model.grade().name());
    if !model.lacks.is_empty() {
        text += &format!(" To make it good, enroll these with --add: {}.", model.lacks.join(", "));
    }
    for fault in gyro_faults(model) {
        text += &format!("\n{fault}");
    }
    if !model.unpaired.is_empty() {
        text += &format!(
            "\nNot counted until recorded together with another position, as one sensor is not enough: {}.",
            model.unpaired.join(", ")
        );
    }
    text
}

pub(super) fn show_finished(
    subject: &str,
    finished: &api::FinishEnrollmentResponse,
    out: Output,
) -> anyhow::Result<()> {
    let model = finished.model.clone().unwrap_or_default();
    let mut text = format!(
        "Enrolled {subject}: model version {}, method {}.\n{}",
        model.version,
        model.method,
        describe_model(&model)
    );
    if !finished.left_out.is_empty() {
        text += &format!(
            "\nLeft out, with under {ENOUGH_SECONDS} s of usable movement: {}.",
            finished.left_out.join(", ")
        );
    }
    text.extend(lookalike(finished).map(|warning| format!("\n{warning}")));
    let mut value = json::of(finished);
    value["subject"] = subject.into();
    out.result(value, text)
}

pub fn describe_held(why: &str) -> String {
    format!(
        "A vouch is held: {why}.\nEnd it with `stridegate enrollment abandon SUBJECT`, or `finish SUBJECT --override REASON`."
    )
}

/// What an operator must not miss among many enrollments.
pub(super) fn warnings(finished: &api::FinishEnrollmentResponse) -> Vec<String> {
    finished.model.iter().flat_map(gyro_faults).chain(lookalike(finished)).collect()
}

fn gyro_faults(model: &api::Model) -> impl Iterator<Item = String> {
    let faulty = model.positions.iter().filter(|coverage| !coverage.gyro_fault.is_empty());
    faulty.map(|coverage| {
        let partly = if coverage.has_gyro { "partly " } else { "" };
        format!("The gyroscope at {} is {partly}left out: {}.", coverage.position, coverage.gyro_fault)
    })
}

fn lookalike(finished: &api::FinishEnrollmentResponse) -> Option<String> {
    (!finished.lookalike.is_empty()).then(|| {
        format!("They move much like {:?}. Check that these are two people; if so, a further position helps to tell them apart.", finished.lookalike)
    })
}
