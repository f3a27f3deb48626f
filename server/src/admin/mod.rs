//! What operators and admins see and change: subjects, their keys, policies, the audit log, and retention.

mod audit_log;
mod export;
pub mod keys;
mod overview;
mod policies;
mod retention;
mod subjects;

pub use audit_log::{AuditLog, AuditQuery};
pub use export::Exports;
pub use overview::{DeviceOverview, Overview, Overviews};
pub use policies::{Policies, PolicyChange};
pub use retention::Retention;
pub use subjects::Subjects;
