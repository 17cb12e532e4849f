//! What a process has used, from Linux's `/proc`.

use std::fs;
use std::iter::Sum;
use std::time::Duration;

use anyhow::{Context, Result};

/// Where user and system time lie in `stat`, counted from the field after the command's name.
const OWN_TIMES: usize = 11;
const CHILDRENS_TIMES: usize = 13;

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

    /// Of the processes that this one has started and waited for.
    pub fn cpu_of_ended_children() -> Result<Duration> {
        cpu_in(&fs::read_to_string("/proc/self/stat")?, CHILDRENS_TIMES).context("/proc/self/stat has no times")
    }

    fn parse(stat: &str, status: &str) -> Option<Self> {
        let bytes = |name: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
            Some(kib.parse::<u64>().ok()? << 10)
        };
        Some(Self {
            cpu: cpu_in(stat, OWN_TIMES)?,
            resident_bytes: bytes("VmRSS:")?,
            peak_resident_bytes: bytes("VmHWM:")?,
        })
    }
}

fn cpu_in(stat: &str, first_field: usize) -> Option<Duration> {
    // The command's name, in brackets, may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(first_field).take(2);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(Duration::from_micros(ticks * 1_000_000 / rustix::param::clock_ticks_per_second()))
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
