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
mod presence;
mod signal;
mod sketch;
mod stored;
mod summary;

pub use derived::Derived;
pub use device::DeviceState;
pub use place::{Column, Place};
pub use stored::Stored;

#[cfg(test)]
mod tests {
    use stridegate_engine::{
        device::Presence,
        signal::{Recording, Signal},
        trust::{Sketch, Summary},
    };

    use super::*;

    #[test]
    fn a_new_version_of_a_value_comes_with_a_new_schema() {
        let versions = [
            Signal::VERSION,
            Recording::VERSION,
            Sketch::VERSION,
            Summary::VERSION,
            DeviceState::VERSION,
            Presence::VERSION,
            Derived::<()>::VERSION,
        ];
        let advice = "only a migration, even an empty one, makes older servers refuse the database";
        assert_eq!((crate::store::schema::newest(), versions), (2, [2, 2, 1, 2, 2, 1, 2]), "{advice}");
    }
}
