//! What the user sees: progress and problems on standard error, and the result on standard output.

use std::io::{self, Write};

use staffa_files::{Progress, counted};
use staffa_model::TableName;
use tokio::time::Instant;

use crate::lines::Span;
use crate::records::QUOTE_HINT;
use crate::shared_keys::Shared;

const SPANS_SHOWN: u64 = 5;
const RECORDS_PER_UPDATE: u64 = 256;

/// The counts of one import.
pub struct Report {
    progress: Progress,
    started: Instant,
    /// Those of the files.
    names: Vec<String>,
    /// Whether each line is a cell, and a record only some that go together.
    counts_cells: bool,
    records: u64,
    lines: u64,
    refused: u64,
    refused_lines: u64,
    /// Rows that take several lines.
    spanning: u64,
}

impl Report {
    pub fn new(progress: Progress, names: Vec<String>, counts_cells: bool) -> Self {
        let started = Instant::now();
        Self { progress, started, names, counts_cells, records: 0, lines: 0, refused: 0, refused_lines: 0, spanning: 0 }
    }

    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// The number of a record's first line, with its file if there are several.
    pub fn line(&self, span: Span) -> String {
        match self.names.get(span.part).filter(|_| self.names.len() > 1) {
            Some(name) => format!("{} of {name}", span.first),
            None => span.first.to_string(),
        }
    }

    pub fn has_stored_nothing(&self) -> bool {
        self.stored().0 == 0
    }

    pub fn note(&self, note: &str) {
        self.progress.say(&format!("Note: {note}"));
    }

    /// Counts a record, whatever becomes of it. `position` is in the file, where the progress does not follow that.
    pub fn count_record(&mut self, Span { first, last, .. }: Span, position: impl FnOnce() -> Option<u64>) {
        self.records += 1;
        self.lines += last - first + 1;
        if self.records.is_multiple_of(RECORDS_PER_UPDATE) {
            position().into_iter().for_each(|position| self.progress.reach(position));
            self.progress.update(|| format!("{}, {}", self.amount(), self.rate()));
        }
    }

    /// Notes a row that takes several lines.
    pub fn note_span(&mut self, span: Span) {
        if span.last > span.first {
            self.spanning += 1;
            if self.spanning <= SPANS_SHOWN {
                let (first, last) = (span.first, self.line(Span { first: span.last, ..span }));
                self.note(&format!("a quote joins lines {first} to {last} into one row; {QUOTE_HINT}"));
            }
        }
    }

    pub fn refuse(&mut self, span: Span, reason: &str) {
        self.refused += 1;
        self.refused_lines += span.last - span.first + 1;
        self.progress.say(&format!("Refused line {}: {reason}", self.line(span)));
    }

    /// Prints the result, and returns how many lines were refused.
    pub fn finish(self, table: &TableName, shared: &Shared) -> u64 {
        self.progress.clear();
        if self.spanning > SPANS_SHOWN {
            self.note(&format!("{} rows in all take several lines", self.spanning));
        }
        for (line, (key, first)) in &shared.examples {
            let [line, first] = [line, first].map(|&id| self.line(Span::of_id(id)));
            self.progress.say(&format!("Line {line} shares the key '{key}' with line {first}"));
        }
        let seconds = self.started.elapsed().as_secs_f64();
        let mut result = format!("Imported {} into {table} in {seconds:.1} s ({})\n", self.amount(), self.rate());
        if shared.lines > 0 {
            let lines = counted(shared.lines, "row");
            result += &format!("{lines} shared a key with an earlier row, and wrote over its values\n");
        }
        if self.refused > 0 {
            result += &format!("Refused {}\n", counted(self.refused_lines, "line"));
        }
        // The rows are stored whether or not anyone still reads the output.
        let _ = io::stdout().write_all(result.as_bytes());
        self.refused_lines
    }

    fn stored(&self) -> (u64, &str) {
        if self.counts_cells { (self.lines - self.refused_lines, "cell") } else { (self.records - self.refused, "row") }
    }

    fn amount(&self) -> String {
        let (count, noun) = self.stored();
        counted(count, noun)
    }

    fn rate(&self) -> String {
        let (count, noun) = self.stored();
        format!("{:.0} {noun}s/s", count as f64 / self.started.elapsed().as_secs_f64().max(1e-3))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_refused_record_is_counted() {
        let mut report = Report::new(Progress::towards(None), Vec::new(), false);
        (0..2).for_each(|line| report.count_record(Span::line(line), || None));
        report.note_span(Span::lines(2, 3));
        report.refuse(Span::lines(4, 10), "the quote is never closed");
        assert_eq!((report.stored().0, report.spanning, report.refused_lines), (1, 1, 7));
    }
}
