//! CSV, TSV and JSON Lines.

use std::io::{self, Write};

use staffa_files::{Format, Sink, unusable};
use staffa_model::Result;

use crate::records::{Field, Records, Value};

pub fn open(format: Format, sink: Sink, fields: &[Field]) -> Result<Box<dyn Records>> {
    if format == Format::Jsonl {
        let keys = fields.iter().map(|field| format!("{}:", serde_json::json!(field.name))).collect();
        return Ok(Box::new(JsonLines { sink, keys }));
    }
    let mut file = Delimited { sink, delimiter: if format == Format::Tsv { '\t' } else { ',' } };
    file.write(&fields.iter().map(|field| Value::Text(&field.name)).collect::<Vec<_>>())?;
    Ok(Box::new(file))
}

/// Whether a spreadsheet would run this. A signed number is only a number.
pub fn is_formula(text: &str) -> bool {
    let trimmed = text.trim_start();
    let is_number = || trimmed.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r']) || (trimmed.starts_with(['=', '+', '-', '@']) && !is_number())
}

struct Delimited {
    sink: Sink,
    delimiter: char,
}

impl Delimited {
    fn write_text(&mut self, text: &str) -> io::Result<()> {
        // Also for the separators that another reader may assume, and the spaces that it may trim.
        let is_plain = !text.is_empty() && text.trim() == text && !text.contains(['"', ',', ';', '\t', '\r', '\n']);
        if is_plain {
            self.sink.write_all(text.as_bytes())
        } else {
            write!(self.sink, "\"{}\"", text.replace('"', "\"\""))
        }
    }

    fn write_line(&mut self, values: &[Value<'_>]) -> io::Result<()> {
        for (index, value) in values.iter().enumerate() {
            if index > 0 {
                write!(self.sink, "{}", self.delimiter)?;
            }
            match value {
                Value::Text(text) => self.write_text(text)?,
                Value::Integer(number) => write!(self.sink, "{number}")?,
                Value::Binary(_) => return Err(not_text()),
                Value::Missing => {}
            }
        }
        self.sink.write_all(b"\n")
    }
}

impl Records for Delimited {
    fn write(&mut self, values: &[Value<'_>]) -> Result<()> {
        self.write_line(values).map_err(unusable)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sink.finish().map_err(unusable)
    }
}

struct JsonLines {
    sink: Sink,
    /// Each as it is written, with its colon.
    keys: Vec<String>,
}

impl JsonLines {
    fn write_line(&mut self, values: &[Value<'_>]) -> io::Result<()> {
        let present = self.keys.iter().zip(values).filter(|(_, value)| !matches!(value, Value::Missing));
        self.sink.write_all(b"{")?;
        for (index, (key, value)) in present.enumerate() {
            write!(self.sink, "{}{key}", if index > 0 { "," } else { "" })?;
            match value {
                Value::Text(text) => serde_json::to_writer(&mut self.sink, text)?,
                Value::Integer(number) => write!(self.sink, "{number}")?,
                Value::Binary(_) | Value::Missing => return Err(not_text()),
            }
        }
        self.sink.write_all(b"}\n")
    }
}

impl Records for JsonLines {
    fn write(&mut self, values: &[Value<'_>]) -> Result<()> {
        self.write_line(values).map_err(unusable)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.sink.finish().map_err(unusable)
    }
}

fn not_text() -> io::Error {
    io::Error::other("a text format has no binary field")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_number_is_no_formula() {
        assert!(["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-inf", "-"].into_iter().all(is_formula));
        assert!(!["-5", "+1.5e3", "a=b", "", "5-3"].into_iter().any(is_formula));
    }
}
