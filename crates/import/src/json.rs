//! JSON objects: one on each line, or all in one array.

mod array;

use std::collections::BTreeMap;
use std::io::{BufRead, Read};

use bytes::Bytes;
use serde_json::value::RawValue;
use staffa_files::unusable;
use staffa_model::{Error, Mutation, Result};

use self::array::Elements;
use crate::Args;
use crate::lines::{Line, Lines, Shape, Span};
use crate::mapping::Mapping;
use crate::partition::Partition;
use crate::records::{Dialect, Records};
use crate::rows::Text;

/// By name: a string's text, nothing for `null`, and anything else as the file spells it.
pub type Object = BTreeMap<Bytes, Option<Bytes>>;

pub enum Objects {
    Lines(Box<Records<Box<dyn BufRead>>>),
    Array(Elements<Box<dyn BufRead>>),
}

impl Objects {
    pub fn open(input: impl Read + 'static, args: &Args) -> Result<Self> {
        let text = Text::open(input, args)?;
        let dialect = Dialect { delimiter: b',', quotes: false, keep_spaces: true, is_marked: false };
        match text.start.trim_ascii_start() {
            [b'[', ..] => Ok(Self::Array(Elements::new(text.reader()))),
            [b'{', b'\n' | b'\r', ..] => Err(Error::invalid(
                "its first object takes several lines; put each on one, as `jq -c .` does, or all in one array",
            )),
            _ => Ok(Self::Lines(text.records(dialect).into())),
        }
    }

    /// The line on which the next object starts, and the object or what is wrong with it.
    pub fn next(&mut self) -> Result<Option<(u64, Result<Object, String>)>> {
        Ok(match self {
            Self::Lines(lines) => lines.next_line().map_err(unusable)?.map(|(line, text)| (line, parse(text))),
            Self::Array(elements) => elements.next().map_err(unusable)?.map(|(line, text)| (line, parse(&text))),
        })
    }
}

fn parse(text: &[u8]) -> Result<Object, String> {
    let not_an_object = |error: serde_json::Error| {
        let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        match ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word.as_bytes())) {
            Some(word) => format!("it has {word}, which is not JSON; write null, or \"{word}\" in quotes"),
            None => format!("it is not one JSON object: {}", error.to_string().replace(" line 1 column ", " column ")),
        }
    };
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(text.trim_ascii_end()).map_err(not_an_object)?;
    let value = |raw: &RawValue| match raw.get() {
        "null" => Ok(None),
        quoted if quoted.starts_with('"') => serde_json::from_str::<String>(quoted).map(|text| Some(text.into())),
        spelled => Ok(Some(spelled.to_owned().into())),
    };
    fields.into_iter().map(|(name, raw)| Ok((name.into(), value(raw).map_err(not_an_object)?))).collect()
}

pub struct JsonRows {
    objects: Objects,
    partition: Partition,
    args: Args,
    /// That of the last line, which mostly fits the next.
    mapping: Option<Mapping>,
}

impl JsonRows {
    pub fn open(input: impl Read + 'static, partition: &Partition, args: &Args) -> Result<Self> {
        Ok(Self {
            objects: Objects::open(input, args)?,
            partition: partition.clone(),
            args: args.clone(),
            mapping: None,
        })
    }

    fn row(&mut self, object: Object) -> Result<Mutation, String> {
        let (names, values): (Vec<_>, _) = object.into_iter().unzip();
        let fitting = self.mapping.take().filter(|mapping| mapping.names() == names);
        self.mapping.insert(fitting.map_or_else(|| Mapping::new(names, &self.partition, &self.args), Ok)?).row(values)
    }
}

impl Lines for JsonRows {
    fn next(&mut self) -> Result<Option<Line>> {
        let Some((number, object)) = self.objects.next()? else { return Ok(None) };
        Ok(Some(Line { span: Span::line(number), row: object.and_then(|object| self.row(object)) }))
    }

    fn shape(&self) -> Shape<'_> {
        self.args.family.clone().map_or(Shape::Unknown, |family| Shape::Families([family.into()].into()))
    }
}
