//! The names, notes and numbers that callers send and are given.

use stridegate_engine::{Micros, SECOND};

use crate::error::{Error, Result};

/// In bytes.
pub const LONGEST_NAME: usize = 200;
pub const LONGEST_NOTE: usize = 500;

pub fn subject(text: &str) -> Result<&str> {
    name("subject", text, LONGEST_NAME)
}

pub fn device(text: &str) -> Result<&str> {
    if text.contains('/') {
        return Err(Error::Invalid("a device's name cannot hold a slash".into()));
    }
    name("device", text, 128)
}

/// The name of a token or a policy.
pub fn label<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-@".contains(letter);
    if !(1..=64).contains(&text.len()) || !text.chars().all(allowed) {
        return Err(Error::Invalid(format!("{field} must be 1-64 letters, digits and . _ - @")));
    }
    Ok(text)
}

pub fn name<'a>(field: &str, text: &'a str, longest: usize) -> Result<&'a str> {
    if text.is_empty() || text.trim() != text {
        return Err(Error::Invalid(format!("{field} must not be empty, nor begin or end with a space")));
    }
    note(field, text, longest)
}

/// Text that may be empty.
pub fn note<'a>(field: &str, text: &'a str, longest: usize) -> Result<&'a str> {
    if text.len() > longest || text.contains(char::is_control) {
        return Err(Error::Invalid(format!(
            "{field} must be at most {longest} bytes, without control characters"
        )));
    }
    Ok(text)
}

/// The length that was `given`, or else the `usual` one.
pub fn duration(field: &str, given: Option<Micros>, usual: Micros, longest: Micros) -> Result<Micros> {
    match given.unwrap_or(usual) {
        length if (0..=longest).contains(&length) => Ok(length),
        _ => Err(Error::Invalid(format!("{field} must be from 0 to {} s", longest / SECOND))),
    }
}

/// A confidence, to the digits that callers are given.
pub fn probability(value: f32) -> f64 {
    (f64::from(value) * 1e4).round() / 1e4
}

/// A random name that will not occur again.
pub fn unique_id() -> String {
    hex::encode(rand::random::<[u8; 8]>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bounded_trimmed_and_free_of_control_characters() {
        assert!(subject("Ünal <b>").is_ok() && subject(&"a".repeat(LONGEST_NAME)).is_ok());
        for bad in ["", " a", "a\n", "a\0b", &"a".repeat(LONGEST_NAME + 1)] {
            assert!(matches!(subject(bad), Err(Error::Invalid(_))), "{bad:?}");
        }
        assert!(device("door/phone").is_err() && label("name", "a b").is_err());
    }
}
