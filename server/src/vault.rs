//! Encrypts whatever describes a person's movement.
//!
//! The master key wraps one key for each subject, and that key seals the subject's data with
//! AES-256-GCM. A sealed value is `version ‖ nonce ‖ ciphertext ‖ tag`. The version, the subject and
//! the [`Place`] are authenticated with it, so a value that is moved elsewhere does not open.
//!
//! Nonces are random, so a key may seal 2³² values. A subject's key is replaced long before that.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

use crate::{
    error::{Error, Result},
    store::format::{Place, Stored},
};

const KEY_BYTES: usize = 32;
const HEADER: usize = 1 + NONCE_LEN;
const USUAL_SIZE: usize = 4096;

/// The version of what the master key wraps, which is raw bytes.
const WRAPPED: u8 = 1;

pub struct MasterKey(Cipher);

pub struct SubjectKey(Cipher);

struct Cipher {
    key: LessSafeKey,
    /// Zero for the master key.
    subject: i64,
}

impl MasterKey {
    /// The text of a new key file.
    pub fn generate() -> Zeroizing<String> {
        Zeroizing::new(hex::encode(random_key()))
    }

    /// None unless `text` is 64 hexadecimal digits.
    pub fn parse(text: &str) -> Option<Self> {
        Cipher::new(&Zeroizing::new(hex::decode(text.trim()).ok()?), 0).ok().map(Self)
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
        self.wrap(Place::SubjectKey { subject }, &*random_key())
    }

    pub fn subject_key(&self, subject: i64, wrapped: &[u8]) -> Result<SubjectKey> {
        Cipher::new(&self.unwrap(Place::SubjectKey { subject }, wrapped)?, subject).map(SubjectKey)
    }

    pub fn wrap(&self, place: Place, secret: &[u8]) -> Result<Vec<u8>> {
        self.0.encrypt(WRAPPED, place, [&[0; HEADER], secret].concat())
    }

    pub fn unwrap(&self, place: Place, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
        Ok(Zeroizing::new(self.0.decrypt(place, wrapped)?.1))
    }
}

impl SubjectKey {
    pub fn seal<T: Stored>(&self, place: Place, value: &T) -> Result<Vec<u8>> {
        let mut buffer = Vec::with_capacity(USUAL_SIZE);
        buffer.resize(HEADER, 0);
        self.0.encrypt(T::VERSION, place, value.encode(buffer)?)
    }

    pub fn open<T: Stored>(&self, place: Place, sealed: &[u8]) -> Result<T> {
        let (version, bytes) = self.0.decrypt(place, sealed)?;
        T::decode(version, &bytes)
    }

    pub fn opens(&self, place: Place, sealed: &[u8]) -> bool {
        self.0.decrypt(place, sealed).is_ok()
    }

    /// The same bytes, in the same version, under `new`.
    pub fn reseal(&self, place: Place, sealed: &[u8], new: &Self) -> Result<Vec<u8>> {
        let (version, bytes) = self.0.decrypt(place, sealed)?;
        new.0.encrypt(version, place, [&[0; HEADER], &bytes[..]].concat())
    }
}

impl Cipher {
    fn new(bytes: &[u8], subject: i64) -> Result<Self> {
        let key = UnboundKey::new(&AES_256_GCM, bytes).map_err(|_| Error::Unreadable)?;
        Ok(Self { key: LessSafeKey::new(key), subject })
    }

    /// `buffer` holds room for the header, and then the plain text.
    fn encrypt(&self, version: u8, place: Place, mut buffer: Vec<u8>) -> Result<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::random();
        let (header, text) = buffer.split_at_mut(HEADER);
        header[0] = version;
        header[1..].copy_from_slice(&nonce);
        let tag = self.key.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            self.binding(version, place)?,
            text,
        );
        buffer.extend(tag.map_err(Error::internal)?.as_ref());
        Ok(buffer)
    }

    /// The value's version, and its bytes.
    fn decrypt(&self, place: Place, sealed: &[u8]) -> Result<(u8, Vec<u8>)> {
        let ([version, nonce @ ..], text) = sealed.split_first_chunk::<HEADER>().ok_or(Error::Unreadable)?;
        let mut text = text.to_vec();
        let opened = self.key.open_in_place(
            Nonce::assume_unique_for_key(*nonce),
            self.binding(*version, place)?,
            &mut text,
        );
        let length = opened.map_err(|_| Error::Unreadable)?.len();
        text.truncate(length);
        Ok((*version, text))
    }

    fn binding(&self, version: u8, place: Place) -> Result<Aad<Vec<u8>>> {
        postcard::to_stdvec(&(version, self.subject, place)).map(Aad::from).map_err(Error::internal)
    }
}

fn random_key() -> Zeroizing<[u8; KEY_BYTES]> {
    Zeroizing::new(rand::random())
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    std::array::from_fn(|index| digest.as_ref()[index])
}

#[cfg(test)]
mod tests {
    use stridegate_engine::trust::Sketch;

    use super::*;

    fn key(master: &MasterKey, subject: i64) -> SubjectKey {
        master.subject_key(subject, &master.new_subject_key(subject).unwrap()).unwrap()
    }

    #[test]
    fn a_value_opens_only_unchanged_in_its_place_under_its_key() {
        let master = MasterKey::parse(&MasterKey::generate()).unwrap();
        let (old, new) = (key(&master, 1), key(&master, 1));
        let sealed = old.seal(Place::SketchPage, &Sketch::default()).unwrap();
        assert!(old.opens(Place::SketchPage, &sealed));
        assert!(!old.opens(Place::EnrolledSketch, &sealed) && !new.opens(Place::SketchPage, &sealed));
        for index in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[index] ^= 1;
            assert!(!old.opens(Place::SketchPage, &changed), "byte {index}");
        }

        let resealed = old.reseal(Place::SketchPage, &sealed, &new).unwrap();
        assert!(new.opens(Place::SketchPage, &resealed) && !old.opens(Place::SketchPage, &resealed));
        assert!(master.subject_key(2, &master.new_subject_key(1).unwrap()).is_err());
    }
}
