//! The figures of all runs, as one Markdown table.

use super::system::System;

const SYSTEMS: [System; 7] = {
    use System::*;
    [Hbase, HbaseSynced, Cassandra, Standalone, Cluster, Rocksdb, Echo]
};
const HEADER: &str = "\
| Work | Figure | HBase | HBase, synced | Cassandra | Standalone | Cluster | RocksDB | Echo | Standalone ÷ each HBase | Cluster ÷ each HBase |
| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |
";

struct Line {
    work: String,
    figure: &'static str,
    runs: Vec<(System, f64)>,
}

#[derive(Default)]
pub struct Results(Vec<Line>);

impl Results {
    /// Also prints it, since the table is an hour away.
    pub fn add(&mut self, work: &str, figure: &'static str, system: System, value: f64) {
        eprintln!("{system:?}, {work}, {figure}: {}", rounded(value));
        match self.0.iter_mut().find(|line| line.work == work && line.figure == figure) {
            Some(line) => line.runs.push((system, value)),
            None => self.0.push(Line { work: work.into(), figure, runs: vec![(system, value)] }),
        }
    }

    /// Each figure is the median, with the least and the most. Ratios are of medians.
    pub fn table(&self) -> String {
        self.0.iter().fold(HEADER.into(), |table, line| table + &line.text())
    }
}

impl Line {
    /// The least, the median and the most.
    fn spread(&self, system: System) -> Option<[f64; 3]> {
        let mut values: Vec<_> = self.runs.iter().filter(|run| run.0 == system).map(|run| run.1).collect();
        values.sort_by(f64::total_cmp);
        let (least, most) = (*values.first()?, *values.last()?);
        Some([least, values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]), most])
    }

    fn text(&self) -> String {
        let spreads = SYSTEMS.map(|system| self.spread(system));
        let figures = spreads.map(|spread| match spread.map(|spread| spread.map(rounded)) {
            Some([least, median, most]) if least != most => format!("{median} ({least} to {most})"),
            Some([_, median, _]) => median,
            None => String::new(),
        });
        let [hbase, synced, _, standalone, cluster, ..] = spreads.map(|spread| spread.map(|[_, median, _]| median));
        let ratios = [standalone, cluster].map(|ours| {
            let ratio =
                |theirs: Option<f64>| theirs.zip(ours).map_or("–".into(), |(theirs, ours)| rounded(ours / theirs));
            ours.map(|_| [hbase, synced].map(ratio).join(", ")).unwrap_or_default()
        });
        format!("| {} | {} | {} | {} |\n", self.work, self.figure, figures.join(" | "), ratios.join(" | "))
    }
}

fn rounded(value: f64) -> String {
    let decimals = [10.0, 1.0, 0.1].into_iter().filter(|&limit| value < limit).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_medians_spreads_and_ours_over_theirs() {
        let mut results = Results::default();
        for value in [300.0, 100.0, 200.0] {
            results.add("A", "µs", System::Hbase, value);
        }
        results.add("A", "µs", System::Standalone, 50.0);
        assert_eq!(
            results.table(),
            format!("{HEADER}| A | µs | 200 (100 to 300) |  |  | 50 |  |  |  | 0.25, – |  |\n")
        );
    }
}
