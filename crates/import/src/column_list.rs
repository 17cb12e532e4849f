//! A file with no header, whose fields are listed as for HBase's ImportTsv.

use std::io::{BufRead, Read};

use bytes::Bytes;
use staffa_files::unusable;
use staffa_model::{Edit, Error, Mutation, Result, from_printable};

use crate::Args;
use crate::header::shown;
use crate::lines::{Line, Lines, Shape, Span};
use crate::mapping::with_cells;
use crate::partition::Partition;
use crate::records::{Dialect, Record, Records};
use crate::rows::Text;

#[derive(PartialEq)]
enum Role {
    Key,
    Timestamp,
    Ttl,
    Cell { family: Bytes, qualifier: Bytes },
}

pub struct ListedRows {
    records: Records<Box<dyn BufRead>>,
    /// Those of a line's fields.
    roles: Vec<Role>,
    /// The cells whose values are in the names of folders.
    folder_cells: Vec<(Role, Option<Bytes>)>,
    delimiter: u8,
    notes: Vec<String>,
}

impl ListedRows {
    pub fn open(input: impl Read + 'static, partition: &Partition, args: &Args) -> Result<Self> {
        let names: Vec<&str> = args.columns.iter().map(|name| name.trim()).collect();
        let mut roles = names.iter().map(|name| role(name)).collect::<Result<Vec<_>>>()?;
        if let Some(twice) = (0..roles.len()).find(|&index| roles[..index].contains(&roles[index])) {
            return Err(Error::invalid(format!("--columns has {} twice", names[twice])));
        }
        if !roles.contains(&Role::Key) || !roles.iter().any(|role| matches!(role, Role::Cell { .. })) {
            return Err(Error::invalid("--columns needs HBASE_ROW_KEY, and at least one family:qualifier"));
        }
        let (mut folder_cells, mut notes) = (Vec::new(), Vec::new());
        for (name, value) in partition.names.iter().zip(&partition.values) {
            match roles.iter().position(|role| matches!(role, Role::Cell { qualifier, .. } if qualifier == name)) {
                Some(place) => folder_cells.push((roles.remove(place), value.clone())),
                None => notes.push(format!("to store the folders' column, add FAMILY:{} to --columns", shown(name))),
            }
        }
        let text = Text::open(input, args)?;
        let dialect =
            likeliest_dialect(&text.start, roles.len(), args).ok_or_else(|| Error::invalid("give --delimiter"))?;
        if dialect.delimiter != b'\t' && args.dialects().count() > 1 {
            let delimiter = char::from(dialect.delimiter);
            notes.push(format!("the fields are read as separated by '{delimiter}'; --delimiter gives another"));
        }
        Ok(Self { records: text.records(dialect), roles, folder_cells, delimiter: dialect.delimiter, notes })
    }

    /// As in ImportTsv, a line can end early, and an empty field is an empty value.
    fn row(&self, Record { fields, flaw, .. }: Record) -> Result<Mutation, String> {
        flaw.map_or(Ok(()), Err)?;
        let lacks_too_much = self.roles.iter().skip(fields.len()).any(|role| !matches!(role, Role::Cell { .. }));
        if lacks_too_much || fields.iter().skip(self.roles.len()).any(|field| !field.is_empty()) {
            return Err(format!("--columns has {} fields, and it has {}", self.roles.len(), fields.len()));
        }
        let field = |wanted: Role| self.roles.iter().position(|role| *role == wanted).map(|index| &fields[index]);
        let number = |role: Role, what: &str| {
            let parse = |text: &Bytes| str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
            field(role)
                .map(|text| parse(text).ok_or_else(|| format!("its {what} is not a number of milliseconds")))
                .transpose()
        };
        let (timestamp, ttl_ms) = (number(Role::Timestamp, "timestamp")?, number(Role::Ttl, "TTL")?);
        let mut row = Mutation::new(field(Role::Key).filter(|key| !key.is_empty()).ok_or("its key is empty")?.clone());
        let folder_cells = self.folder_cells.iter().filter_map(|(role, value)| Some((role, value.clone()?)));
        for (role, value) in self.roles.iter().zip(fields).chain(folder_cells) {
            if let Role::Cell { family, qualifier } = role {
                row.edits.push(Edit::Put {
                    family: family.clone(),
                    qualifier: qualifier.clone(),
                    value,
                    timestamp,
                    ttl_ms,
                });
            }
        }
        with_cells(row)
    }
}

/// A tab, as ImportTsv assumes, unless another separator gives more lines a number of fields that can be stored.
fn likeliest_dialect(start: &[u8], width: usize, args: &Args) -> Option<Dialect> {
    args.dialects().max_by_key(|&dialect| {
        let mut records = Records::new(start, dialect);
        let widths: Vec<_> = std::iter::from_fn(|| Some(records.next().ok()??.fields.len())).take(100).collect();
        let count = |fewest: usize| widths.iter().filter(|found| (fewest..=width).contains(found)).count();
        // If none fits, the lines are to be refused for their real number of fields.
        let is_too_wide = count(2) == 0 && widths.iter().any(|&found| found > width);
        (count(2), is_too_wide, dialect.delimiter == b'\t', count(width))
    })
}

fn role(name: &str) -> Result<Role> {
    let (family, qualifier) = name.split_once(':').unwrap_or((name, ""));
    match name {
        "HBASE_ROW_KEY" => Ok(Role::Key),
        "HBASE_TS_KEY" => Ok(Role::Timestamp),
        "HBASE_CELL_TTL" => Ok(Role::Ttl),
        _ if name.to_ascii_uppercase().starts_with("HBASE_") && qualifier.is_empty() => Err(Error::invalid(format!(
            "--columns takes HBASE_ROW_KEY, HBASE_TS_KEY and HBASE_CELL_TTL, but not {name}"
        ))),
        _ => Ok(Role::Cell {
            family: from_printable(family.as_bytes()),
            qualifier: from_printable(qualifier.as_bytes()),
        }),
    }
}

impl Lines for ListedRows {
    fn next(&mut self) -> Result<Option<Line>> {
        let Some(record) = self.records.next().map_err(unusable)? else { return Ok(None) };
        Ok(Some(Line { span: Span::lines(record.first_line, record.last_line), row: self.row(record) }))
    }

    fn shape(&self) -> Shape<'_> {
        let family = |role: &Role| if let Role::Cell { family, .. } = role { Some(family.clone()) } else { None };
        Shape::Families(
            self.roles.iter().chain(self.folder_cells.iter().map(|(role, _)| role)).filter_map(family).collect(),
        )
    }

    fn guessed_delimiter(&self) -> Option<u8> {
        Some(self.delimiter)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
