//! Checks the names, notes and numbers that callers send.

use std::time::Duration;

use stridegate_engine::Micros;

use crate::error::{Error, Result};

pub fn subject(text: &str) -> Result<&str> {
    name("subject", text, 200)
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

pub fn duration(
    field: &str,
    given: Option<prost_types::Duration>,
    usual: Micros,
    longest: Micros,
) -> Result<Micros> {
    let Some(given) = given else { return Ok(usual) };
    let micros = Duration::try_from(given).ok().and_then(|given| Micros::try_from(given.as_micros()).ok());
    let limit =
        || Error::Invalid(format!("{field} must be from 0 to {} s", longest / stridegate_engine::SECOND));
    micros.filter(|micros| *micros <= longest).ok_or_else(limit)
}

/// One page of a list.
pub struct Page(i64);

impl Page {
    pub fn of(size: u32) -> Self {
        Self(if size == 0 { 100 } else { size.min(1000).into() })
    }

    /// Rows to fetch: one more than the page, to learn whether another follows.
    pub fn fetch(&self) -> i64 {
        self.0 + 1
    }

    /// Cuts `rows` to the page, and returns the next page's token.
    pub fn close<T>(&self, rows: &mut Vec<T>, token: impl Fn(&T) -> String) -> String {
        let more = rows.len() as i64 > self.0;
        rows.truncate(self.0 as usize);
        rows.last().filter(|_| more).map(token).unwrap_or_default()
    }
}
