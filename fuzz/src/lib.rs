//! What the fuzzer calls. A target panics on a fault, and says whether its input was understood.
//!
//! `seeds/TARGET.txt` has one input on each line, with `\xNN` for other bytes. Add each finding to `findings/TARGET.txt`.

mod canned;
mod hfile;
mod ports;

use staffa_filter::CompiledFilter;
use staffa_model::RowBuilder;

use self::ports::{Port, exchange};

pub type Target = fn(&[u8]) -> bool;

pub const TARGETS: [(&str, Target); 10] = [
    ("filter", filter),
    ("shell", |script| staffa_shell::count_statements(script) > 0),
    ("hbase_rpc", |input| !exchange(Port::HbaseRpc, input).is_empty()),
    ("zookeeper", |input| !exchange(Port::Zookeeper, input).is_empty()),
    ("thrift", thrift),
    ("rest", |input| exchange(Port::Rest, input).starts_with(b"HTTP/1.1 ")),
    ("log", staffa_storage::fuzzing::wal),
    ("storefile", staffa_storage::fuzzing::storefile),
    ("hfile", hfile::read),
    ("manifest", staffa_storage::fuzzing::manifest),
];

/// What is not understood is answered in plain words.
fn thrift(input: &[u8]) -> bool {
    [Port::Thrift1, Port::Thrift2].map(|port| exchange(port, input)).iter().any(|answer| !answer.is_ascii())
}

fn filter(text: &[u8]) -> bool {
    staffa_filter::parse(text).and_then(|filter| run_filter(&filter, text.len() % 2 == 1)).is_ok()
}

/// Compiles a filter, and shows it a row.
fn run_filter(filter: &staffa_model::Filter, reversed: bool) -> staffa_model::Result<()> {
    let (mut filter, row) = (CompiledFilter::compile(filter, reversed)?, canned::row());
    filter.key_range();
    if filter.start_row(row.key())? {
        let mut kept = RowBuilder::new(row.key());
        row.cells().filter(|cell| filter.check_cell(cell).include).for_each(|cell| kept.push(cell));
        filter.finish_row(&mut kept)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;

    fn inputs(folder: &str, target: &str) -> Vec<Vec<u8>> {
        let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).join(format!("{target}.txt")));
        text.unwrap_or_default().lines().map(|line| staffa_model::from_printable(line.as_bytes()).into()).collect()
    }

    /// A seed that is refused at its first byte would teach the fuzzer nothing.
    #[test]
    fn every_seed_is_understood_and_no_finding_comes_back() {
        for (name, target) in TARGETS {
            let seeds = inputs("seeds", name);
            assert!(!seeds.is_empty(), "{name}");
            seeds.iter().enumerate().for_each(|(line, seed)| assert!(target(seed), "{name}, line {}", line + 1));
            inputs("findings", name).iter().for_each(|finding| _ = target(finding));
        }
    }
}
