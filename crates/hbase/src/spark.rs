//! The filter that HBase's Spark connector pushes down.
//!
//! ```text
//! E = ( E AND E ) | ( E OR E ) | NAME OP OPERAND | NAME isNull | NAME isNotNull | dummy Pass -1
//! ```

use std::collections::BTreeMap;

use bytes::Bytes;
use staffa_filter::{MAX_DEPTH, check_parts, too_deep};
use staffa_model::filter::{CompareOp, Field, Predicate, ValueType};
use staffa_model::{Error, Result};

use crate::exception::unsupported;
use crate::wire;

pub const CLASS: &str = "org.apache.hadoop.hbase.spark.SparkSQLPushDownFilter";
const ENCODER: &str = "org.apache.hadoop.hbase.spark.datasources.NaiveEncoder";

/// A predicate, and how deep it is.
type Tree = (Predicate, usize);

pub fn predicate(filter: &wire::SparkFilter) -> Result<Predicate> {
    if !["", ENCODER].contains(&filter.encoder()) {
        return Err(unsupported(format_args!("the encoder {:.200}: it cannot load Java classes", filter.encoder())));
    }
    let field = |column: &wire::SparkColumn| match column.family.is_empty() {
        true => Field::Key,
        false => Field::Column { family: column.family.clone(), qualifier: column.qualifier.clone() },
    };
    let fields = filter.columns.iter().map(|column| (&column.name[..], field(column))).collect();
    let parsed = Parser { words: filter.expression.split(' '), fields, operands: &filter.operands }.parse();
    parsed.map_err(|error| error.context(format_args!("Spark's filter {:.200}", filter.expression)))
}

struct Parser<'a> {
    words: std::str::Split<'a, char>,
    fields: BTreeMap<&'a str, Field>,
    operands: &'a [Bytes],
}

impl<'a> Parser<'a> {
    /// It does not recurse, since `IN` with a long list opens a bracket for each value.
    fn parse(mut self) -> Result<Predicate> {
        // For each open bracket, once they have been read, its left side and whether it is an AND.
        let mut open: Vec<Option<(Tree, bool)>> = Vec::new();
        for parts in 1.. {
            check_parts(parts / 2)?;
            let name = self.word()?;
            if name == "(" {
                open.push(None);
                continue;
            }
            let mut tree = (self.test(name)?, 0);
            while let Some((left, is_and)) = open.pop_if(|bracket| bracket.is_some()).flatten() {
                self.one_of(&[")"])?;
                tree = join(left, tree, is_and)?;
            }
            match open.last_mut() {
                Some(bracket) => *bracket = Some((tree, self.one_of(&["AND", "OR"])? == "AND")),
                None if self.words.next().is_none() => return Ok(tree.0),
                None => break,
            }
        }
        Err(Error::invalid("it goes on after its end"))
    }

    fn word(&mut self) -> Result<&'a str> {
        self.words.next().ok_or_else(|| Error::invalid("it ends too soon"))
    }

    fn one_of(&mut self, words: &[&str]) -> Result<&'a str> {
        let word = self.word()?;
        let wrong = || Error::invalid(format!("expected {}, but found {word:.64}", words.join(" or ")));
        Some(word).filter(|word| words.contains(word)).ok_or_else(wrong)
    }

    fn test(&mut self, name: &str) -> Result<Predicate> {
        let (always, never) = (Predicate::And(Vec::new()), Predicate::Or(Vec::new()));
        // A name that stands for no column is a value that every row lacks.
        let field = self.fields.get(name).cloned();
        let (op, value_type) = match self.word()? {
            "Pass" => return self.word().map(|_| always),
            "isNull" => return Ok(field.map_or(always, Predicate::Absent)),
            "isNotNull" => return Ok(field.map_or(never, Predicate::Present)),
            "==" => (CompareOp::Equal, Some(ValueType::Binary)),
            "!=" => (CompareOp::NotEqual, Some(ValueType::Binary)),
            "startsWith" => (CompareOp::Equal, Some(ValueType::BinaryPrefix)),
            "<" => (CompareOp::Less, None),
            "<=" => (CompareOp::LessOrEqual, None),
            ">" => (CompareOp::Greater, None),
            ">=" => (CompareOp::GreaterOrEqual, None),
            other => return Err(Error::invalid(format!("{other:.64} is no operator"))),
        };
        let index = self.word()?;
        let operand = index.parse().ok().and_then(|index: usize| self.operands.get(index));
        let typed =
            operand.and_then(|operand| value_type.map_or_else(|| typed(operand), |it| Some((it, operand.clone()))));
        let (value_type, operand) = typed.ok_or_else(|| Error::invalid(format!("it has no operand {index:.64}")))?;
        Ok(field.map_or(never, |field| Predicate::Compare { field, op, value_type, operand }))
    }
}

/// The operand of an order begins with its type.
fn typed(operand: &Bytes) -> Option<(ValueType, Bytes)> {
    let value_type = match operand.first()? {
        1 => ValueType::Int16,
        2 => ValueType::Int32,
        3 | 8 => ValueType::Int64,
        4 => ValueType::Float32,
        5 => ValueType::Float64,
        _ => ValueType::Binary,
    };
    Some((value_type, operand.slice(1..)))
}

/// A chain of one operator becomes one list.
fn join(left: Tree, right: Tree, is_and: bool) -> Result<Tree> {
    let members = |(predicate, depth): Tree| match (predicate, is_and) {
        (Predicate::And(members), true) | (Predicate::Or(members), false) => (members, depth.max(1)),
        (other, _) => (vec![other], depth + 1),
    };
    let (mut longer, mut shorter) = (members(left), members(right));
    if longer.0.len() < shorter.0.len() {
        std::mem::swap(&mut longer, &mut shorter);
    }
    let depth = longer.1.max(shorter.1);
    if depth > MAX_DEPTH {
        return Err(too_deep());
    }
    longer.0.append(&mut shorter.0);
    Ok((if is_and { Predicate::And(longer.0) } else { Predicate::Or(longer.0) }, depth))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(expression: &str) -> Result<Predicate> {
        let column = |family: &'static str, name: &str| wire::SparkColumn {
            family: family.into(),
            qualifier: "key".into(),
            name: name.into(),
        };
        let (operands, columns) = (vec![b"\x02\0\0\0\x07"[..].into()], vec![column("", "id"), column("f", "n")]);
        predicate(&wire::SparkFilter { expression: expression.into(), operands, columns, encoder: None })
    }

    #[test]
    fn an_expression_becomes_a_predicate() {
        let (column, operand) =
            (Field::Column { family: "f".into(), qualifier: "key".into() }, b"\0\0\0\x07"[..].into());
        let less = Predicate::Compare { field: Field::Key, op: CompareOp::Less, value_type: ValueType::Int32, operand };
        assert_eq!(
            parse("( ( id < 0 AND dummy Pass -1 ) OR ( n isNull OR other == 0 ) )").unwrap(),
            Predicate::Or(vec![Predicate::And(vec![less]), Predicate::Absent(column)])
        );
    }

    #[test]
    fn a_long_list_is_flat_and_a_malformed_or_endless_expression_is_refused() {
        let chain = |count: usize| "( ".repeat(count) + "n == 0" + &" OR n == 0 )".repeat(count);
        assert!(matches!(parse(&chain(20_000)), Ok(Predicate::Or(members)) if members.len() == 20_001));
        let nested = "( n == 0 OR ( n == 0 AND ".repeat(40) + "n == 0" + &" ) )".repeat(40);
        for bad in ["", "n", "n == 1", "n ~ 0", "( n == 0 )", "n == 0 )", "( n == 0 OR n == 0", &nested, &chain(60_000)]
        {
            assert!(parse(bad).is_err(), "{bad:.40}");
        }
    }
}
