//! The gRPC API of Stridegate, generated from `stridegate/v1/*.proto`, which are its reference.

mod codec;
#[cfg(feature = "engine")]
mod samples;

tonic::include_proto!("stridegate.v1");

pub use codec::decode_bounded;
pub use prost_types::Timestamp;
#[cfg(feature = "engine")]
pub use samples::InvalidSamples;

/// The API's `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest message that carries samples, in bytes.
pub const LARGEST_MESSAGE: usize = 16 << 20;

/// A time given in microseconds since 1970.
pub fn timestamp(micros: i64) -> Timestamp {
    Timestamp { seconds: micros.div_euclid(1_000_000), nanos: micros.rem_euclid(1_000_000) as i32 * 1000 }
}

/// Microseconds since 1970.
pub fn micros(time: Timestamp) -> i64 {
    time.seconds.saturating_mul(1_000_000).saturating_add(i64::from(time.nanos / 1000))
}

macro_rules! short_names {
    ($($type:ident $prefix:literal),*) => {$(
        impl $type {
            /// The value in lower case and without its prefix, as JSON and people write it.
            pub fn name(self) -> String {
                self.as_str_name()[$prefix.len()..].to_ascii_lowercase()
            }

            /// The reverse of [`Self::name`].
            pub fn named(name: &str) -> Option<Self> {
                Self::from_str_name(&format!("{}{}", $prefix, name.to_ascii_uppercase()))
            }
        }
    )*};
}
short_names!(Decision "DECISION_", Reason "REASON_", Role "ROLE_", Grade "GRADE_");
