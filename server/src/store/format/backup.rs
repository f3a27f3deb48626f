//! A backup is lines of text: `stridegate backup SCHEMA`, then `TABLE JSON` for each row, and last `end`.
//! From schema 2 on, the last line also has the SHA-256 of the lines before it.

use std::io::{self, BufRead, Write};

use anyhow::{Context as _, bail, ensure};
use aws_lc_rs::digest::{Context, SHA256};

const FIRST_LINE: &str = "stridegate backup ";
const LAST_LINE: &str = "end";

#[derive(Clone, Copy, Debug)]
pub struct Header {
    pub schema: i64,
}

pub struct Row {
    pub table: String,
    pub json: String,
}

pub struct Writer<W> {
    out: W,
    checksum: Checksum,
}

/// Of lines without their ends, so that a transfer that changes those does no harm.
struct Checksum {
    header: Header,
    digest: Context,
}

impl Header {
    pub fn has_checksum(self) -> bool {
        self.schema > 1
    }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, header: Header) -> io::Result<Self> {
        let mut writer = Self { out, checksum: Checksum::new(header) };
        writer.line(&format!("{FIRST_LINE}{}", header.schema))?;
        Ok(writer)
    }

    pub fn row(&mut self, table: &str, json: &str) -> io::Result<()> {
        self.line(&format!("{table} {json}"))
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "{}", self.checksum.last_line())?;
        self.out.flush()
    }

    fn line(&mut self, line: &str) -> io::Result<()> {
        self.checksum.add(line);
        writeln!(self.out, "{line}")
    }
}

/// Reads a backup to its end, and fails unless it is as it was written.
pub fn check(backup: impl BufRead) -> anyhow::Result<Header> {
    let mut lines = backup.lines();
    let first_line = lines.next().and_then(Result::ok).unwrap_or_default();
    let schema = first_line.strip_prefix(FIRST_LINE).and_then(|schema| schema.parse().ok());
    let header = Header { schema: schema.context("this is not a Stridegate backup")? };
    let mut checksum = Checksum::new(header);
    checksum.add(&first_line);
    while let Some(line) = lines.next() {
        let line = line.context("the backup is damaged")?;
        if is_last(&line) {
            ensure!(line == checksum.last_line(), "the backup is damaged: it does not have its checksum");
            ensure!(
                lines.all(|line| line.is_ok_and(|line| line.is_empty())),
                "the backup has more after its end"
            );
            return Ok(header);
        }
        checksum.add(&line);
    }
    bail!("the backup is cut short")
}

pub fn rows(backup: impl BufRead) -> impl Iterator<Item = anyhow::Result<Row>> {
    let lines = backup.lines().skip(1).take_while(|line| !line.as_ref().is_ok_and(|line| is_last(line)));
    lines.map(|line| {
        let line = line?;
        let (table, json) = line.split_once(' ').context("the backup is damaged")?;
        Ok(Row { table: table.to_owned(), json: json.to_owned() })
    })
}

fn is_last(line: &str) -> bool {
    line.split(' ').next() == Some(LAST_LINE)
}

impl Checksum {
    fn new(header: Header) -> Self {
        Self { header, digest: Context::new(&SHA256) }
    }

    fn add(&mut self, line: &str) {
        self.digest.update(line.as_bytes());
        self.digest.update(b"\n");
    }

    fn last_line(self) -> String {
        if self.header.has_checksum() {
            format!("{LAST_LINE} {}", hex::encode(self.digest.finish()))
        } else {
            LAST_LINE.to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        let mut backup = Vec::new();
        let mut writer = Writer::new(&mut backup, Header { schema: 3 }).unwrap();
        writer.row("tokens", r#"{"expires_at":17}"#).unwrap();
        writer.finish().unwrap();
        assert_eq!(check(&backup[..]).unwrap().schema, 3);
        assert!(check(String::from_utf8_lossy(&backup).replace('\n', "\r\n").as_bytes()).is_ok());

        for index in 0..backup.len() - 1 {
            assert!(check(&backup[..index]).is_err(), "cut at {index}");
            for bit in 0..8 {
                let mut changed = backup.clone();
                changed[index] ^= 1 << bit;
                assert!(check(&changed[..]).is_err(), "bit {bit} of byte {index}");
            }
        }
    }
}
