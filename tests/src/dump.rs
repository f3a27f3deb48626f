//! Reads and doctors backups.

use aws_lc_rs::digest::{SHA256, digest};

/// The rows of one table.
pub fn rows(dump: &str, table: &str) -> Vec<serde_json::Value> {
    let own = dump.lines().filter_map(|line| line.strip_prefix(table)?.strip_prefix(' '));
    own.map(|row| serde_json::from_str(row).unwrap()).collect()
}

/// With the checksum that fits it, as whoever can change a backup can give it.
pub fn with_checksum(dump: &str) -> String {
    let (lines, _) = dump.rsplit_once("sha256:").unwrap();
    format!("{lines}sha256:{}\nend\n", hex::encode(digest(&SHA256, lines.as_bytes())))
}
