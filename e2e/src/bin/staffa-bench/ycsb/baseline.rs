//! The figures of another run, to compare with.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::measure::Figures;

/// Operations a second, CPU per operation and memory, by workload.
#[derive(Default)]
pub struct Baseline(BTreeMap<String, [f64; 3]>);

impl Baseline {
    /// Takes the lines that start as this program's do, and passes over the rest.
    pub fn parse(text: &str) -> Result<Self> {
        let parse_line = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, rate, "ops/s", cpu, "us", "CPU/op", memory, "MiB", ..] => {
                Some((name.to_owned(), [rate.parse().ok()?, cpu.parse().ok()?, memory.parse().ok()?]))
            }
            _ => None,
        };
        let figures: BTreeMap<_, _> = text.lines().filter_map(parse_line).collect();
        ensure!(!figures.is_empty(), "no line is like 'A 9000 ops/s 80.5 us CPU/op 1200 MiB'");
        Ok(Self(figures))
    }

    /// Ours as multiples of the baseline's, if it has the workload.
    pub fn compare(&self, workload: &str, ours: &Figures) -> Option<String> {
        let [rate, cpu, memory] = self.0.get(workload)?;
        let (rate, cpu, memory) = (ours.per_second / rate, ours.cpu_micros / cpu, ours.resident_mib / memory);
        Some(format!("{rate:.2}x ops/s, {cpu:.3}x CPU/op, {memory:.2}x memory"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_ours_over_theirs() {
        let baseline =
            Baseline::parse("noise\nA     1000 ops/s    80.0 us CPU/op   400 MiB  p99 read 9.0 ms\n").unwrap();
        let (p50, p99) = Default::default();
        let ours = Figures { per_second: 3000.0, cpu_micros: 20.0, resident_mib: 200.0, p50, p99 };
        assert_eq!(baseline.compare("A", &ours).unwrap(), "3.00x ops/s, 0.250x CPU/op, 0.50x memory");
        assert!(baseline.compare("B", &ours).is_none() && Baseline::parse("noise").is_err());
    }
}
