//! Encrypts whatever describes a person's movement.
//!
//! The master key wraps one key for each subject, and that key seals the subject's data with
//! AES-256-GCM. A sealed value is `format ‖ nonce ‖ ciphertext ‖ tag`. The format, the subject and
//! the [`Place`] are authenticated with it, so a value that is moved elsewhere does not open.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use rand::RngExt;
use serde::{Serialize, de::DeserializeOwned};
use stridegate_engine::signal::{Signal, Take};
use zeroize::Zeroizing;

use crate::{
    error::{Error, Result},
    store::subjects::SubjectRow,
};

const USUAL_SIZE: usize = 4096;
const KEY_BYTES: usize = 32;
const HEADER: usize = 1 + NONCE_LEN;

/// Where a sealed value belongs. The order of these is part of the stored format.
#[derive(Clone, Copy, Serialize)]
pub enum Place<'a> {
    KeyCheck,
    SubjectKey { subject: i64 },
    SigningKey { id: &'a str },
    Signal { version: i32 },
    Model { version: i32 },
    EnrollmentPart { enrollment: &'a str, take: &'a str },
    SketchPage,
    Device { gateway: &'a str, name: &'a str, column: Column },
    EnrolledSketch,
}

impl Place<'_> {
    /// The version in which its values are written.
    fn format(self) -> u8 {
        if matches!(self, Self::Signal { .. }) { 2 } else { 1 }
    }
}

#[derive(Clone, Copy, Serialize)]
pub enum Column {
    Summary,
    State,
    Sketch,
    Tails,
}

pub struct MasterKey(Key);

pub struct Key {
    cipher: LessSafeKey,
    /// Zero for the master key.
    subject: i64,
}

impl MasterKey {
    /// The text of a new key file.
    pub fn generate() -> Zeroizing<String> {
        Zeroizing::new(hex::encode(Zeroizing::new(rand::rng().random::<[u8; KEY_BYTES]>())))
    }

    /// None unless `text` is 64 hexadecimal digits.
    pub fn parse(text: &str) -> Option<Self> {
        Key::new(&Zeroizing::new(hex::decode(text.trim()).ok()?), 0).ok().map(Self)
    }

    /// A value by which [`Self::check`] knows this key again.
    pub fn new_check(&self) -> Result<Vec<u8>> {
        self.wrap(Place::KeyCheck, &[])
    }

    pub fn check(&self, sealed: &[u8]) -> Result<()> {
        self.unwrap(Place::KeyCheck, sealed).map(drop)
    }

    /// A new key for `subject`, wrapped.
    pub fn new_subject_key(&self, subject: i64) -> Result<Vec<u8>> {
        self.wrap(Place::SubjectKey { subject }, &*Zeroizing::new(rand::rng().random::<[u8; KEY_BYTES]>()))
    }

    pub fn key_of(&self, subject: &SubjectRow) -> Result<Key> {
        Key::new(&self.unwrap(Place::SubjectKey { subject: subject.id }, &subject.wrapped_key)?, subject.id)
    }

    pub fn wrap(&self, place: Place, secret: &[u8]) -> Result<Vec<u8>> {
        self.0.encrypt(place, [&[0; HEADER], secret].concat())
    }

    pub fn unwrap(&self, place: Place, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        self.0.decrypt(place, wrapped).map(Zeroizing::new)
    }
}

impl Key {
    pub fn seal(&self, place: Place, value: &impl Serialize) -> Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(USUAL_SIZE);
        buffer.resize(HEADER, 0);
        self.encrypt(place, postcard::to_extend(value, buffer).map_err(Error::internal)?)
    }

    pub fn open<T: DeserializeOwned>(&self, place: Place, sealed: &[u8]) -> Result<T> {
        postcard::from_bytes(&self.decrypt(place, sealed)?).map_err(|_| Error::Unreadable)
    }

    pub fn open_signal(&self, version: i32, sealed: &[u8]) -> Result<Signal> {
        let place = Place::Signal { version };
        if sealed.first() != Some(&1) {
            return self.open(place, sealed);
        }
        let takes: Vec<_> = self.open(place, sealed)?;
        Ok(Signal {
            takes: takes.into_iter().map(|positions| Take { positions, ..Take::default() }).collect(),
        })
    }

    fn new(bytes: &[u8], subject: i64) -> Result<Self> {
        let key = UnboundKey::new(&AES_256_GCM, bytes).map_err(|_| Error::Unreadable)?;
        Ok(Self { cipher: LessSafeKey::new(key), subject })
    }

    /// `buffer` holds room for the header, and then the plain text.
    fn encrypt(&self, place: Place, mut buffer: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::rng().random();
        let (header, text) = buffer.split_at_mut(HEADER);
        header[0] = place.format();
        header[1..].copy_from_slice(&nonce);
        let tag = self.cipher.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            self.binding(place.format(), place)?,
            text,
        );
        buffer.extend(tag.map_err(Error::internal)?.as_ref());
        Ok(buffer)
    }

    fn decrypt(&self, place: Place, sealed: &[u8]) -> Result<Vec<u8>> {
        let Some(([format, nonce @ ..], text)) = sealed.split_first_chunk::<HEADER>() else {
            return Err(Error::Unreadable);
        };
        let mut text = text.to_vec();
        let opened = self.cipher.open_in_place(
            Nonce::assume_unique_for_key(*nonce),
            self.binding(*format, place)?,
            &mut text,
        );
        let length = opened.map_err(|_| Error::Unreadable)?.len();
        text.truncate(length);
        Ok(text)
    }

    fn binding(&self, format: u8, place: Place) -> Result<Aad<Vec<u8>>> {
        postcard::to_stdvec(&(format, self.subject, place)).map(Aad::from).map_err(Error::internal)
    }
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    std::array::from_fn(|index| digest.as_ref()[index])
}

/// A random name that will not occur again.
pub fn unique_id() -> String {
    hex::encode(rand::rng().random::<[u8; 8]>())
}
