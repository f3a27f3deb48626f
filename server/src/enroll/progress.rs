//! Tells a person who is enrolling what to do next.

use stridegate_engine::{
    Micros, SECOND,
    matching::{Coverage, EnrolledStrides, Gait, Grade},
    population::Population,
    signal::{Recording, Signal},
};

use crate::store::enrollments::EnrollmentRow;

/// A position that has sent nothing for this long, while others have, is silent.
const SILENT: Micros = 5 * SECOND;

pub struct Progress {
    pub enrollment: EnrollmentRow,
    /// With advice for each.
    pub positions: Vec<(Coverage, String)>,
}

impl Progress {
    pub(super) fn new(
        enrollment: EnrollmentRow,
        takes: &[Recording],
        population: &Population,
        now: Micros,
    ) -> Self {
        let advise = |coverage: Coverage| {
            let tracks = takes
                .iter()
                .flat_map(Recording::tracks)
                .filter(|track| track.position() == coverage.position);
            let heard = tracks.map(|track| track.end()).max().unwrap_or(0);
            let is_silent =
                !enrollment.gateway.is_empty() && enrollment.held_because.is_empty() && now - heard > SILENT;
            let advice = advice(&coverage, enrollment.dropped > 0, is_silent);
            (coverage, advice)
        };
        let positions = EnrolledStrides::new(&Signal::from_iter(takes), population)
            .coverage()
            .into_iter()
            .map(advise)
            .collect();
        Self { enrollment, positions }
    }
}

fn advice(coverage: &Coverage, is_full: bool, is_silent: bool) -> String {
    let next_pace = coverage.missing_paces().into_iter().find(|pace| *pace != Gait::Usual);
    if is_full {
        "the enrollment is full; finish it".to_owned()
    } else if is_silent {
        format!("{} is silent", coverage.position.to_string().replace('_', " "))
    } else if coverage.usable_seconds == 0.0 {
        "start walking".to_owned()
    } else if coverage.grade() == Grade::Poor {
        "keep walking".to_owned()
    } else {
        match next_pace {
            Some(Gait::Slow) => "now walk slowly, as when strolling".to_owned(),
            Some(_) => "now walk briskly, as when late".to_owned(),
            None => "done".to_owned(),
        }
    }
}
