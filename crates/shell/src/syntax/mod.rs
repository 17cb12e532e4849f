//! The part of Ruby in which HBase's commands are written.
//!
//! ```text
//! statement = [ name "=" ] ( value | [ handle "." ] command [ items | "(" items ")" ] )
//! items     = { value "," } { key "=>" value "," }
//! value     = string { "+" string } | number | name | "[" items "]" | "{" items "}"
//! ```

mod lexer;
mod literal;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

pub(crate) use lexer::Lexer;
use lexer::Token;
pub(crate) use value::Value;

use crate::failure::{Failure, Result};
use crate::input::Input;

const MAX_NESTING: usize = 16;

pub(crate) type Variables = BTreeMap<String, Value>;

#[derive(Debug, PartialEq)]
pub(crate) struct Statement {
    /// The variable that takes the result.
    pub variable: Option<String>,
    pub action: Action,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    Value(Value),
    /// A handle in front of the command has become its first argument.
    Command {
        name: String,
        arguments: Vec<Value>,
    },
}

/// The next statement, or none at the end of the input.
pub(crate) fn next_statement(
    lexer: &mut Lexer,
    input: &mut dyn Input,
    variables: &Variables,
) -> Result<Option<Statement>> {
    let Some(tokens) = lexer.statement(input)? else { return Ok(None) };
    let parsed = Parser { rest: &tokens, variables }.statement();
    parsed.map(Some).map_err(|failure| ruby_in(&tokens, variables).map_or(failure, Failure::not_ruby))
}

/// The Ruby that a statement which did not parse seems to be.
fn ruby_in(tokens: &[Token], variables: &Variables) -> Option<&'static str> {
    use Token::{Symbol, Word};

    if tokens.windows(2).any(|pair| matches!(pair, [Symbol('{'), Symbol('|')] | [Symbol('.'), Symbol('.')])) {
        return Some("a loop or a block");
    }
    if tokens.iter().any(|token| matches!(token, Word(word) if word.ends_with("Filter"))) {
        return Some("Java's filter classes; give the filter as text, such as FILTER => \"PrefixFilter('a')\"");
    }
    let is_handle = |token: &Token| matches!(token, Word(name) if variables.contains_key(name));
    let calls_method = |three: &[Token]| matches!(three, [before, Symbol('.'), Word(_)] if !is_handle(before));
    match tokens {
        [Word(name), Symbol('.'), Word(command), ..] if !variables.contains_key(name) && is_command(command) => None,
        _ => tokens.windows(3).any(calls_method).then_some("Ruby's or Java's methods"),
    }
}

fn is_command(name: &str) -> bool {
    crate::commands::find(name).is_ok()
}

struct Parser<'a> {
    rest: &'a [Token],
    variables: &'a Variables,
}

impl Parser<'_> {
    fn statement(&mut self) -> Result<Statement> {
        let mut variable = None;
        if let [Token::Word(name), Token::Symbol('='), rest @ ..] = self.rest {
            (variable, self.rest) = (Some(name.clone()), rest);
        }
        let action = match self.rest {
            [Token::Word(handle), Token::Symbol('.'), Token::Word(name), rest @ ..] => match self.variables.get(handle)
            {
                Some(table @ Value::Table(_)) => self.command(name, vec![table.clone()], rest)?,
                _ => return Err(Failure::usage(format!("{handle:.64} is not a table; get_table gives one"))),
            },
            [Token::Word(name)] if self.named(name).is_ok() => Action::Value(self.value(MAX_NESTING)?),
            [Token::Word(name), rest @ ..] => self.command(name, Vec::new(), rest)?,
            _ => Action::Value(self.value(MAX_NESTING)?),
        };
        if self.rest.is_empty() { Ok(Statement { variable, action }) } else { Err(self.expected("a comma or the end")) }
    }

    fn command(&mut self, name: &str, mut arguments: Vec<Value>, rest: &[Token]) -> Result<Action> {
        self.rest = &self.rest[self.rest.len() - rest.len()..];
        let close = self.symbol('(').then_some(')');
        arguments.extend(self.items(close, MAX_NESTING)?);
        Ok(Action::Command { name: name.into(), arguments })
    }

    /// Values up to the bracket `close`, or the end. Pairs after them make one hash.
    fn items(&mut self, close: Option<char>, nesting_left: usize) -> Result<Vec<Value>> {
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        while !close.map_or(self.rest.is_empty(), |close| self.symbol(close)) {
            match self.key() {
                Some(key) => pairs.push((key, self.value(nesting_left)?)),
                None if pairs.is_empty() && close != Some('}') => values.push(self.value(nesting_left)?),
                None => return Err(self.expected("NAME => value")),
            }
            if !self.symbol(',') && self.rest.first() != close.map(Token::Symbol).as_ref() {
                return Err(self.expected(&close.map_or("a comma".into(), |close| format!("a comma or {close}"))));
            }
        }
        values.extend((!pairs.is_empty()).then_some(Value::Hash(pairs)));
        Ok(values)
    }

    fn key(&mut self) -> Option<String> {
        let [key, Token::Arrow | Token::Symbol(':'), rest @ ..] = self.rest else { return None };
        let key = match key {
            Token::Word(word) => word.clone(),
            Token::Literal(Value::Text(text)) => String::from_utf8_lossy(text).into(),
            _ => return None,
        };
        self.rest = rest;
        Some(key)
    }

    fn value(&mut self, nesting_left: usize) -> Result<Value> {
        let too_deep = || Failure::usage(format!("brackets can be nested at most {MAX_NESTING} deep"));
        let nesting_left = nesting_left.checked_sub(1).ok_or_else(too_deep)?;
        if self.symbol('[') {
            return self.items(Some(']'), nesting_left).map(Value::List);
        }
        if self.symbol('{') {
            return Ok(self.items(Some('}'), nesting_left)?.pop().unwrap_or(Value::Hash(Vec::new())));
        }
        let (value, rest) = match self.rest {
            [Token::Literal(Value::Text(first)), rest @ ..] => joined(first, rest),
            [Token::Literal(value), rest @ ..] => (value.clone(), rest),
            [Token::Word(name), rest @ ..] => (self.named(name)?, rest),
            _ => return Err(self.expected("a value")),
        };
        self.rest = rest;
        if let [Token::Symbol('+' | '-' | '*' | '/' | '%'), ..] = rest {
            return Err(Failure::not_ruby("arithmetic"));
        }
        Ok(value)
    }

    fn named(&self, name: &str) -> Result<Value> {
        match name {
            "true" | "TRUE" => Ok(Value::Boolean(true)),
            "false" | "FALSE" => Ok(Value::Boolean(false)),
            "nil" => Ok(Value::Nil),
            // The constants that set_quota takes.
            "THROTTLE" | "NONE" if !self.variables.contains_key(name) => Ok(Value::Text(name.to_owned().into())),
            _ => (self.variables.get(name).cloned())
                .ok_or_else(|| Failure::usage(format!("{name:.64} is not a variable; text needs quotes"))),
        }
    }

    fn symbol(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(&[Token::Symbol(symbol)]).map(|rest| self.rest = rest).is_some()
    }

    fn expected(&self, what: &str) -> Failure {
        Failure::Usage(match self.rest {
            [] => format!("expected {what} at the end"),
            [Token::Symbol(quote @ ('‘' | '’' | '“' | '”')), ..] => {
                format!("{quote} is a curly quote; use ' or \"")
            }
            [key, Token::Symbol('='), ..] => format!("expected => after {key}, but found ="),
            [found, ..] => format!("expected {what}, but found {found}"),
        })
    }
}

/// `first` and the strings added to it, and the tokens after them.
fn joined<'a>(first: &[u8], mut rest: &'a [Token]) -> (Value, &'a [Token]) {
    let mut text = first.to_vec();
    while let [Token::Symbol('+'), Token::Literal(Value::Text(more)), after @ ..] = rest {
        text.extend_from_slice(more);
        rest = after;
    }
    (Value::Text(text.into()), rest)
}
