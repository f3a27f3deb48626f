//! A backup is lines of text: the first line with the schema's version, `TABLE JSON` for each row, the
//! SHA-256 of those lines, and `end`. 0.1.0 wrote no checksum, and passes over one.

use std::io::{self, BufRead, Write};

use anyhow::{Context as _, bail, ensure};
use aws_lc_rs::digest::{Context, SHA256};

const FIRST_LINE: &str = "stridegate backup ";
const CHECKSUM: &str = "sha256:";
const LAST_LINE: &str = "end";

#[derive(Clone, Copy, Debug)]
pub struct Checked {
    pub schema: i64,
    pub has_checksum: bool,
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
struct Checksum(Context);

impl<W: Write> Writer<W> {
    pub fn new(out: W, schema: i64) -> io::Result<Self> {
        let mut writer = Self { out, checksum: Checksum::new() };
        writer.line(&format!("{FIRST_LINE}{schema}"))?;
        Ok(writer)
    }

    pub fn row(&mut self, table: &str, json: &str) -> io::Result<()> {
        self.line(&format!("{table} {json}"))
    }

    pub fn finish(mut self) -> io::Result<()> {
        writeln!(self.out, "{}\n{LAST_LINE}", self.checksum.line())?;
        self.out.flush()
    }

    fn line(&mut self, line: &str) -> io::Result<()> {
        self.checksum.add(line);
        writeln!(self.out, "{line}")
    }
}

/// Reads a backup to its end, and fails unless it is as it was written.
pub fn check(backup: impl BufRead) -> anyhow::Result<Checked> {
    let mut lines = backup.lines();
    let first_line = lines.next().and_then(Result::ok).unwrap_or_default();
    let schema = first_line.strip_prefix(FIRST_LINE).and_then(|schema| schema.parse().ok());
    let schema = schema.context("this is not a Stridegate backup")?;
    let (mut checksum, mut ending) = (Checksum::new(), Vec::new());
    checksum.add(&first_line);
    for line in lines {
        let line = line.context("the backup is damaged")?;
        if ending.is_empty() && is_row(&line) {
            checksum.add(&line);
        } else if !line.is_empty() {
            ensure!(ending.len() < 2, "the backup is damaged");
            ending.push(line);
        }
    }
    ensure!(ending.pop().is_some_and(|last| last == LAST_LINE), "the backup is cut short");
    match ending.pop() {
        Some(line) if line == checksum.line() => Ok(Checked { schema, has_checksum: true }),
        None if schema == 1 => Ok(Checked { schema, has_checksum: false }),
        _ => bail!("the backup is damaged: it does not match its checksum"),
    }
}

pub fn rows(backup: impl BufRead) -> impl Iterator<Item = anyhow::Result<Row>> {
    let lines = backup.lines().skip(1).take_while(|line| line.as_ref().map_or(true, |line| is_row(line)));
    lines.map(|line| {
        let line = line?;
        let (table, json) = line.split_once(' ').context("the backup is damaged")?;
        Ok(Row { table: table.to_owned(), json: json.to_owned() })
    })
}

fn is_row(line: &str) -> bool {
    line.ends_with('}')
}

impl Checksum {
    fn new() -> Self {
        Self(Context::new(&SHA256))
    }

    fn add(&mut self, line: &str) {
        self.0.update(line.as_bytes());
        self.0.update(b"\n");
    }

    fn line(&self) -> String {
        format!("{CHECKSUM}{}", hex::encode(self.0.clone().finish()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changed_or_missing_byte_is_noticed() {
        let mut backup = Vec::new();
        let mut writer = Writer::new(&mut backup, 1).unwrap();
        writer.row("tokens", r#"{"expires_at":17}"#).unwrap();
        writer.finish().unwrap();
        assert_eq!(check(&backup[..]).unwrap().schema, 1);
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
