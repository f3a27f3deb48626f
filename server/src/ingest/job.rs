//! What a worker is asked to do to a device.

use std::sync::Arc;

use stridegate_engine::device::Batch;

use crate::{
    auth::{Caller, quotas::Place},
    store::devices::DeviceAddress,
};

pub struct Job {
    pub address: DeviceAddress,
    /// None only has the device's answer looked at again.
    pub sent: Option<Sent>,
}

pub struct Sent {
    pub batch: Batch,
    pub sender: Arc<Caller>,
    pub _room: [Place; 2],
}
