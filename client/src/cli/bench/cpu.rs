//! The CPU time of other processes, from Linux's `/proc`.

use std::fs;

use anyhow::ensure;

/// Linux reports CPU time in these to user space, whatever its own tick.
const TICKS_A_SECOND: f64 = 100.0;

pub(super) struct Cpu<'a> {
    processes: &'a [u32],
    at_start: u64,
}

impl<'a> Cpu<'a> {
    pub fn start(processes: &'a [u32]) -> anyhow::Result<Self> {
        Ok(Self { processes, at_start: ticks(processes)? })
    }

    /// None if no process is watched.
    pub fn seconds(&self) -> anyhow::Result<Option<f64>> {
        let spent = ticks(self.processes)?.saturating_sub(self.at_start);
        Ok((!self.processes.is_empty()).then_some(spent as f64 / TICKS_A_SECOND))
    }
}

/// User and system time of `processes` and their children, living or ended.
fn ticks(processes: &[u32]) -> anyhow::Result<u64> {
    if processes.is_empty() {
        return Ok(0);
    }
    let read = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        // After the name in brackets come the state, the parent and, from the twelfth, four times.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let family = [entry.file_name().to_str()?.parse().ok()?, fields.get(1)?.parse().ok()?];
        let times = fields.get(11..15)?.iter().filter_map(|field| field.parse::<u64>().ok());
        family.iter().any(|id| processes.contains(id)).then(|| times.sum::<u64>())
    };
    let found: Vec<_> = fs::read_dir("/proc")?.flatten().filter_map(read).collect();
    ensure!(found.len() >= processes.len(), "a process of --cpu-of is not running");
    Ok(found.iter().sum())
}
