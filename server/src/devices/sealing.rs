//! Turns rows into the engine's devices, and back.

use stridegate_engine::{
    Micros,
    device::{Device, GatewayLockout, SequenceLog, Situation, Status, TODAY_LASTS},
    trust::{Policy, Reason},
};

use crate::{
    error::Result,
    store::{
        devices::{DeviceName, DeviceRow, StatusRow},
        format::{Column, Derived, DeviceState, Place, Stored},
        subjects::SubjectRow,
    },
    vault::SubjectKey,
};

pub fn situation(
    subject: &SubjectRow,
    other_devices: GatewayLockout,
    policy: Policy,
    now: Micros,
) -> Situation {
    Situation { now, policy, model_version: subject.version, is_suspended: subject.suspended, other_devices }
}

/// The lockout of the other devices of `own`'s gateway.
pub fn others_lockout<'a>(own: &StatusRow, all: impl IntoIterator<Item = &'a StatusRow>) -> GatewayLockout {
    let others =
        all.into_iter().filter(|other| other.name.gateway == own.name.gateway && other.name != own.name);
    others.map(|other| other.lockout).collect()
}

pub fn open_status(row: &StatusRow, key: &SubjectKey) -> Result<Status> {
    let summary = row.summary.as_ref().map(|sealed| key.open(place(&row.name, Column::Summary), sealed));
    Ok(Status {
        summary: summary.transpose()?,
        model_version: row.scored_by,
        lockout: row.lockout,
        presence: open_column(key, &row.name, Column::Presence, &row.presence)?,
        confirmed_at: row.confirmed_at,
        rejected_at: row.rejected_at,
    })
}

pub fn open_device(row: &DeviceRow, key: &SubjectKey) -> Result<Device> {
    let name = &row.status.name;
    let state: DeviceState = open_column(key, name, Column::State, &row.state)?;
    let Derived(streams) = open_column(key, name, Column::Streams, &row.streams)?;
    let Derived(last_walk) = open_column(key, name, Column::LastWalk, &row.last_walk)?;
    let Derived(today) = open_column(key, name, Column::Today, &row.today)?;
    Ok(Device {
        status: open_status(&row.status, key)?,
        heard_at: row.heard_at,
        evidence: state.evidence,
        sequences: SequenceLog(state.sequences),
        streams: streams.unwrap_or_default(),
        sensors: state.sensors,
        sketch: open_column(key, name, Column::Sketch, &row.sketch)?,
        inline_calls: state.inline_calls,
        last_walk: last_walk.unwrap_or_default(),
        today,
        vouched_by: row.vouched_by.clone(),
        announced: Reason::named(&row.announced),
        review_at: row.review_at,
    })
}

pub(super) fn seal_device(
    device: Device,
    name: DeviceName,
    revision: i64,
    orphaned: bool,
    key: &SubjectKey,
) -> Result<DeviceRow> {
    let last_walk_until = device.walk_kept_until();
    let Device {
        status,
        heard_at,
        evidence,
        sequences,
        streams,
        sensors,
        sketch,
        inline_calls,
        last_walk,
        today,
        vouched_by,
        announced,
        review_at,
    } = device;
    let state = DeviceState { evidence, sequences: sequences.0, sensors, inline_calls };
    let streams = (!streams.is_empty()).then_some(Derived(Some(streams)));
    let summary = seal_column(key, &name, Column::Summary, status.summary)?;
    let signed_in_at = status.presence.today.as_ref().map(|today| today.signed_in_at);
    let presence = seal_column(key, &name, Column::Presence, Some(status.presence))?;
    Ok(DeviceRow {
        vouched_by,
        last_walk: seal_column(
            key,
            &name,
            Column::LastWalk,
            last_walk_until.map(|_| Derived(Some(last_walk))),
        )?,
        last_walk_until,
        today: seal_column(key, &name, Column::Today, today.map(|today| Derived(Some(today))))?,
        today_until: signed_in_at.map(|at| at + TODAY_LASTS),
        heard_at,
        announced: announced.map_or("", Reason::name).to_owned(),
        review_at,
        state: seal_column(key, &name, Column::State, Some(state))?,
        sketch: seal_column(key, &name, Column::Sketch, Some(sketch))?,
        streams: seal_column(key, &name, Column::Streams, streams)?,
        status: StatusRow {
            name,
            revision,
            scored_by: status.model_version,
            lockout: status.lockout,
            orphaned,
            summary,
            presence,
            confirmed_at: status.confirmed_at,
            rejected_at: status.rejected_at,
        },
    })
}

fn seal_column(
    key: &SubjectKey,
    name: &DeviceName,
    column: Column,
    value: Option<impl Stored>,
) -> Result<Option<Vec<u8>>> {
    value.map(|value| key.seal(place(name, column), &value)).transpose()
}

/// An empty column opens as the default value.
pub(super) fn open_column<T: Stored + Default>(
    key: &SubjectKey,
    name: &DeviceName,
    column: Column,
    sealed: &Option<Vec<u8>>,
) -> Result<T> {
    sealed.as_ref().map_or_else(|| Ok(T::default()), |sealed| key.open(place(name, column), sealed))
}

fn place(name: &DeviceName, column: Column) -> Place<'_> {
    Place::Device { gateway: &name.gateway, name: &name.device, column }
}
