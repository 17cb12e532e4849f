//! What the user sees: progress and problems on standard error, and the result on standard output.

use std::io::{self, Read, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use staffa_model::TableName;
use tokio::time::Instant;

use crate::records::QUOTE_HINT;
use crate::rows::Span;
use crate::shared_keys::Shared;

const SPANS_SHOWN: u64 = 5;
const ROWS_PER_UPDATE: u64 = 256;
/// Away from a terminal, progress is a line this often.
const LINE_PERIOD: Duration = Duration::from_secs(5);

/// The counts of one import.
pub struct Report {
    bar: ProgressBar,
    started: Instant,
    last_line: Instant,
    records: u64,
    refused: u64,
    refused_lines: u64,
    /// Rows that take several lines.
    spanning: u64,
}

impl Report {
    /// A pipe has no length.
    pub fn new(file_bytes: Option<u64>) -> Self {
        let template = if file_bytes.is_some() { "{wide_bar} {percent}%  {msg}  {eta} left" } else { "{bytes}  {msg}" };
        let style = ProgressStyle::with_template(template).expect("the templates are constant and valid");
        let bar = ProgressBar::with_draw_target(file_bytes, ProgressDrawTarget::stderr());
        let bar = bar.with_style(style).with_finish(ProgressFinish::AndClear);
        Self {
            bar,
            started: Instant::now(),
            last_line: Instant::now(),
            records: 0,
            refused: 0,
            refused_lines: 0,
            spanning: 0,
        }
    }

    /// Lets the progress follow what is read from `input`.
    pub fn follow<R: Read>(&self, input: R) -> impl Read + use<R> {
        self.bar.wrap_read(input)
    }

    pub fn note(&self, note: &str) {
        self.say(&format!("Note: {note}"));
    }

    /// Counts a record, whatever becomes of it.
    pub fn count_record(&mut self) {
        self.records += 1;
        if !self.records.is_multiple_of(ROWS_PER_UPDATE) {
            return;
        }
        let progress = || format!("{}, {:.0} rows/s", counted(self.rows(), "row"), self.rate());
        if !self.bar.is_hidden() {
            self.bar.set_message(progress());
        } else if self.last_line.elapsed() >= LINE_PERIOD {
            let share = self.bar.length().map(|length| format!("{}%: ", self.bar.position() * 100 / length.max(1)));
            self.say(&(share.unwrap_or_default() + &progress()));
            self.last_line = Instant::now();
        }
    }

    /// Notes a row that takes several lines.
    pub fn note_span(&mut self, Span { first, last }: Span) {
        if last > first {
            self.spanning += 1;
            if self.spanning <= SPANS_SHOWN {
                self.note(&format!("a quote joins lines {first} to {last} into one row; {QUOTE_HINT}"));
            }
        }
    }

    pub fn refuse(&mut self, Span { first, last }: Span, reason: &str) {
        self.refused += 1;
        self.refused_lines += last - first + 1;
        self.say(&format!("Refused line {first}: {reason}"));
    }

    /// Prints the result, and returns how many lines were refused.
    pub fn finish(self, table: &TableName, shared: &Shared) -> u64 {
        self.bar.finish_and_clear();
        if self.spanning > SPANS_SHOWN {
            self.note(&format!("{} rows in all take several lines", self.spanning));
        }
        for (line, (key, first)) in &shared.examples {
            self.say(&format!("Line {line} shares the key '{key}' with line {first}"));
        }
        let (rows, seconds) = (counted(self.rows(), "row"), self.started.elapsed().as_secs_f64());
        let mut result = format!("Imported {rows} into {table} in {seconds:.1} s ({:.0} rows/s)\n", self.rate());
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

    fn rows(&self) -> u64 {
        self.records - self.refused
    }

    fn rate(&self) -> f64 {
        self.rows() as f64 / self.started.elapsed().as_secs_f64().max(1e-3)
    }

    fn say(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_refused_record_is_counted() {
        let mut report = Report::new(None);
        (0..2).for_each(|_| report.count_record());
        report.note_span(Span { first: 2, last: 3 });
        report.refuse(Span { first: 4, last: 10 }, "the quote is never closed");
        assert_eq!((report.rows(), report.spanning, report.refused_lines), (1, 1, 7));
    }
}
