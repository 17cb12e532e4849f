//! Turns a file's records into rows.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use staffa_model::{Error, MAX_ROW_KEY_BYTES, Mutation, Result};

use crate::Args;
use crate::decode::decode;
use crate::header::{self, DELIMITERS, Header, shown};
use crate::records::{Dialect, Record, Records};

/// How much of the file is searched for the header.
const START_BYTES: u64 = 256 << 10;

/// The lines that a record takes.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub first: u64,
    pub last: u64,
}

/// One record, as a write or as the reason why it is refused.
pub struct Line {
    pub span: Span,
    pub row: Result<Mutation, String>,
}

/// The data lines of a file.
pub struct Rows {
    records: Records<Box<dyn BufRead>>,
    header: Header,
    encoding: &'static Encoding,
    family: Bytes,
    key_separator: Vec<u8>,
}

impl Rows {
    /// Reads up to the end of the header.
    pub fn open(input: impl Read + 'static, args: &Args) -> Result<Self> {
        if args.key.iter().any(|name| name.trim().is_empty()) {
            return Err(Error::invalid("--key has an empty column name"));
        }
        let (mut text, encoding) = decode(input, args.encoding).map_err(unreadable)?;
        let mut start = Vec::new();
        text.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;

        let delimiters = args.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let dialect = |&delimiter| Dialect { delimiter, quotes: !args.no_quotes, keep_spaces: args.keep_spaces };
        let (dialect, header_line) = header::locate(&start, delimiters.iter().map(dialect), &args.key, encoding)?;

        let text: Box<dyn BufRead> = Box::new(BufReader::new(Cursor::new(start).chain(text)));
        let mut records = Records::new(text, dialect);
        let mut skipped = false;
        let mut header = loop {
            match records.next().map_err(unreadable)? {
                Some(record) if record.first_line < header_line => skipped = true,
                record => break Header::new(record.unwrap_or_default(), &args.key, encoding)?,
            }
        };
        if skipped {
            header.notes.insert(0, format!("the header is on line {header_line}; the text above it is left out"));
        }
        Ok(Self {
            records,
            header,
            encoding,
            family: args.family.clone().into(),
            key_separator: args.key_separator.clone().into(),
        })
    }

    /// What the user should know about how the header was read.
    pub fn notes(&self) -> &[String] {
        &self.header.notes
    }

    pub fn next(&mut self) -> Result<Option<Line>> {
        let Some(record) = self.records.next().map_err(unreadable)? else { return Ok(None) };
        let span = Span { first: record.first_line, last: record.last_line };
        let row = self.row(record).map_err(|reason| match span.last > span.first {
            true => format!("{reason} (a quote carries it on to line {})", span.last),
            false => reason,
        });
        Ok(Some(Line { span, row }))
    }

    fn row(&self, Record { fields, flaw, .. }: Record) -> Result<Mutation, String> {
        let Header { names, width, .. } = &self.header;
        flaw.map_or(Ok(()), Err)?;
        if !(names.len()..=*width).contains(&fields.len()) {
            let plural = if fields.len() == 1 { "" } else { "s" };
            return Err(format!("it has {} field{plural}, and the header has {width}", fields.len()));
        }
        if fields[names.len()..].iter().any(|field| !field.is_empty()) {
            return Err("it has a value to the right of the header's last name".into());
        }
        if names.iter().zip(&fields).all(|(name, field)| name == field) {
            return Err("it repeats the header".into());
        }
        if let Some(field) = fields.iter().position(|field| str::from_utf8(field).is_err()) {
            let advice =
                if self.encoding == UTF_8 { "give --encoding, such as windows-1252" } else { "check --encoding" };
            return Err(format!("column '{}' is not {}; {advice}", shown(&names[field]), self.encoding.name()));
        }

        let mut row = Mutation::new(self.key(&fields)?);
        row.edits.reserve_exact(names.len());
        let cells = names.iter().zip(fields).filter(|(_, value)| !value.is_empty());
        Ok(cells.fold(row, |row, (name, value)| row.put(self.family.clone(), name.clone(), value)))
    }

    fn key(&self, fields: &[Bytes]) -> Result<Vec<u8>, String> {
        let Header { names, key_fields, .. } = &self.header;
        if let Some(&empty) = key_fields.iter().find(|&&field| fields[field].is_empty()) {
            return Err(format!("the key column '{}' is empty", shown(&names[empty])));
        }
        let parts: Vec<&[u8]> = key_fields.iter().map(|&field| &fields[field][..]).collect();
        let key = parts.join(&self.key_separator[..]);
        if key.len() > MAX_ROW_KEY_BYTES {
            return Err(Error::too_large("the row key", key.len(), MAX_ROW_KEY_BYTES).to_string());
        }
        Ok(key)
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(error.to_string())
}

#[cfg(test)]
mod tests;
