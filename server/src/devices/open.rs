//! Opens a subject's devices from their rows, and seals them again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use stridegate_engine::{
    Micros,
    device::{CallDigests, Device, GatewayLockout, Lockout, SensorReport, SequenceLog, Situation, Status},
    trust::{Answer, Backlog, Evidence, PAGE_BYTES, Policy, Reason, Sketch},
};

use super::commit::Update;
use crate::{
    error::{Error, Result},
    store::{
        devices::{DeviceName, DeviceRow, StatusRow, SubjectDevices},
        sketches::NewPages,
        subjects::SubjectRow,
    },
    vault::{Column, Key, Place},
};

/// Devices that one gateway may have for one subject.
const MOST_DEVICES: usize = 16;

#[derive(Default, Serialize, Deserialize)]
struct State {
    evidence: Evidence,
    sequences: SequenceLog,
    sensors: Vec<SensorReport>,
    inline_answers: Vec<(CallDigests, Answer)>,
}

/// One subject's devices while events are applied to them. Each sees what the others have seen.
pub(super) struct OpenDevices<'a> {
    read: &'a SubjectDevices,
    key: &'a Key,
    /// As it was read, and drained to now.
    backlog: Backlog,
    devices: BTreeMap<DeviceName, OpenDevice>,
    bystanders_sketches: Vec<Sketch>,
}

pub(super) struct OpenDevice {
    pub device: Device,
    pub is_orphaned: bool,
    pub is_changed: bool,
}

/// What one device's event sees of the subject's other devices.
pub(super) struct Others<'a> {
    pub sketches: Vec<&'a Sketch>,
    pub lockout: GatewayLockout,
    /// The bytes that the device's own sketch may grow to.
    pub room: usize,
}

impl<'a> OpenDevices<'a> {
    /// `positions` is how many the subject's model has.
    pub fn new(read: &'a SubjectDevices, key: &'a Key, positions: usize, now: Micros) -> Result<Self> {
        let mut devices = BTreeMap::new();
        for (name, row) in &read.asked {
            let open = OpenDevice {
                device: open_device(row, key)?,
                is_orphaned: row.status.orphaned,
                is_changed: false,
            };
            devices.insert(name.clone(), open);
        }
        let sketches =
            read.bystanders.iter().map(|(name, row)| open_column(key, name, Column::Sketch, &row.sketch));
        let backlog =
            Backlog { pages: read.subject.backlog_pages, at: read.subject.backlog_at }.at(now, positions);
        Ok(Self { read, key, backlog, devices, bystanders_sketches: sketches.collect::<Result<_>>()? })
    }

    /// Applies `event` to the named device, which is made if it is new. It must have been asked for.
    pub fn apply<T>(
        &mut self,
        name: &DeviceName,
        event: impl FnOnce(&mut OpenDevice, &Others) -> Result<T>,
    ) -> Result<T> {
        let existing = self.devices.remove(name);
        let is_new = existing.is_none();
        if is_new && self.lockouts_of(&name.gateway).count() >= MOST_DEVICES {
            return Err(Error::TooLarge(format!(
                "the gateway has {MOST_DEVICES} devices for this subject already; reuse one of their names"
            )));
        }
        let mut open = existing.unwrap_or(OpenDevice {
            device: Device::default(),
            is_orphaned: false,
            is_changed: false,
        });
        let opened = self.devices.values().map(|other| &other.device.sketch);
        let new_pages = opened.clone().map(|sketch| sketch.bytes() / PAGE_BYTES).sum();
        let others = Others {
            sketches: opened.chain(&self.bystanders_sketches).collect(),
            lockout: self.lockouts_of(&name.gateway).collect(),
            room: self.backlog.plus(new_pages).room(),
        };
        let outcome = event(&mut open, &others);
        if open.is_changed || !is_new {
            self.devices.insert(name.clone(), open);
        }
        outcome
    }

    /// The rows and pages to write.
    pub fn seal(self) -> Result<Update> {
        let subject = self.read.subject.id;
        let (mut rows, mut pages) = (Vec::new(), Vec::new());
        let mut affects_others = false;
        for (name, mut open) in self.devices.into_iter().filter(|(_, open)| open.is_changed) {
            while open.device.sketch.bytes() >= PAGE_BYTES {
                pages.push(self.key.seal(Place::SketchPage, &open.device.sketch.take_page(PAGE_BYTES))?);
            }
            let before = self.read.asked.get(&name).map(|row| &row.status);
            affects_others |= before.is_none_or(|before| {
                before.lockout.gateway_until != open.device.status.lockout.gateway_until
            });
            rows.push(seal_device(name, before.map_or(0, |before| before.revision), open, self.key)?);
        }
        let devices =
            self.read.statuses().count() + rows.iter().filter(|row| row.status.revision == 0).count();
        Ok(Update {
            subject,
            revisions: self.read.statuses().map(|status| status.revision).sum(),
            has_several_devices: devices > 1,
            affects_others,
            rows,
            pages: NewPages { subject, backlog: self.backlog.plus(pages.len()), pages },
            parts: Vec::new(),
            changes: Vec::new(),
            audit: Vec::new(),
        })
    }

    fn lockouts_of(&self, gateway: &str) -> impl Iterator<Item = Lockout> {
        let opened = self.devices.iter().map(|(name, open)| (name, open.device.status.lockout));
        let bystanders = self.read.bystanders.iter().map(|(name, row)| (name, row.status.lockout));
        opened.chain(bystanders).filter(move |(name, _)| name.gateway == gateway).map(|(_, lockout)| lockout)
    }
}

pub(super) fn situation(
    subject: &SubjectRow,
    other_devices: GatewayLockout,
    policy: Policy,
    now: Micros,
) -> Situation {
    Situation { now, policy, model_version: subject.version, is_suspended: subject.suspended, other_devices }
}

/// The lockout of the other devices of `own`'s gateway.
pub(super) fn others_lockout<'a>(
    own: &StatusRow,
    all: impl IntoIterator<Item = &'a StatusRow>,
) -> GatewayLockout {
    let others =
        all.into_iter().filter(|other| other.name.gateway == own.name.gateway && other.name != own.name);
    others.map(|other| other.lockout).collect()
}

pub(super) fn open_status(row: &StatusRow, key: &Key) -> Result<Status> {
    let summary = row.summary.as_ref().map(|sealed| key.open(place(&row.name, Column::Summary), sealed));
    Ok(Status { summary: summary.transpose()?, model_version: row.scored_by, lockout: row.lockout })
}

pub(super) fn open_device(row: &DeviceRow, key: &Key) -> Result<Device> {
    let name = &row.status.name;
    let State { evidence, sequences, sensors, inline_answers } =
        open_column(key, name, Column::State, &row.state)?;
    Ok(Device {
        status: open_status(&row.status, key)?,
        heard_at: row.heard_at,
        evidence,
        sequences,
        streams: open_column(key, name, Column::Tails, &row.tails)?,
        sensors,
        sketch: open_column(key, name, Column::Sketch, &row.sketch)?,
        inline_answers,
        announced: Reason::named(&row.announced),
        review_at: row.review_at,
    })
}

fn seal_device(name: DeviceName, revision: i64, open: OpenDevice, key: &Key) -> Result<DeviceRow> {
    let Device {
        status,
        heard_at,
        evidence,
        sequences,
        streams,
        sensors,
        sketch,
        inline_answers,
        announced,
        review_at,
    } = open.device;
    let summary =
        status.summary.map(|summary| key.seal(place(&name, Column::Summary), &summary)).transpose()?;
    Ok(DeviceRow {
        heard_at,
        announced: announced.map_or("", Reason::name).to_owned(),
        review_at,
        state: Some(
            key.seal(place(&name, Column::State), &State { evidence, sequences, sensors, inline_answers })?,
        ),
        sketch: Some(key.seal(place(&name, Column::Sketch), &sketch)?),
        tails: (!streams.is_empty()).then(|| key.seal(place(&name, Column::Tails), &streams)).transpose()?,
        status: StatusRow {
            name,
            revision,
            scored_by: status.model_version,
            lockout: status.lockout,
            orphaned: open.is_orphaned,
            summary,
        },
    })
}

/// An empty column opens as the default value.
fn open_column<T: DeserializeOwned + Default>(
    key: &Key,
    name: &DeviceName,
    column: Column,
    sealed: &Option<Vec<u8>>,
) -> Result<T> {
    sealed.as_ref().map_or_else(|| Ok(T::default()), |sealed| key.open(place(name, column), sealed))
}

fn place(name: &DeviceName, column: Column) -> Place<'_> {
    Place::Device { gateway: &name.gateway, name: &name.device, column }
}
