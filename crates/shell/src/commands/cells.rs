//! How commands name columns, and how they show cells.

use bytes::Bytes;
use jiff::tz::TimeZone;
use staffa_model::{Cell, CellKind, Column, Printable};

use crate::arguments::{FromValue, Pairs};
use crate::failure::{Failure, Result};
use crate::format::{BYTES_CLASS, Formatter, LocalTime};
use crate::value::Value;

/// `family`, `family:qualifier` or `family:qualifier:formatter`.
pub(super) struct ColumnName {
    pub column: Column,
    pub formatter: Option<Formatter>,
}

impl FromValue for ColumnName {
    fn from_value(value: Value, what: &str) -> Result<Self> {
        let mut family = Bytes::from_value(value, what)?;
        let Some(colon) = family.iter().position(|&byte| byte == b':') else {
            return Ok(Self { column: Column { family, qualifier: None }, formatter: None });
        };
        let mut qualifier = family.split_off(colon).slice(1..);
        let mut formatter = None;
        // HBase takes all that follows a second colon for a formatter, and so writes 'f:a:b' to 'f:a'.
        if let Some(colon) = qualifier.iter().rposition(|&byte| byte == b':')
            && let Ok(known) = Formatter::named(&String::from_utf8_lossy(&qualifier[colon + 1..]))
        {
            formatter = Some(known);
            qualifier.truncate(colon);
        }
        Ok(Self { column: Column { family, qualifier: Some(qualifier) }, formatter })
    }
}

impl ColumnName {
    /// The family and qualifier of one column: a bare family means its empty qualifier.
    pub fn single(self) -> (Bytes, Bytes) {
        (self.column.family, self.column.qualifier.unwrap_or_default())
    }

    /// A mistyped formatter would otherwise read as a column that has no cells.
    fn refuse_unknown_formatter(&self) -> Result<()> {
        let qualifier = self.column.qualifier.as_deref().unwrap_or_default();
        match qualifier.iter().rposition(|&byte| byte == b':').map(|colon| &qualifier[colon + 1..]) {
            Some(ending @ [b't', b'o', b'A'..=b'Z', ..]) if self.formatter.is_none() => Err(Failure::usage(format!(
                "{}; if it is part of the qualifier, add :toStringBinary",
                Formatter::no_such(&String::from_utf8_lossy(ending))
            ))),
            _ => Ok(()),
        }
    }
}

/// How one read shows its cells.
pub(super) struct CellStyle {
    formatter: Formatter,
    /// The columns that have a formatter of their own.
    columns: Vec<(Column, Formatter)>,
    max_length: Option<usize>,
}

impl CellStyle {
    pub const OPTIONS: &str = "FORMATTER FORMATTER_CLASS MAXLENGTH";

    pub fn new(columns: &[ColumnName], options: &mut Pairs) -> Result<Self> {
        columns.iter().try_for_each(ColumnName::refuse_unknown_formatter)?;
        if options.take::<String>("FORMATTER_CLASS")?.is_some_and(|class| class != BYTES_CLASS) {
            return Err(Failure::not_ruby("a Java class as a formatter"));
        }
        let formatter = options.take::<String>("FORMATTER")?.map(|name| Formatter::named(&name)).transpose()?;
        Ok(Self {
            formatter: formatter.unwrap_or_default(),
            columns: columns.iter().filter_map(|name| Some((name.column.clone(), name.formatter?))).collect(),
            max_length: options.take::<i64>("MAXLENGTH")?.and_then(|length| length.try_into().ok()),
        })
    }

    /// A key or a name. FORMATTER applies to these too, where it can read them.
    pub fn name(&self, bytes: &[u8]) -> String {
        self.formatter.show(bytes).unwrap_or_else(|_| Printable(bytes).to_string())
    }

    pub fn column(&self, cell: &Cell<'_>) -> String {
        format!("{}:{}", self.name(cell.family), self.name(cell.qualifier))
    }

    /// `timestamp=..., value=...`.
    pub fn content(&self, cell: &Cell<'_>, zone: &TimeZone) -> Result<String> {
        let time = LocalTime { ms: cell.timestamp, zone };
        let is_of_cell =
            |column: &Column| column.family == cell.family && column.qualifier.as_deref() == Some(cell.qualifier);
        let formatter = self.columns.iter().find(|(column, _)| is_of_cell(column)).map_or(self.formatter, |own| own.1);
        let text = match cell.kind {
            CellKind::Put => format!("timestamp={time}, value={}", formatter.show(cell.value)?),
            marker => format!("timestamp={time}, type={marker:?}"),
        };
        Ok(match self.max_length {
            Some(length) => text.chars().take(length).collect(),
            None => text,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_known_name_is_a_formatter() {
        for (name, qualifier) in [("f:x:toLong", "x"), ("f:x:toDo", "x:toDo"), ("f:x:c(1)", "x:c(1)")] {
            let column = ColumnName::from_value(Value::Text(name.into()), "").unwrap();
            assert_eq!(column.formatter.is_some(), qualifier == "x");
            assert_eq!(column.refuse_unknown_formatter().is_err(), qualifier == "x:toDo");
            assert_eq!(column.single().1, qualifier);
        }
    }
}
