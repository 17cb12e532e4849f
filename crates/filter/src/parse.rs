//! HBase's filter language.
//!
//! ```text
//! any   = all { "OR" all }
//! all   = unit { "AND" unit }
//! unit  = "SKIP" unit | "WHILE" unit | "(" any ")" | Name "(" { argument [","] } ")"
//! ```

use std::str::FromStr;

use bytes::Bytes;
use staffa_model::filter::{Comparator, CompareOp, Comparison};
use staffa_model::{Error, Filter, Printable, Result};

use crate::{MAX_DEPTH, MAX_TEXT_BYTES, too_deep};

/// Each filter of the language, with its arguments.
pub const NAMES: [(&str, &str); 19] = [
    ("ColumnCountGetFilter", "limit"),
    ("ColumnPaginationFilter", "limit, offset"),
    ("ColumnPrefixFilter", "'prefix'"),
    ("ColumnRangeFilter", "'min', minIncluded, 'max', maxIncluded"),
    ("ColumnValueFilter", "'family', 'qualifier', operator, 'comparator:value'"),
    ("DependentColumnFilter", "'family', 'qualifier' [, dropColumn [, operator, 'comparator:value']]"),
    ("FamilyFilter", "operator, 'comparator:value'"),
    ("FirstKeyOnlyFilter", ""),
    ("InclusiveStopFilter", "'row'"),
    ("KeyOnlyFilter", "[lengthAsValue]"),
    ("MultipleColumnPrefixFilter", "'prefix', ..."),
    ("PageFilter", "rows"),
    ("PrefixFilter", "'prefix'"),
    ("QualifierFilter", "operator, 'comparator:value'"),
    ("RowFilter", "operator, 'comparator:value'"),
    ("SingleColumnValueExcludeFilter", SINGLE_COLUMN_ARGUMENTS),
    ("SingleColumnValueFilter", SINGLE_COLUMN_ARGUMENTS),
    ("TimestampsFilter", "timestamp, ..."),
    ("ValueFilter", "operator, 'comparator:value'"),
];
const SINGLE_COLUMN_ARGUMENTS: &str =
    "'family', 'qualifier', operator, 'comparator:value' [, filterIfMissing, latestVersionOnly]";

/// Reads text such as `PrefixFilter('a') AND ValueFilter(=, 'binary:b')`.
pub fn parse(text: &[u8]) -> Result<Filter> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::too_large("the filter's text", text.len(), MAX_TEXT_BYTES));
    }
    let mut parser = Parser { rest: text };
    let parsed = parser.any(0).and_then(|filter| match parser.rest.trim_ascii_start() {
        [] => Ok(filter),
        _ => Err(parser.expected("AND, OR or the end")),
    });
    parsed.map_err(|error| error.context(format_args!("incorrect filter \"{:#.200}\"", Printable(text))))
}

struct Parser<'a> {
    rest: &'a [u8],
}

enum Argument<'a> {
    Quoted(Bytes),
    Bare(&'a [u8]),
}

impl<'a> Parser<'a> {
    fn any(&mut self, depth: usize) -> Result<Filter> {
        self.list("OR", Filter::Or, |parser| parser.list("AND", Filter::And, |parser| parser.unit(depth)))
    }

    fn list(
        &mut self,
        separator: &str,
        combine: fn(Vec<Filter>) -> Filter,
        item: impl Fn(&mut Self) -> Result<Filter>,
    ) -> Result<Filter> {
        let mut items = vec![item(self)?];
        while self.keyword(separator) {
            items.push(item(self)?);
        }
        Ok(<[Filter; 1]>::try_from(items).map_or_else(combine, |[only]| only))
    }

    fn unit(&mut self, depth: usize) -> Result<Filter> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        if self.keyword("SKIP") {
            return Ok(Filter::Skip(Box::new(self.unit(depth + 1)?)));
        }
        if self.keyword("WHILE") {
            return Ok(Filter::While(Box::new(self.unit(depth + 1)?)));
        }
        if self.symbol(b'(') {
            let filter = self.any(depth + 1)?;
            return if self.symbol(b')') { Ok(filter) } else { Err(self.expected("AND, OR or ')'")) };
        }
        let word = self.take_while(|byte| byte.is_ascii_alphanumeric());
        let Some((name, usage)) = NAMES.iter().find(|(name, _)| name.as_bytes() == word) else {
            return Err(match word {
                [] => self.expected("a filter"),
                _ => Error::invalid(format!("there is no filter called {:.64}", Printable(word))),
            });
        };
        let arguments = self.arguments()?;
        build(name, &arguments)?.ok_or_else(|| Error::invalid(format!("the arguments must be {name}({usage})")))
    }

    fn arguments(&mut self) -> Result<Vec<Argument<'a>>> {
        if !self.symbol(b'(') {
            return Err(self.expected("'('"));
        }
        let mut arguments = Vec::new();
        while !self.symbol(b')') {
            if self.symbol(b'\'') {
                arguments.push(Argument::Quoted(self.quoted()?));
            } else if !self.symbol(b',') {
                match self.take_while(|byte| !byte.is_ascii_whitespace() && !b",()'".contains(&byte)) {
                    [] => return Err(self.expected("an argument or ')'")),
                    word => arguments.push(Argument::Bare(word)),
                }
            }
        }
        Ok(arguments)
    }

    /// The rest of a string, in which two quotes stand for one.
    fn quoted(&mut self) -> Result<Bytes> {
        let mut text = Vec::new();
        loop {
            self.rest = match self.rest {
                [b'\'', b'\'', rest @ ..] => {
                    text.push(b'\'');
                    rest
                }
                [b'\'', rest @ ..] => {
                    self.rest = rest;
                    return Ok(text.into());
                }
                [byte, rest @ ..] => {
                    text.push(*byte);
                    rest
                }
                [] => return Err(self.expected("a closing quote")),
            };
        }
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let text = self.rest.trim_ascii_start();
        let (word, rest) = text.split_at(text.iter().take_while(|&&byte| wanted(byte)).count());
        self.rest = rest;
        word
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = Self { rest: self.rest };
        let found = ahead.take_while(|byte| byte.is_ascii_alphanumeric()) == keyword.as_bytes();
        if found {
            *self = ahead;
        }
        found
    }

    fn symbol(&mut self, symbol: u8) -> bool {
        self.rest.trim_ascii_start().strip_prefix(&[symbol]).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        match self.rest.trim_ascii_start() {
            [] => Error::invalid(format!("expected {what} at the end")),
            rest => Error::invalid(format!("expected {what} at \"{:#.32}\"", Printable(rest))),
        }
    }
}

/// None if the arguments are of the wrong number or kind.
fn build(name: &str, arguments: &[Argument<'_>]) -> Result<Option<Filter>> {
    use Argument::{Bare, Quoted};

    let test = arguments.windows(2).find_map(|pair| match pair {
        [Bare(op), Quoted(comparator)] => Some((operator(op)?, comparator)),
        _ => None,
    });
    let test = test.map(|(op, comparator)| comparison(op, comparator)).transpose()?;
    let build = || {
        Some(match (name, arguments) {
            ("KeyOnlyFilter", []) => Filter::KeyOnly { length_as_value: false },
            ("KeyOnlyFilter", [flag]) => Filter::KeyOnly { length_as_value: flag.parsed()? },
            ("FirstKeyOnlyFilter", []) => Filter::FirstKeyOnly,
            ("PrefixFilter", [prefix]) => Filter::Prefix(prefix.text()?),
            ("InclusiveStopFilter", [row]) => Filter::InclusiveStop(row.text()?),
            ("PageFilter", [rows]) => Filter::Page(rows.parsed()?),
            ("RowFilter", [_, _]) => Filter::Row(test?),
            ("FamilyFilter", [_, _]) => Filter::Family(test?),
            ("QualifierFilter", [_, _]) => Filter::Qualifier(test?),
            ("ValueFilter", [_, _]) => Filter::Value(test?),
            ("ColumnPrefixFilter", [prefix]) => Filter::ColumnPrefix(prefix.text()?),
            ("MultipleColumnPrefixFilter", all) => {
                Filter::MultipleColumnPrefix(all.iter().map(Argument::text).collect::<Option<_>>()?)
            }
            ("ColumnRangeFilter", [min, min_included, max, max_included]) => Filter::ColumnRange {
                min: min.text()?,
                min_included: min_included.parsed()?,
                max: max.text()?,
                max_included: max_included.parsed()?,
            },
            ("ColumnCountGetFilter", [limit]) => Filter::ColumnCountGet(limit.parsed()?),
            ("ColumnPaginationFilter", [limit, offset]) => {
                Filter::ColumnPagination { limit: limit.parsed()?, offset: offset.parsed()? }
            }
            ("TimestampsFilter", all) => Filter::Timestamps(all.iter().map(Argument::parsed).collect::<Option<_>>()?),
            (
                "SingleColumnValueFilter" | "SingleColumnValueExcludeFilter",
                [family, qualifier, Bare(_), Quoted(_), flags @ ..],
            ) => {
                let (filter_if_missing, latest_version_only) = match flags {
                    [] => (false, true),
                    [if_missing, latest_only] => (if_missing.parsed()?, latest_only.parsed()?),
                    _ => return None,
                };
                Filter::SingleColumnValue {
                    family: family.text()?,
                    qualifier: qualifier.text()?,
                    test: test?,
                    filter_if_missing,
                    latest_version_only,
                    exclude_column: name.contains("Exclude"),
                }
            }
            ("ColumnValueFilter", [family, qualifier, _, _]) => {
                Filter::ColumnValue { family: family.text()?, qualifier: qualifier.text()?, test: test? }
            }
            ("DependentColumnFilter", [family, qualifier, rest @ ..]) => {
                let (drop_column, test) = match rest {
                    [] => (false, None),
                    [drop_column] => (drop_column.parsed()?, None),
                    [drop_column, _, _] => (drop_column.parsed()?, Some(test?)),
                    _ => return None,
                };
                Filter::DependentColumn { family: family.text()?, qualifier: qualifier.text()?, drop_column, test }
            }
            _ => return None,
        })
    };
    Ok(build())
}

impl Argument<'_> {
    fn text(&self) -> Option<Bytes> {
        if let Self::Quoted(text) = self { Some(text.clone()) } else { None }
    }

    /// A number, or a boolean in any case.
    fn parsed<T: FromStr>(&self) -> Option<T> {
        let Self::Bare(word) = self else { return None };
        str::from_utf8(word).ok()?.to_ascii_lowercase().parse().ok()
    }
}

fn operator(word: &[u8]) -> Option<CompareOp> {
    Some(match word {
        b"<" => CompareOp::Less,
        b"<=" => CompareOp::LessOrEqual,
        b"=" => CompareOp::Equal,
        b"!=" => CompareOp::NotEqual,
        b">=" => CompareOp::GreaterOrEqual,
        b">" => CompareOp::Greater,
        _ => return None,
    })
}

fn comparison(op: CompareOp, text: &Bytes) -> Result<Comparison> {
    let colon = text.iter().position(|&byte| byte == b':');
    let (kind, value) = colon.map_or((&[][..], Bytes::new()), |colon| (&text[..colon], text.slice(colon + 1..)));
    let as_text = || {
        let not_text = |_| {
            Error::invalid(format!(
                "'{:.64}' is not UTF-8; to compare bytes, use binary: or binaryprefix:",
                Printable(text)
            ))
        };
        String::from_utf8(value.to_vec()).map_err(not_text)
    };
    let comparator = match kind {
        b"binary" => Comparator::Binary(value),
        b"binaryprefix" => Comparator::BinaryPrefix(value),
        b"regexstring" => Comparator::Regex { pattern: as_text()?, ignore_case: false },
        b"regexstringnocase" => Comparator::Regex { pattern: as_text()?, ignore_case: true },
        b"substring" => Comparator::Substring(as_text()?),
        _ => {
            return Err(Error::invalid(format!(
                "'{:#.64}' must start with binary:, binaryprefix:, regexstring:, regexstringnocase: or substring:",
                Printable(text)
            )));
        }
    };
    Ok(Comparison { op, comparator })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skip_binds_before_and_and_and_before_or() {
        let prefix = |text: &'static str| Filter::Prefix(text.into());
        assert_eq!(
            parse(b"(PrefixFilter('a') OR SKIP PrefixFilter('it''s')\nAND(PrefixFilter ( ') OR (' )))").unwrap(),
            Filter::Or(vec![prefix("a"), Filter::And(vec![Filter::Skip(Box::new(prefix("it's"))), prefix(") OR (")])])
        );
    }

    #[test]
    fn an_operand_that_must_be_text_is_not_mended() {
        for text in [&b"ValueFilter(=, 'substring:\xFF')"[..], b"RowFilter(=, 'regexstring:\xFF')"] {
            assert!(parse(text).unwrap_err().message().contains("is not UTF-8"));
        }
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("", "expected a filter"),
            ("Ripeness()", "no filter called Ripeness"),
            ("PageFilter(-1)", "PageFilter(rows)"),
            ("PrefixFilter('a)", "closing quote"),
            ("PrefixFilter('a') and KeyOnlyFilter()", "AND, OR or the end"),
            ("ValueFilter(=, 'red')", "must start with binary:"),
            ("ValueFilter(==, 'binary:a')", "ValueFilter(operator"),
            (&"(".repeat(100_000), "nested too deeply"),
        ] {
            let error = parse(text.as_bytes()).unwrap_err();
            assert!(error.message().contains(cause), "{error}");
        }
    }
}
