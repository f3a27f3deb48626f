//! What every kind of stored value has.

use serde::{Serialize, de::DeserializeOwned};

use crate::error::{Error, Result};

pub trait Stored: Sized {
    /// The version that is written.
    const VERSION: u8;

    /// Appends the value to `bytes`.
    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>>;

    /// Reads any version that was ever released.
    fn decode(version: u8, bytes: &[u8]) -> Result<Self>;
}

pub(super) fn write(frozen: &impl Serialize, bytes: Vec<u8>) -> Result<Vec<u8>> {
    postcard::to_extend(frozen, bytes).map_err(Error::internal)
}

pub(super) fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| Error::Unreadable)
}

pub(super) fn each<A, B: From<A>>(items: impl IntoIterator<Item = A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}
