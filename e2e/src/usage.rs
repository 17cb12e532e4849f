//! What a process has used, from Linux's `/proc`.

use std::fs;
use std::iter::Sum;
use std::time::Duration;

use anyhow::{Context, Result};

/// The CPU time and memory of one process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time of all its threads since it started.
    pub cpu: Duration,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let read = |name: &str| {
            let path = format!("/proc/{pid}/{name}");
            fs::read_to_string(&path).with_context(|| format!("reading {path}"))
        };
        Self::parse(&read("stat")?, &read("status")?).with_context(|| format!("process {pid} has ended"))
    }

    fn parse(stat: &str, status: &str) -> Option<Self> {
        // The command's name, in brackets, may hold spaces. utime and stime are the 12th and 13th fields after it.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?;
        let bytes = |name: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
            Some(kib.parse::<u64>().ok()? << 10)
        };
        Some(Self {
            cpu: Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()),
            resident_bytes: bytes("VmRSS:")?,
            peak_resident_bytes: bytes("VmHWM:")?,
        })
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(processes: I) -> Self {
        processes.fold(Self::default(), |all, one| Self {
            cpu: all.cpu + one.cpu,
            resident_bytes: all.resident_bytes + one.resident_bytes,
            peak_resident_bytes: all.peak_resident_bytes + one.peak_resident_bytes,
        })
    }
}
