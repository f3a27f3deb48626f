//! The values that are stored sealed, as the bytes that are sealed.
//!
//! Each kind of value has versions of its own, and each version a type here that **never changes**: its
//! bytes are its postcard encoding. To change a kind, add a type, raise its `VERSION`, and convert the
//! older ones in `decode`. The engine's types change freely.

pub mod backup;
mod basics;
mod derived;
mod device;
mod place;
mod signal;
mod sketch;
mod stored;
mod summary;

pub use derived::Derived;
pub use device::DeviceState;
pub use place::{Column, Place};
pub use stored::Stored;
