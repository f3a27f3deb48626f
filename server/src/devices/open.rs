//! One subject's devices while events are applied to them.

use std::collections::BTreeMap;

use stridegate_engine::{
    Micros,
    device::{Device, GatewayLockout, Lockout},
    trust::{Backlog, PAGE_BYTES, Sketch},
};

use super::{
    commit::Update,
    sealing::{open_column, open_device, seal_device},
};
use crate::{
    error::{Error, Result},
    store::{
        devices::{DeviceName, SubjectDevices},
        format::{Column, Place},
        sketches::NewPages,
    },
    vault::SubjectKey,
};

/// Devices that one gateway may have for one subject.
const MOST_DEVICES: usize = 16;

/// Each sees what the others have seen.
pub struct OpenDevices<'a> {
    read: &'a SubjectDevices,
    key: &'a SubjectKey,
    /// As it was read, and drained to now.
    backlog: Backlog,
    devices: BTreeMap<DeviceName, OpenDevice>,
    bystanders_sketches: Vec<Sketch>,
}

pub struct OpenDevice {
    pub device: Device,
    pub is_orphaned: bool,
    pub is_changed: bool,
}

/// What one device's event sees of the subject's other devices.
pub struct Others<'a> {
    pub sketches: Vec<&'a Sketch>,
    pub lockout: GatewayLockout,
    /// The bytes that the device's own sketch may grow to.
    pub room: usize,
}

impl<'a> OpenDevices<'a> {
    /// `positions` is how many the subject's model has.
    pub fn new(read: &'a SubjectDevices, key: &'a SubjectKey, positions: usize, now: Micros) -> Result<Self> {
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
            let revision = before.map_or(0, |before| before.revision);
            rows.push(seal_device(open.device, name, revision, open.is_orphaned, self.key)?);
        }
        let devices =
            self.read.statuses().count() + rows.iter().filter(|row| row.status.revision == 0).count();
        Ok(Update {
            subject,
            wrapped_key: self.read.subject.wrapped_key.clone(),
            revisions: self.read.statuses().map(|status| status.revision).sum(),
            has_several_devices: devices > 1,
            affects_others,
            rows,
            pages: NewPages { subject, backlog: self.backlog.plus(pages.len()), pages },
            pieces: Vec::new(),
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
