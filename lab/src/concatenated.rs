//! Boosted trees in the paper's own form: one model on the features of all positions side by side.
//! It needs every sensor to be worn, so only `eval` offers it.

use stridegate_engine::{
    Position,
    matching::{
        CannotEnroll, EnrolledStrides,
        boosted::{self, Ensemble, FEWEST_OTHERS, SPAN},
    },
    signal::{Recording, Run, Take},
};

/// One window's features at each position.
type Row = Vec<Vec<f32>>;

pub(crate) struct Concatenated {
    positions: Vec<Position>,
    trees: Ensemble,
}

impl Concatenated {
    pub fn fit(
        own: &EnrolledStrides,
        others: &[&EnrolledStrides],
        mixes: bool,
    ) -> Result<Self, CannotEnroll> {
        let positions: Vec<_> = own.coverage().iter().map(|coverage| coverage.position).collect();
        let rows = |enrollment: &EnrolledStrides| -> Vec<Row> {
            enrollment.signal().takes.iter().flat_map(|take| rows(take, &positions)).collect()
        };
        let genuine = rows(own);
        let strangers: Vec<_> =
            others.iter().map(|other| rows(other)).filter(|rows| !rows.is_empty()).collect();
        if genuine.is_empty() {
            return Err(CannotEnroll::TooLittle { usable: 0.0 });
        }
        if strangers.len() < FEWEST_OTHERS {
            return Err(CannotEnroll::TooFewOthers { position: positions[0], others: strangers.len() });
        }
        let mut negatives = strangers.concat();
        if mixes && positions.len() > 1 {
            // Each own row, with one position in turn replaced by a stranger's.
            let swaps = negatives.iter().zip(genuine.iter().cycle()).zip((0..positions.len()).cycle());
            let mixed = swaps.map(|((stranger, own), swapped)| {
                let mut row = own.clone();
                row[swapped] = stranger[swapped].clone();
                row
            });
            negatives.extend(mixed.collect::<Vec<_>>());
        }
        let flat = |rows: &[Row]| rows.iter().map(|row| row.concat()).collect::<Vec<_>>();
        Ok(Self { trees: Ensemble::fit(&flat(&genuine), &flat(&negatives))?, positions })
    }

    /// The mean score of the probe's windows; none unless every position was worn.
    pub fn score(&self, probe: &Recording) -> Option<f32> {
        let rows = rows(&Take::from(probe), &self.positions);
        let total: f32 = rows.iter().map(|row| self.trees.score(&row.concat())).sum();
        (!rows.is_empty()).then(|| total / rows.len() as f32)
    }
}

/// The half-overlapping windows of `take` that all of `positions` cover.
fn rows(take: &Take, positions: &[Position]) -> Vec<Row> {
    let Some(all) = positions.iter().map(|position| take.runs(*position)).collect::<Option<Vec<_>>>() else {
        return Vec::new();
    };
    let ends = |run: &Run| (run.ticks().start + SPAN as i64..=run.ticks().end).step_by(SPAN / 2);
    let row = |end: i64| {
        let covering = |run: &&Run| run.ticks().start <= end - SPAN as i64 && end <= run.ticks().end;
        all.iter().map(|runs| Some(boosted::features(runs.iter().find(covering)?, end))).collect()
    };
    all.first().into_iter().flat_map(|runs| runs.iter().flat_map(ends)).filter_map(row).collect()
}
