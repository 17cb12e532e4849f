//! Splits text into records and fields, and knows the line on which each record starts.

use std::io::{self, BufRead};

use bytes::Bytes;
use csv_core::{ReadFieldResult, ReaderBuilder};

/// No request could carry a larger record, and without a limit an unclosed quote would swallow the whole file.
pub const MAX_RECORD_BYTES: usize = 64 << 20;
/// As many columns as a spreadsheet has, four times over.
const MAX_FIELDS: usize = 65_536;

/// For a record that spans lines: a stray quote joins lines just as a meant one does.
pub const QUOTE_HINT: &str = "if quotes are ordinary characters here, use --no-quotes";

/// How fields are written.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: bool,
    pub keep_spaces: bool,
    /// Whether `staffa export` has marked the file: see [`staffa_files::delimited`].
    pub is_marked: bool,
}

/// One line, or several if a quoted value holds a line break.
#[derive(Debug, Default)]
pub struct Record {
    pub first_line: u64,
    pub last_line: u64,
    pub fields: Vec<Bytes>,
    /// In a marked file, the places of the fields that hold an empty value. Any other empty field holds none.
    pub empty_values: Vec<usize>,
    /// Why the fields cannot be trusted.
    pub flaw: Option<String>,
}

/// The records of a text, less those that hold no value.
pub struct Records<R> {
    input: R,
    dialect: Dialect,
    parser: csv_core::Reader,
    /// The current line with its end, and how much of it has been parsed.
    line: Vec<u8>,
    parsed: usize,
    line_number: u64,
    record_bytes: usize,
}

impl<R: BufRead> Records<R> {
    pub fn new(input: R, dialect: Dialect) -> Self {
        let parser = ReaderBuilder::new().delimiter(dialect.delimiter).quoting(dialect.quotes).build();
        Self { input, dialect, parser, line: Vec::new(), parsed: 0, line_number: 0, record_bytes: 0 }
    }

    /// The next line that is not blank, with its number.
    pub fn next_line(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        loop {
            self.record_bytes = 0;
            if !self.read_line(self.line_number + 1)? {
                return Ok(None);
            }
            if !self.line.trim_ascii().is_empty() {
                return Ok(Some((self.line_number, &self.line)));
            }
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Record>> {
        while self.next_line()?.is_some() {
            let record = self.parse_record()?;
            if record.flaw.is_some() || record.fields.iter().any(|field| !field.is_empty()) {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn parse_record(&mut self) -> io::Result<Record> {
        let mut record = Record { first_line: self.line_number, ..Record::default() };
        // All the fields share one allocation.
        let (mut text, mut ranges) = (Vec::with_capacity(self.line.len()), Vec::new());
        loop {
            let start = text.len();
            let is_last = self.parse_field(&mut text, &mut record, ranges.len() + 1)?;
            if ranges.len() < MAX_FIELDS {
                ranges.push(start..text.len());
            } else if record.flaw.is_none() {
                record.flaw = Some(format!("it has more than {MAX_FIELDS} fields, which is the limit"));
            }
            if is_last {
                break;
            }
        }
        let text = Bytes::from(text);
        record.fields = ranges.into_iter().map(|range| text.slice(range)).collect();
        if self.dialect.is_marked && !self.line[self.parsed..].trim_ascii().is_empty() {
            record.flaw.get_or_insert_with(|| "it has a CR outside quotes".into());
        }
        record.last_line = self.line_number;
        Ok(record)
    }

    /// Appends a field's value to `text`, and says whether it ends the record.
    fn parse_field(&mut self, text: &mut Vec<u8>, record: &mut Record, number: usize) -> io::Result<bool> {
        let Dialect { delimiter, quotes, keep_spaces, is_marked } = self.dialect;
        let is_padding = |byte: &&u8| !keep_spaces && **byte == b' ' && delimiter != b' ';
        self.parsed += self.line[self.parsed..].iter().take_while(is_padding).count();
        let is_quoted = quotes && self.line.get(self.parsed) == Some(&b'"');

        let (start, mut raw_bytes) = (text.len(), 0);
        let is_last = loop {
            let mut chunk = [0; 256];
            let (result, read, written) = self.parser.read_field(&self.line[self.parsed..], &mut chunk);
            text.extend_from_slice(&chunk[..written]);
            self.parsed += read;
            raw_bytes += read;
            if let ReadFieldResult::Field { record_end } = result {
                break record_end;
            }
            if self.parsed == self.line.len() && !self.read_line(record.first_line)? {
                record.flaw =
                    Some(format!("the quote that opens field {number} is never closed; close it, or use --no-quotes"));
                return Ok(true);
            }
        };
        // The last byte that was read is the delimiter or the line's end.
        let before_end = &self.line[..self.parsed.saturating_sub(1)];
        let padding = before_end.iter().rev().take_while(is_padding).count().min(text.len() - start);
        text.truncate(text.len() - padding);

        if is_marked && is_quoted && text.len() == start && number <= MAX_FIELDS {
            record.empty_values.push(number - 1);
        }
        // The parser accepts text after a closing quote, and would silently drop the quotes.
        if is_quoted && record.flaw.is_none() {
            let value = &text[start..];
            let written_bytes = value.len() + value.iter().filter(|&&byte| byte == b'"').count() + 2;
            if !before_end[..before_end.len() - padding].ends_with(b"\"") || written_bytes + padding + 1 != raw_bytes {
                record.flaw = Some(format!(
                    "field {number} goes on after its closing quote; double the inner quotes, or use --no-quotes"
                ));
            }
        }
        Ok(is_last)
    }

    /// Reads up to the next LF, CRLF or CR, and ends the line with one LF. In a marked file only LF ends a line.
    fn read_line(&mut self, record_line: u64) -> io::Result<bool> {
        self.line.clear();
        self.parsed = 0;
        loop {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() && self.line.is_empty() {
                return Ok(false);
            }
            let is_end = |&byte: &u8| byte == b'\n' || (byte == b'\r' && !self.dialect.is_marked);
            let length = buffer.iter().position(is_end).unwrap_or(buffer.len());
            let (end, at_end_of_file) = (buffer.get(length).copied(), buffer.is_empty());
            self.record_bytes += length + usize::from(end.is_some());
            if self.record_bytes > MAX_RECORD_BYTES {
                return Err(io::Error::other(format!(
                    "the record on line {record_line} is over the limit of {MAX_RECORD_BYTES} bytes; is a quote unclosed?"
                )));
            }
            self.line.extend_from_slice(&buffer[..length]);
            self.input.consume(length + usize::from(end.is_some()));
            if end == Some(b'\r') && self.input.fill_buf()?.starts_with(b"\n") {
                self.input.consume(1);
            }
            if end.is_some() || at_end_of_file {
                self.line.push(b'\n');
                self.line_number += 1;
                return Ok(true);
            }
        }
    }
}
