//! The Stridegate server: `api` (protobuf and HTTP) → components → `store` (all SQL).
//! docs/architecture.md has the map.

mod admin;
mod api;
mod audit;
mod auth;
mod clock;
mod components;
mod database;
pub mod demo;
mod devices;
mod enroll;
mod error;
mod files;
mod guests;
mod housekeeping;
mod ingest;
mod listener;
mod metrics;
mod models;
pub mod offline;
mod paging;
mod queue;
mod role;
mod scope;
mod server;
pub mod settings;
mod store;
mod text;
mod vault;
mod verify;
mod workers;

pub use clock::Clock;
pub use server::Server;
