//! A file with no header, whose fields are listed as for HBase's ImportTsv.

use std::io::{BufRead, Read};

use bytes::Bytes;
use encoding_rs::Encoding;
use staffa_files::unusable;
use staffa_model::{Edit, Error, Mutation, Result, from_printable};

use crate::Args;
use crate::lines::{Line, Lines, Shape, Span};
use crate::mapping::with_cells;
use crate::records::{Record, Records};
use crate::rows::{Text, check_encoding};

#[derive(PartialEq)]
enum Role {
    Key,
    Timestamp,
    Ttl,
    Cell { family: Bytes, qualifier: Bytes },
}

pub struct ListedRows {
    records: Records<Box<dyn BufRead>>,
    names: Vec<Bytes>,
    roles: Vec<Role>,
    encoding: &'static Encoding,
    notes: Vec<String>,
}

impl ListedRows {
    pub fn open(input: impl Read + 'static, args: &Args) -> Result<Self> {
        let names: Vec<&str> = args.columns.iter().map(|name| name.trim()).collect();
        let roles = names.iter().map(|name| role(name)).collect::<Result<Vec<_>>>()?;
        if let Some(twice) = (0..roles.len()).find(|&index| roles[..index].contains(&roles[index])) {
            return Err(Error::invalid(format!("--columns has {} twice", names[twice])));
        }
        if !roles.contains(&Role::Key) || !roles.iter().any(|role| matches!(role, Role::Cell { .. })) {
            return Err(Error::invalid("--columns needs HBASE_ROW_KEY, and at least one family:qualifier"));
        }
        let text = Text::open(input, args)?;
        // A tab, as ImportTsv assumes, unless more lines have the right number of fields by another separator.
        let fitting = |dialect| {
            let mut records = Records::new(&text.start[..], dialect);
            let first = std::iter::from_fn(|| records.next().ok().flatten()).take(100);
            first.filter(|record| record.fields.len() == roles.len()).count()
        };
        let dialect = args.dialects().max_by_key(|&dialect| (fitting(dialect), dialect.delimiter == b'\t'));
        let (dialect, encoding) = (dialect.ok_or_else(|| Error::invalid("give --delimiter"))?, text.encoding);
        let names = names.into_iter().map(|name| name.to_owned().into()).collect();
        let is_guess = dialect.delimiter != b'\t' && args.dialects().count() > 1;
        let guess = format!(
            "the fields are read as separated by '{}'; --delimiter gives another",
            char::from(dialect.delimiter)
        );
        Ok(Self {
            records: text.records(dialect),
            names,
            roles,
            encoding,
            notes: Vec::from_iter(is_guess.then_some(guess)),
        })
    }

    fn row(&self, Record { fields, flaw, .. }: Record) -> Result<Mutation, String> {
        flaw.map_or(Ok(()), Err)?;
        if fields.len() < self.roles.len() || fields[self.roles.len()..].iter().any(|field| !field.is_empty()) {
            return Err(format!("--columns has {} fields, and it has {}", self.roles.len(), fields.len()));
        }
        check_encoding(&self.names, &fields, self.encoding)?;
        let field = |wanted: Role| self.roles.iter().position(|role| *role == wanted).map(|index| &fields[index]);
        let number = |role: Role, what: &str| {
            let parse = |text: &Bytes| str::from_utf8(text).ok().and_then(|text| text.parse::<i64>().ok());
            field(role)
                .map(|text| parse(text).ok_or_else(|| format!("its {what} is not a number of milliseconds")))
                .transpose()
        };
        let (timestamp, ttl_ms) = (number(Role::Timestamp, "timestamp")?, number(Role::Ttl, "TTL")?);
        let mut row = Mutation::new(field(Role::Key).filter(|key| !key.is_empty()).ok_or("its key is empty")?.clone());
        for (role, value) in self.roles.iter().zip(fields).filter(|(_, value)| !value.is_empty()) {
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
        Ok(Some(Line { span: Span { first: record.first_line, last: record.last_line }, row: self.row(record) }))
    }

    fn shape(&self) -> Shape<'_> {
        let family = |role: &Role| if let Role::Cell { family, .. } = role { Some(family.clone()) } else { None };
        Shape::Families(self.roles.iter().filter_map(family).collect())
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
