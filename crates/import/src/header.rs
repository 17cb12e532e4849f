//! Finds the header: the first line that names every key column and is not data.

use std::collections::HashSet;

use bytes::Bytes;
use encoding_rs::Encoding;
use staffa_files::delimited::{BYTE_ORDER_MARK, is_escaped, marked_header};
use staffa_model::{Error, MAX_QUALIFIER_BYTES, Printable, Result};

use crate::decode::not_text;
use crate::records::{Dialect, QUOTE_HINT, Record, Records};

pub const DELIMITERS: [u8; 4] = *b",\t;|";
/// How far down the header may be.
const MAX_LINE: u64 = 100;
const NAMES_SHOWN: usize = 30;

/// The columns of a file.
pub struct Header {
    /// The qualifier of each field, up to the last that has a name.
    pub names: Vec<Bytes>,
    /// How many fields the header has, nameless ones at its end included.
    pub width: usize,
    /// What the user should know about how it was read.
    pub notes: Vec<String>,
}

/// The dialect of a file that starts with an export's marked header.
pub fn marked_dialect(start: &[u8], has_bom: bool, dialects: impl Iterator<Item = Dialect>) -> Option<Dialect> {
    dialects.map(|dialect| Dialect { is_marked: true, ..dialect }).find(|&dialect| {
        let fields = Records::new(start, dialect).next().ok().flatten().unwrap_or_default().fields;
        let names: Vec<_> = fields.iter().flat_map(|field| str::from_utf8(field)).collect();
        marked_header(&names, dialect.delimiter.into()).is_some_and(|header| {
            let after_bom = header.strip_prefix(BYTE_ORDER_MARK).filter(|_| has_bom);
            start.starts_with(after_bom.unwrap_or(&header).as_bytes())
        })
    })
}

/// A field of a marked file, without the `'` that keeps a formula text.
pub fn unescaped(field: &Bytes) -> Bytes {
    let is_escaped = field.starts_with(b"'") && str::from_utf8(field).is_ok_and(is_escaped);
    field.slice(usize::from(is_escaped)..)
}

/// The dialect in which the start of a file has a header, and the header's line.
pub fn locate(
    start: &[u8],
    dialects: impl Iterator<Item = Dialect>,
    key: &[String],
    encoding: &'static Encoding,
) -> Result<(Dialect, u64)> {
    let (mut candidates, mut key_in_data) = (Vec::new(), None);
    for (preference, dialect) in dialects.enumerate() {
        let (mut records, first) = (Records::new(start, dialect), candidates.len());
        while let Some(record) = records.next().ok().flatten().filter(|record| record.first_line <= MAX_LINE) {
            if !candidates[first..].iter().any(|(_, _, above)| is_data_of(above, &record)) {
                candidates.push((preference, dialect, record));
            } else if key.iter().all(|name| find(&record.fields, name).is_some()) {
                key_in_data.get_or_insert(record.first_line);
            }
        }
    }
    // Of lines with as many of the key's columns, the earliest wins, but a lone word is more likely a title.
    let best = candidates.into_iter().min_by_key(|(preference, _, record)| {
        let missing = key.iter().filter(|name| find(&record.fields, name).is_none()).count();
        (missing, record.fields.len() == 1, record.first_line, usize::MAX - record.fields.len(), *preference)
    });
    let Some((_, dialect, record)) = best else {
        return Err(Error::invalid(format!("it has no header: there is no text in its first {MAX_LINE} lines")));
    };
    match key.iter().find(|name| find(&record.fields, name).is_none()) {
        None => Ok((dialect, record.first_line)),
        Some(_) if !record.fields.iter().all(|field| is_text(field)) => Err(Error::invalid(not_text(encoding))),
        Some(name) => Err(Error::invalid(format!(
            "no header in its first {MAX_LINE} lines has the key column '{name}'; line {} has {}{}{}",
            record.first_line,
            list(&record.fields),
            if record.fields.len() == 1 { " (if that is several columns, give --delimiter)" } else { "" },
            key_in_data.map_or(String::new(), |line| format!(
                "; if line {line} is the header and not data, remove the lines above it"
            ))
        ))),
    }
}

/// Whether `above` could be a header, and `record` a line of its table. A title is narrower, or mostly empty.
fn is_data_of(above: &Record, record: &Record) -> bool {
    let used = |record: &Record| record.fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1);
    let (width, names) = (used(above), above.fields.iter().filter(|field| !field.is_empty()).count());
    2 * names >= width && used(record) <= width && (width..=above.fields.len()).contains(&record.fields.len())
}

impl Header {
    pub fn new(record: Record, dialect: Dialect, key: &[String], encoding: &'static Encoding) -> Result<Self> {
        let refuse = |problem: String| Error::invalid(format!("the header, on line {}: {problem}", record.first_line));
        if let Some(flaw) = record.flaw {
            return Err(refuse(flaw));
        }
        if !record.fields.iter().all(|field| is_text(field)) {
            return Err(Error::invalid(not_text(encoding)));
        }
        let name =
            |field: &Bytes| if dialect.is_marked { unescaped(field) } else { field.slice_ref(field.trim_ascii()) };
        let mut names: Vec<Bytes> = record.fields.iter().map(name).collect();
        let width = names.len();
        names.truncate(names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1));

        let (mut notes, mut seen) = (Vec::new(), HashSet::new());
        for (number, name) in (1..).zip(&mut names) {
            if name.is_empty() {
                *name = format!("column{number}").into();
                notes.push(format!("column {number} has no name, so it is stored as 'column{number}'"));
            }
            if name.len() > MAX_QUALIFIER_BYTES {
                return Err(Error::too_large(&format!("the name of column {number}"), name.len(), MAX_QUALIFIER_BYTES));
            }
            if !seen.insert(name.clone()) {
                return Err(refuse(format!("two columns are named '{}'", shown(name))));
            }
        }
        if record.last_line > record.first_line && !dialect.is_marked {
            notes.push(format!("a quote carries the header on to line {}; {QUOTE_HINT}", record.last_line));
        }
        for wanted in key {
            let field = find(&names, wanted).ok_or_else(|| refuse(format!("there is no column '{wanted}'")))?;
            if names[field] != wanted.trim() {
                let found = shown(&names[field]);
                notes.push(format!(
                    "the key column '{wanted}' is '{found}' here; columns keep the header's letter case"
                ));
            }
        }
        Ok(Self { names, width, notes })
    }
}

/// The field with exactly this name, or else with this name in another letter case.
pub fn find(fields: &[Bytes], name: &str) -> Option<usize> {
    let (name, folded) = (name.trim(), name.trim().to_lowercase());
    let names = || fields.iter().map(|field| String::from_utf8_lossy(field.trim_ascii()));
    names().position(|field| field == name).or_else(|| names().position(|field| field.to_lowercase() == folded))
}

/// UTF-16 with no byte-order mark can be valid UTF-8 too.
fn is_text(field: &[u8]) -> bool {
    !field.contains(&0)
}

/// A name for a message, without the control characters that a terminal would obey.
pub fn shown(name: &[u8]) -> String {
    let letter = |letter: char| match letter.is_control() {
        true => Printable(letter.to_string().as_bytes()).to_string(),
        false => letter.to_string(),
    };
    String::from_utf8_lossy(name).chars().map(letter).collect()
}

fn list(fields: &[Bytes]) -> String {
    let shown: Vec<_> = fields.iter().take(NAMES_SHOWN).map(|field| format!("'{:.60}'", shown(field))).collect();
    shown.join(", ") + if fields.len() > NAMES_SHOWN { ", ..." } else { "" }
}
