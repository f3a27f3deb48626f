//! The samples that an open enrollment gathers. A piece is an upload or a batch, and a take is the
//! pieces of one upload or one device, joined.

use stridegate_engine::{Micros, SECOND, device::Batch, matching::MOST_SAMPLES, signal::Recording};

use crate::{
    error::{Error, Result},
    store::{
        self, Db,
        enrollments::{EnrollmentRow, NewPiece},
        format::Place,
    },
    text::unique_id,
    vault::{MasterKey, SubjectKey},
};

/// A live enrollment takes samples from up to this long before it opened, as `stream` dates a file
/// back. A gateway's older backlog may be another wearer's.
const BACKLOG: Micros = 120 * SECOND;

/// Tiny batches count as this many samples, which bounds the number of pieces too.
const SMALLEST_PIECE: usize = 100;

pub struct Takes {
    pub all: Vec<Recording>,
    /// After a vouch: the batches that left their device accepted.
    pub accepted: Vec<Recording>,
}

/// Recordings, each with the upload or the device that it came from.
#[derive(Default)]
struct Joined(Vec<(String, Recording)>);

pub(super) fn of_upload(open: &EnrollmentRow, recording: &Recording, key: &SubjectKey) -> Result<NewPiece> {
    seal(open, unique_id(), recording, key)
}

/// What enters the enrollment of a batch that its gateway sent for `device`.
pub fn of_batch(
    open: &EnrollmentRow,
    device: &str,
    batch: &Batch,
    key: &SubjectKey,
) -> Result<Option<NewPiece>> {
    let span = open.closes_at.map_or(open.opened_at - BACKLOG..Micros::MAX, |end| open.opened_at..end);
    let samples = batch.samples.slice(span);
    if samples.tracks().is_empty() || open.device.as_ref().is_some_and(|vouched| vouched != device) {
        return Ok(None);
    }
    seal(open, format!("{device}/{}", batch.stream), &samples, key).map(Some)
}

pub async fn takes(db: &mut Db, master: &MasterKey, open: &EnrollmentRow) -> Result<Takes> {
    let (mut all, mut accepted) = (Joined::default(), Joined::default());
    for row in store::enrollments::pieces(db, open).await? {
        let piece: Recording =
            row.recording.open(master, Place::EnrollmentPiece { enrollment: &open.id, take: &row.take })?;
        // A device's positions were worn together, even if each had a stream of its own.
        let source = row.take.split('/').next().unwrap_or_default();
        if row.accepted && open.device.is_some() {
            accepted.add(source, piece.clone());
        }
        all.add(source, piece);
    }
    Ok(Takes { all: all.recordings(), accepted: accepted.recordings() })
}

pub fn full() -> Error {
    Error::TooLarge(format!("the enrollment is full, at {MOST_SAMPLES} samples; finish it with what it has"))
}

fn seal(open: &EnrollmentRow, take: String, recording: &Recording, key: &SubjectKey) -> Result<NewPiece> {
    Ok(NewPiece {
        subject: open.subject,
        enrollment: open.id.clone(),
        samples: recording.sample_count().max(SMALLEST_PIECE) as i64,
        recording: key.seal(Place::EnrollmentPiece { enrollment: &open.id, take: &take }, recording)?,
        take,
        accepted: false,
    })
}

impl Joined {
    fn add(&mut self, source: &str, piece: Recording) {
        match self.0.iter().rposition(|(other, so_far)| other == source && so_far.is_continued_by(&piece)) {
            Some(index) => self.0[index].1.extend(piece),
            // A resent upload, or one file given twice.
            None if self.0.iter().any(|(_, so_far)| *so_far == piece) => {}
            None => self.0.push((source.to_owned(), piece)),
        }
    }

    fn recordings(self) -> Vec<Recording> {
        self.0.into_iter().map(|(_, recording)| recording).collect()
    }
}

#[cfg(test)]
mod tests {
    use stridegate_engine::{BodyPart, simulate::Walker};

    use super::*;

    #[test]
    fn a_devices_batches_are_one_take_and_a_file_counts_once() {
        let walk = |seconds| Walker::new(1, [BodyPart::Pocket]).walk(seconds);
        let mut joined = Joined::default();
        for (source, seconds) in
            [("phone", 0.0..2.0), ("file", 9.0..12.0), ("phone", 2.0..4.0), ("again", 9.0..12.0)]
        {
            joined.add(source, walk(seconds));
        }
        assert_eq!(joined.recordings(), [walk(0.0..4.0), walk(9.0..12.0)]);
    }
}
