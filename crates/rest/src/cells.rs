//! Sets of rows, in each format.

use base64::Engine;
use bytes::Bytes;
use http::StatusCode;
use prost::Message;
use staffa_model::{Cell, Printable};

use crate::body::FromElement;
use crate::element::Element;
use crate::format::Format;
use crate::keys::BASE64;
use crate::tree::XML_DECLARATION;
use crate::{Failure, Reply, Result, wire};

/// Java reads a frame's length as a signed number, so only a frame of one cell is longer.
const FRAME_BYTES: usize = i16::MAX as usize;
/// The most that a field's tag and length add within a frame.
const FIELD_OVERHEAD_BYTES: usize = 4;

impl FromElement for wire::Rows {
    const ROOT: &str = "CellSet";

    fn from_element(mut set: Element) -> Result<Self> {
        let cell = |mut cell: Element| {
            let (column, timestamp) = (cell.bytes("column")?, cell.value("timestamp")?);
            Ok(wire::Cell { column, timestamp, value: Some(cell.into_bytes()?) })
        };
        let rows = set.list("Row", |mut row| {
            let (key, cells) = (row.bytes("key")?, row.list("Cell", cell)?);
            row.finish().map(|()| wire::Row { key, cells })
        })?;
        set.finish().map(|()| Self { rows })
    }
}

/// A cell's value as the whole answer.
pub fn raw(cell: Cell<'_>) -> Reply {
    Reply::whole(Format::Raw, cell.value.to_vec()).header("x-timestamp", &cell.timestamp.to_string())
}

pub fn column_name(cell: &Cell<'_>) -> Vec<u8> {
    [cell.family, b":", cell.qualifier].concat()
}

/// Writes a set of rows, whose bytes can be taken as it goes.
pub struct RowWriter {
    format: Format,
    is_framed: bool,
    has_rows: bool,
    text: String,
    protobuf: Vec<u8>,
}

impl RowWriter {
    pub fn new(format: Format) -> Self {
        let text = match format {
            Format::Json => r#"{"Row":["#.into(),
            Format::Xml => format!("{XML_DECLARATION}<CellSet>"),
            _ => String::new(),
        };
        Self { format, is_framed: false, has_rows: false, text, protobuf: Vec::new() }
    }

    /// For a stateless scan, whose protobuf is many sets, each after two bytes of length.
    pub fn framed(format: Format) -> Self {
        Self { is_framed: true, ..Self::new(format) }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn has_rows(&self) -> bool {
        self.has_rows
    }

    pub fn size_bytes(&self) -> usize {
        self.text.len() + self.protobuf.len()
    }

    pub fn push<'a>(&mut self, key: &[u8], cells: impl Iterator<Item = Cell<'a>>) -> Result<()> {
        match self.format {
            Format::Json => self.push_json(key, cells),
            Format::Xml => self.push_xml(key, cells),
            _ if self.is_framed => self.push_frames(key, cells.map(to_wire))?,
            _ => self.protobuf.extend(encode_row(key, cells.map(to_wire).collect())),
        }
        self.has_rows = true;
        Ok(())
    }

    pub fn take(&mut self) -> Vec<u8> {
        if self.text.is_empty() { std::mem::take(&mut self.protobuf) } else { std::mem::take(&mut self.text).into() }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.text += match self.format {
            Format::Json => "]}",
            Format::Xml => "</CellSet>",
            _ => "",
        };
        self.take()
    }

    pub fn into_reply(self) -> Reply {
        Reply::whole(self.format, self.finish())
    }

    fn push_json<'a>(&mut self, key: &[u8], cells: impl Iterator<Item = Cell<'a>>) {
        self.push_base64(if self.has_rows { r#",{"key":""# } else { r#"{"key":""# }, key, r#"","Cell":["#);
        for (index, cell) in cells.enumerate() {
            let opening = if index > 0 { r#",{"column":""# } else { r#"{"column":""# };
            self.push_base64(opening, &column_name(&cell), r#"","timestamp":"#);
            self.text += &cell.timestamp.to_string();
            self.push_base64(r#","$":""#, cell.value, r#""}"#);
        }
        self.text += "]}";
    }

    fn push_xml<'a>(&mut self, key: &[u8], cells: impl Iterator<Item = Cell<'a>>) {
        self.push_base64(r#"<Row key=""#, key, r#"">"#);
        for cell in cells {
            self.push_base64(r#"<Cell column=""#, &column_name(&cell), r#"" timestamp=""#);
            self.text += &cell.timestamp.to_string();
            self.push_base64(r#"">"#, cell.value, "</Cell>");
        }
        self.text += "</Row>";
    }

    fn push_base64(&mut self, before: &str, bytes: &[u8], after: &str) {
        self.text += before;
        BASE64.encode_string(bytes, &mut self.text);
        self.text += after;
    }

    /// A row that is too long for one frame is spread over several.
    fn push_frames(&mut self, key: &[u8], cells: impl Iterator<Item = wire::Cell>) -> Result<()> {
        let mut cells = cells.peekable();
        while let Some(first) = cells.next() {
            let mut bytes = key.len() + first.encoded_len() + 3 * FIELD_OVERHEAD_BYTES;
            let mut fits = |cell: &wire::Cell| {
                bytes += cell.encoded_len() + FIELD_OVERHEAD_BYTES;
                bytes <= FRAME_BYTES
            };
            let others = std::iter::from_fn(|| cells.next_if(&mut fits));
            let frame = encode_row(key, std::iter::once(first).chain(others).collect());
            let length = u16::try_from(frame.len()).map_err(|_| {
                let problem = format!(
                    "row '{:.64}' has a cell over the 64 KiB that this scan's protobuf can frame; use a scanner or JSON",
                    Printable(key)
                );
                Failure::new(StatusCode::NOT_ACCEPTABLE, problem)
            })?;
            self.protobuf.extend(length.to_be_bytes());
            self.protobuf.extend(frame);
        }
        Ok(())
    }
}

fn to_wire(cell: Cell<'_>) -> wire::Cell {
    let (column, value) = (Some(column_name(&cell).into()), Some(Bytes::copy_from_slice(cell.value)));
    wire::Cell { column, timestamp: Some(cell.timestamp), value }
}

/// A set of one row. Sets that are joined end to end are one set.
fn encode_row(key: &[u8], cells: Vec<wire::Cell>) -> Vec<u8> {
    wire::Rows { rows: vec![wire::Row { key: Some(Bytes::copy_from_slice(key)), cells }] }.encode_to_vec()
}
