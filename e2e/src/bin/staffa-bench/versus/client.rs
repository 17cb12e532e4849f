//! Runs programs on a system's Java client, and notes what the servers have used whenever one reports its progress.

use std::io::{self, BufRead, BufReader, Lines, PipeReader};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use staffa_e2e::{Process, Usage, repository, run_within};
use tempfile::TempDir;
use tokio::task::block_in_place;
use tokio::time::Instant;

use super::system::{Running, System};

/// A system is warm once a spell of work costs it at least this much of what the spell before did.
pub const STEADY: f64 = 0.95;

pub struct Client {
    classes: TempDir,
}

impl Client {
    pub async fn compile(systems: &[System]) -> Result<Self> {
        let classes = TempDir::with_prefix("staffa-bench-")?;
        let for_hbase =
            ["Latency", "Work", "WriteThroughFault", "YcsbBinding"].map(|name| format!("hbase/{name}.java"));
        let for_cassandra = (System::Cassandra, vec!["cassandra/CassandraBinding.java".into()]);
        let for_cassandra = systems.contains(&System::Cassandra).then_some(for_cassandra);
        for (system, sources) in for_cassandra.into_iter().chain([(System::Hbase, for_hbase.into())]) {
            let mut javac = system.java();
            javac.args(["com.sun.tools.javac.Main", "-d"]).arg(classes.path()).args(sources);
            // The first run fetches the client.
            run_within(Duration::from_secs(1200), javac.current_dir(repository().join("e2e")), "").await?.success()?;
        }
        Ok(Self { classes })
    }

    /// `words` is a class and its arguments.
    pub fn start(&self, running: &Running, words: &str) -> Result<Program> {
        let ((reader, writer), mut java) = (io::pipe()?, running.system.java());
        java.args(words.split(' ')).env("ZK", &running.quorum).env("CLASSPATH", self.classes.path());
        let process = Process::spawn(java.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer))?;
        Ok(Program { process, lines: BufReader::new(reader).lines(), printed: String::new() })
    }

    pub async fn run(&self, running: &Running, words: &str) -> Result<Report> {
        let (mut program, mut samples) = (self.start(running, words)?, Vec::new());
        while let Some(sample) = program.sample(running)? {
            samples.push(sample);
        }
        let printed = program.finish().await?;
        let outcomes = printed.split("Return=").skip(1);
        ensure!(outcomes.into_iter().all(|rest| rest.starts_with("OK")), "an operation failed:\n{printed}");
        Ok(Report(samples))
    }

    /// For a program that reports at its start and then regularly. It is killed once the system is steady.
    pub fn run_until_steady(&self, running: &Running, words: &str) -> Result<Report> {
        let (mut program, mut report) = (self.start(running, words)?, Report(Vec::new()));
        while !report.is_steady()? {
            let sample = program.sample(running)?;
            ensure!(!program.printed.contains("-FAILED"), "an operation failed:\n{}", program.printed);
            report.0.push(sample.with_context(|| format!("the client ended:\n{}", program.printed))?);
        }
        Ok(report)
    }
}

pub struct Program {
    process: Process,
    lines: Lines<BufReader<PipeReader>>,
    printed: String,
}

impl Program {
    pub fn line(&mut self) -> Result<Option<String>> {
        let line = block_in_place(|| self.lines.next()).transpose()?;
        self.printed.extend(line.iter().flat_map(|line| [line, "\n"]));
        Ok(line)
    }

    /// At its next report of progress.
    fn sample(&mut self, running: &Running) -> Result<Option<Sample>> {
        while let Some(line) = self.line()? {
            if let Some((operations, p99_read)) = progress(&line) {
                return Ok(Some(Sample { time: Instant::now(), operations, p99_read, usage: running.usage()? }));
            }
        }
        Ok(None)
    }

    /// All that it printed.
    pub async fn finish(mut self) -> Result<String> {
        while self.line()?.is_some() {}
        ensure!(self.process.wait().await?.success(), "the client failed:\n{}", self.printed);
        Ok(self.printed)
    }
}

/// From a status line of YCSB's: the operations so far, and the p99 of reads or scans since the last line.
fn progress(line: &str) -> Option<(u64, Option<Duration>)> {
    let (operations, rest) = line.split_once(" sec: ")?.1.split_once(" operations;")?;
    let p99 = |kind: &str| {
        let micros = rest.split_once(kind)?.1.split_once(" 99=")?.1.split_once(',')?.0;
        micros.parse().ok().map(Duration::from_micros)
    };
    Some((operations.parse().ok()?, p99("[READ:").or_else(|| p99("[SCAN:"))))
}

struct Sample {
    time: Instant,
    operations: u64,
    p99_read: Option<Duration>,
    usage: Usage,
}

pub struct Interval {
    pub per_second: f64,
    pub cpu_micros: f64,
    pub p99_read: Option<Duration>,
    /// At its end.
    pub resident_mib: f64,
}

pub struct Report(Vec<Sample>);

impl Report {
    pub fn operations(&self) -> u64 {
        self.0.last().map_or(0, |sample| sample.operations)
    }

    /// The first spell never counts.
    fn is_steady(&self) -> Result<bool> {
        let [_, .., start, middle, end] = &self.0[..] else { return Ok(false) };
        Ok(between(middle, end)?.cpu_micros >= STEADY * between(start, middle)?.cpu_micros)
    }

    pub fn last_two_spells(&self) -> Result<Interval> {
        let [.., start, _, end] = &self.0[..] else { bail!("the run was too short to measure") };
        between(start, end)
    }

    /// For a program that reports at its start, after its warm-up, and after the work to be measured.
    pub fn after_warm_up(&self) -> Result<Interval> {
        let [_, start, end, ..] = &self.0[..] else { bail!("the client reported {} times, not 3", self.0.len()) };
        between(start, end)
    }

    /// For a program that reports often. Its last report comes late, and is left out.
    pub fn second_half(&self) -> Result<Interval> {
        let [earlier @ .., end, last] = &self.0[..] else { bail!("the run was too short to measure") };
        let start = earlier.iter().rfind(|sample| sample.operations <= last.operations / 2);
        between(start.context("the run was too short to measure")?, end)
    }
}

fn between(start: &Sample, end: &Sample) -> Result<Interval> {
    ensure!(end.operations > start.operations, "the client made no progress");
    let operations = (end.operations - start.operations) as f64;
    Ok(Interval {
        per_second: operations / (end.time - start.time).as_secs_f64(),
        cpu_micros: (end.usage.cpu - start.usage.cpu).as_secs_f64() * 1e6 / operations,
        p99_read: end.p99_read,
        resident_mib: (end.usage.resident_bytes >> 20) as f64,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_is_steady_only_once_it_has_stopped_getting_cheaper() {
        let (mut report, mut usage, mut verdicts) = (Report(Vec::new()), Usage::default(), Vec::new());
        for (operations, cpu_seconds) in (0..).zip([0, 100, 100, 80, 70, 69]) {
            usage.cpu += Duration::from_secs(cpu_seconds);
            report.0.push(Sample { time: Instant::now(), operations, p99_read: None, usage });
            verdicts.push(report.is_steady().unwrap());
        }
        assert_eq!(verdicts, [false, false, false, false, false, true]);
        assert_eq!(report.last_two_spells().unwrap().cpu_micros, 69.5e6);
    }

    #[test]
    fn a_status_line_gives_the_operations_and_the_p99_of_reads_alone() {
        let line = "10:00:30:001 30 sec: 4200 operations; 140 current ops/sec; \
                    [UPDATE: Count=9, 90=1, 99=2, 99.9=3] [READ: Count=9, 90=4, 99=5, 99.9=6]";
        assert_eq!(progress(line), Some((4200, Some(Duration::from_micros(5)))));
        assert_eq!(progress("0 sec: 0 operations;"), Some((0, None)));
        assert_eq!(progress("[READ], Operations, 9"), None);
    }
}
