//! Opens a file as a bounded stream of UTF-8.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::{Problem, limits::LONGEST_LINE};

/// Bounds what a small gzip or zip can unpack to.
const MOST_TEXT: u64 = 8 << 30;

/// The start of a file from which its layout is worked out.
const HEAD: u64 = 1 << 17;

pub(crate) enum Source {
    Text(Box<dyn Read>),
    Zip(BufReader<File>),
}

pub(crate) fn open(path: &Path) -> io::Result<Source> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    Ok(match file.fill_buf()? {
        [0x1f, 0x8b, ..] => Source::Text(Box::new(MultiGzDecoder::new(file))),
        [b'P', b'K', 3, 4, ..] => Source::Zip(file),
        _ => Source::Text(Box::new(file)),
    })
}

/// The start of `text`, and the rest.
pub(crate) fn head(text: impl Read) -> Result<(Vec<u8>, impl Read), Problem> {
    let mut decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(text);
    let mut head = Vec::new();
    decoded.by_ref().take(HEAD).read_to_end(&mut head)?;
    // Some banners are padded with NULs, so those alone do not make a file binary.
    let control = head.iter().filter(|byte| matches!(byte, 1..=8 | 14..=31)).count();
    if control > head.len() / 50 {
        return Err(Problem::Binary);
    }
    Ok((head, Bounded { text: decoded, total: 0, line: 0 }))
}

struct Bounded<R> {
    text: R,
    total: u64,
    /// Bytes since the last line ended.
    line: usize,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        let last_break = buffer[..count].iter().rev().position(|byte| matches!(byte, b'\n' | b'\r'));
        self.line = last_break.unwrap_or(self.line + count);
        self.total += count as u64;
        match (self.line > LONGEST_LINE, self.total > MOST_TEXT) {
            (true, _) => Err(io::Error::other(Problem::LongLine)),
            (_, true) => Err(io::Error::other(Problem::TooLarge)),
            _ => Ok(count),
        }
    }
}
