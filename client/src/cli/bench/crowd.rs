//! The simulated subjects.

use stridegate::Client;
use stridegate_engine::simulate::Walker;

/// One run's subjects, and its connections.
pub(super) struct Crowd {
    pub(super) prefix: String,
    pub(super) walkers: Vec<Walker>,
    pub(super) clients: Vec<Client>,
}

impl Crowd {
    pub fn name(&self, index: usize) -> String {
        format!("{}-{index}", self.prefix)
    }

    pub fn client(&self, index: usize) -> &Client {
        &self.clients[index % self.clients.len()]
    }
}
