//! Turns the records of a CSV or TSV file with a header into rows.

use std::io::{BufRead, BufReader, Cursor, Read};

use bytes::Bytes;
use encoding_rs::Encoding;
use staffa_files::unusable;
use staffa_model::{Error, Mutation, Result};

use crate::Args;
use crate::decode::decode;
use crate::header::{self, Header, find, unescaped};
use crate::lines::{Line, Lines, Shape, Span};
use crate::mapping::Mapping;
use crate::partition::Partition;
use crate::records::{Dialect, Record, Records};

/// How much of the file is searched for the header.
const START_BYTES: u64 = 256 << 10;

/// A text file as UTF-8, whose start can be looked at before it is read.
pub struct Text {
    pub start: Vec<u8>,
    rest: Box<dyn Read>,
    encoding: &'static Encoding,
    has_bom: bool,
}

impl Text {
    pub fn open(input: impl Read + 'static, args: &Args) -> Result<Self> {
        let ((mut rest, encoding, has_bom), mut start) = (decode(input, args.encoding).map_err(unusable)?, Vec::new());
        rest.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(unusable)?;
        Ok(Self { start, rest, encoding, has_bom })
    }

    pub fn reader(self) -> Box<dyn BufRead> {
        Box::new(BufReader::new(Cursor::new(self.start).chain(self.rest)))
    }

    pub fn records(self, dialect: Dialect) -> Records<Box<dyn BufRead>> {
        Records::new(self.reader(), dialect)
    }
}

/// The data lines of a file.
pub struct Rows {
    records: Records<Box<dyn BufRead>>,
    header: Header,
    mapping: Mapping,
    is_marked: bool,
}

impl Rows {
    /// Reads up to the end of the header.
    pub fn open(input: impl Read + 'static, partition: &Partition, args: &Args) -> Result<Self> {
        if args.key.iter().any(|name| name.trim().is_empty()) {
            return Err(Error::invalid("--key has an empty column name"));
        }
        let text = Text::open(input, args)?;
        let encoding = text.encoding;
        let key: Vec<_> = args.key.iter().filter(|name| find(&partition.names, name).is_none()).cloned().collect();
        let (dialect, header_line) = match header::marked_dialect(&text.start, text.has_bom, args.dialects()) {
            Some(dialect) => (dialect, 1),
            None => header::locate(&text.start, args.dialects(), &key, encoding)?,
        };

        let (mut records, mut skipped) = (text.records(dialect), false);
        let mut header = loop {
            match records.next().map_err(unusable)? {
                Some(record) if record.first_line < header_line => skipped = true,
                record => break Header::new(record.unwrap_or_default(), dialect, &key, encoding)?,
            }
        };
        if skipped {
            header.notes.insert(0, format!("the header is on line {header_line}; the text above it is left out"));
        }
        Ok(Self {
            records,
            mapping: Mapping::new(header.names.clone(), partition, args).map_err(Error::invalid)?,
            header,
            is_marked: dialect.is_marked,
        })
    }

    fn row(&self, Record { fields, empty_values, flaw, .. }: Record) -> Result<Mutation, String> {
        let Header { names, width, .. } = &self.header;
        flaw.map_or(Ok(()), Err)?;
        if !(names.len()..=*width).contains(&fields.len()) {
            let plural = if fields.len() == 1 { "" } else { "s" };
            return Err(format!("it has {} field{plural}, and the header has {width}", fields.len()));
        }
        if fields[names.len()..].iter().any(|field| !field.is_empty()) {
            return Err("it has a value to the right of the header's last name".into());
        }
        if !self.is_marked && names.iter().zip(&fields).all(|(name, field)| name == field) {
            return Err("it repeats the header".into());
        }
        let value = |(place, field): (usize, Bytes)| {
            let is_present = !field.is_empty() || empty_values.binary_search(&place).is_ok();
            is_present.then(|| if self.is_marked { unescaped(&field) } else { field })
        };
        self.mapping.row(fields.into_iter().take(names.len()).enumerate().map(value).collect())
    }
}

impl Lines for Rows {
    fn next(&mut self) -> Result<Option<Line>> {
        let Some(record) = self.records.next().map_err(unusable)? else { return Ok(None) };
        let span = Span::lines(record.first_line, record.last_line);
        let row = self.row(record).map_err(|reason| match span.last > span.first {
            true => format!("{reason} (a quote carries it on to line {})", span.last),
            false => reason,
        });
        Ok(Some(Line { span, row }))
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Families(self.mapping.families())
    }

    fn columns(&self) -> &[Bytes] {
        self.mapping.names()
    }

    fn notes(&self) -> &[String] {
        &self.header.notes
    }
}

#[cfg(test)]
mod tests;
