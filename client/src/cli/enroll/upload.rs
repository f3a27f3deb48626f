//! Cuts recordings down to what an enrollment holds.

use itertools::Itertools;
use stridegate::api;
use stridegate_engine::{
    SECOND,
    matching::{KEPT_SECONDS, MOST_SAMPLES},
    population::Population,
    seconds,
    signal::{Recording, TICK, Take},
    stride::bouts,
};

/// Samples that fit in one message.
pub const MESSAGE_SAMPLES: usize = 700_000;

/// Of a long recording, only the gait. The server thins it further, but knows all of it as a replay.
fn worth_sending(recording: Recording) -> Recording {
    if seconds(recording.end() - recording.start()) <= KEPT_SECONDS {
        return recording;
    }
    let (take, population) = (Take::from(&recording), Population::shipped());
    let bouts = take.positions().flat_map(|(position, runs)| bouts(runs, position.part(), &population));
    let spans = bouts
        .map(|bout| bout.span.start - 5 * TICK..bout.span.end + 10 * TICK)
        .sorted_by_key(|span| span.start);
    let mut gait = Recording::default();
    for span in
        spans.coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) })
    {
        gait.extend(recording.slice(recording.start() + span.start..recording.start() + span.end));
    }
    gait
}

/// The recordings as messages. What an enrollment cannot hold is left out evenly, and its share returned.
pub(super) fn messages(recordings: Vec<Recording>) -> (Vec<api::Recording>, f64) {
    let mut pieces = Vec::new();
    for recording in recordings.into_iter().map(worth_sending) {
        match recording.sample_count() {
            0 => {}
            1..=MESSAGE_SAMPLES => pieces.push(recording),
            _ => pieces.extend(recording.pieces(60 * SECOND)),
        }
    }
    let total: usize = pieces.iter().map(Recording::sample_count).sum();
    let share = (MOST_SAMPLES as f64 / total as f64).min(1.0);
    let (mut offered, mut sent, mut messages) = (0, 0, Vec::new());
    for piece in &pieces {
        offered += piece.sample_count();
        if (sent + piece.sample_count()) as f64 <= share * offered as f64 {
            sent += piece.sample_count();
            messages.push(piece.into());
        }
    }
    (messages, 1.0 - share)
}
