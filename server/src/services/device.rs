//! One subject's evidence on one device: opened from its row, changed in memory, and committed only
//! if nobody else has changed the row meanwhile.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use stridegate_engine::{
    Micros, Position,
    trust::{Answer, Decision, Evidence, Lockout, Policy, Reason, Sketch, Summary, Tail},
};

use super::{App, enrollment::MOST_SAMPLES, ledger::Ledger};
use crate::{
    error::{Error, Result},
    store::{
        self,
        audit::AuditRow,
        changes::ChangeRow,
        devices::{DeviceRow, Worn},
        enrollments::Part,
        subjects::SubjectRow,
    },
    vault::{Column, Key, Place},
};

/// The gateway and name of the row that inline Verify keeps its lockout and sketches in.
pub(super) const INLINE: &str = "";

/// Tries to commit a device whose row another call or server keeps changing.
pub(super) const TRIES: usize = 8;

/// Devices that one gateway may have for one subject.
const MOST_DEVICES: usize = 16;

/// A device's own sketch moves to the subject's pages in pieces of this size.
const PAGE_BYTES: usize = 2048;

pub(super) struct Device {
    pub row: DeviceRow,
    pub summary: Summary,
    pub state: State,
    pub sketch: Sketch,
    pub tails: Vec<OpenStream>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct State {
    pub evidence: Evidence,
    pub ledger: Ledger,
    pub sensors: Vec<Sensor>,
    /// The inline path's last answers, each under a digest of its key and of its recordings.
    pub answered: Vec<([u8; 32], [u8; 32], Answer)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Sensor {
    pub position: Position,
    pub rate: f32,
    pub clipped_share: f32,
    pub last_sample: Micros,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct OpenStream {
    pub id: String,
    pub heard_at: Micros,
    pub tail: Tail,
}

/// All that is written for one device, in one commit.
#[derive(Default)]
pub(super) struct Update {
    row: DeviceRow,
    pages: Vec<Vec<u8>>,
    pub parts: Vec<Part>,
    pub changes: Vec<ChangeRow>,
    pub audit: Vec<AuditRow>,
}

impl Device {
    /// The named one of `worn`'s devices, or a new one.
    pub fn find(worn: &Worn, gateway: &str, name: &str, key: &Key) -> Result<Self> {
        let mut own = worn.devices.iter().filter(|row| row.gateway == gateway);
        match own.clone().find(|row| row.name == name) {
            Some(row) => Self::open(row.clone(), key),
            None if own.nth(MOST_DEVICES - 1).is_some() => Err(Error::TooLarge(format!(
                "the gateway has {MOST_DEVICES} devices for this subject already; reuse one of their names"
            ))),
            None => {
                let (gateway, name) = (gateway.to_owned(), name.to_owned());
                Self::open(DeviceRow { subject: worn.subject.id, gateway, name, ..DeviceRow::default() }, key)
            }
        }
    }

    pub fn open(row: DeviceRow, key: &Key) -> Result<Self> {
        Ok(Self {
            summary: row.open(key, Column::Summary)?,
            state: row.open(key, Column::State)?,
            sketch: row.open(key, Column::Sketch)?,
            tails: row.open(key, Column::Tails)?,
            row,
        })
    }

    /// The sketches of the subject's other devices.
    pub fn others_sketches(&self, worn: &Worn, key: &Key) -> Result<Vec<Sketch>> {
        let others = worn
            .devices
            .iter()
            .filter(|row| (&row.gateway, &row.name) != (&self.row.gateway, &self.row.name));
        others.map(|row| row.open(key, Column::Sketch)).collect()
    }

    /// Counts `answer` toward the lockout, or clears it.
    pub fn count(&mut self, answer: Decision, now: Micros) {
        let lockout = self.row.lockout();
        let lockout =
            if answer == Decision::Accept { lockout.after_success(now) } else { lockout.after_failure(now) };
        (self.row.failures, self.row.locked_until) = (lockout.failures as i32, lockout.until);
    }

    pub fn seal(mut self, key: &Key) -> Result<Update> {
        let pages = seal_pages(&mut self.sketch, key, PAGE_BYTES)?;
        let place = |column| self.row.place(column);
        let summary =
            self.row.summary.as_ref().map(|_| key.seal(place(Column::Summary), &self.summary)).transpose()?;
        let tails =
            (!self.tails.is_empty()).then(|| key.seal(place(Column::Tails), &self.tails)).transpose()?;
        let state = Some(key.seal(place(Column::State), &self.state)?);
        let sketch = Some(key.seal(place(Column::Sketch), &self.sketch)?);
        Ok(Update {
            row: DeviceRow { summary, state, sketch, tails, ..self.row },
            pages,
            ..Update::default()
        })
    }
}

/// Takes pages off `sketch` while it has `least_bytes` or more.
pub(super) fn seal_pages(sketch: &mut Sketch, key: &Key, least_bytes: usize) -> Result<Vec<Vec<u8>>> {
    let pages = std::iter::from_fn(|| (sketch.bytes() >= least_bytes).then(|| sketch.take_page(PAGE_BYTES)));
    pages.map(|page| key.seal(Place::SketchPage, &page)).collect()
}

impl DeviceRow {
    /// `GATEWAY/DEVICE`.
    pub(super) fn full_name(&self) -> String {
        if self.is_inline() { "inline".to_owned() } else { format!("{}/{}", self.gateway, self.name) }
    }

    pub(super) fn is_inline(&self) -> bool {
        self.gateway == INLINE
    }

    pub(super) fn lockout(&self) -> Lockout {
        Lockout { failures: self.failures as u32, until: self.locked_until }
    }

    /// The device's answer, given the `summary` of its evidence.
    pub(super) fn answer(
        &self,
        subject: &SubjectRow,
        summary: &Summary,
        policy: &Policy,
        now: Micros,
    ) -> Answer {
        let answer = policy.judge(summary, now);
        if subject.suspended {
            Answer::bare(Reason::Suspended)
        } else if self.lockout().is_locked(now) {
            Answer::bare(Reason::Locked)
        } else if self.summary.is_none()
            || (self.version != subject.version && answer.decision() != Decision::Reject)
        {
            Answer::bare(Reason::NoEvidence)
        } else {
            answer
        }
    }

    /// An empty column opens as the default value.
    pub(super) fn open<T: DeserializeOwned + Default>(&self, key: &Key, column: Column) -> Result<T> {
        let sealed = match column {
            Column::Summary => &self.summary,
            Column::State => &self.state,
            Column::Sketch => &self.sketch,
            Column::Tails => &self.tails,
        };
        sealed.as_ref().map_or_else(|| Ok(T::default()), |sealed| key.open(self.place(column), sealed))
    }

    fn place(&self, column: Column) -> Place<'_> {
        Place::Device { gateway: &self.gateway, name: &self.name, column }
    }
}

impl App {
    /// Commits `updates` together. One is left out, and reported false, if its row has changed
    /// since it was read.
    pub(super) async fn commit_devices(&self, updates: &[&Update]) -> Result<Vec<bool>> {
        fn key(row: &DeviceRow) -> (i64, &str, &str) {
            (row.subject, &row.gateway, &row.name)
        }
        // One order on every server, so that two commits do not wait for each other.
        let mut rows: Vec<_> = updates.iter().map(|update| &update.row).collect();
        rows.sort_unstable_by_key(|row| key(row));
        if rows.windows(2).any(|pair| key(pair[0]) == key(pair[1])) {
            return Err(Error::internal("one device twice in a commit"));
        }

        let mut tx = self.store.begin().await?;
        let written = store::devices::write(&mut tx, &rows).await?;
        let written: std::collections::HashSet<_> =
            written.iter().map(|(id, gateway, name)| (*id, &**gateway, &**name)).collect();
        let saved = || updates.iter().filter(|update| written.contains(&key(&update.row)));

        let pages: Vec<_> =
            saved().flat_map(|u| u.pages.iter().map(|page| (u.row.subject, &page[..]))).collect();
        if !pages.is_empty() {
            store::sketches::append(&mut tx, &pages, self.clock.now()).await?;
        }
        for part in saved().flat_map(|update| &update.parts) {
            // An enrollment that has closed, or is full, takes no more.
            store::enrollments::add_part(&mut tx, part, MOST_SAMPLES).await?;
        }
        let audit: Vec<_> = saved().flat_map(|update| update.audit.iter().cloned()).collect();
        if !audit.is_empty() {
            store::audit::append(&mut tx, &audit).await?;
        }
        let changes: Vec<_> = saved().flat_map(|update| &update.changes).collect();
        if !changes.is_empty() {
            store::changes::append(&mut tx, &changes).await?;
        }
        tx.commit().await?;
        Ok(updates.iter().map(|update| written.contains(&key(&update.row))).collect())
    }
}
