//! Makes a tree of a statement's tokens. The grammar is in the parent module.

use std::collections::BTreeMap;

use super::token::{Spaced, Token};
use super::tree::{Block, Call, Expression, Jump};
use crate::failure::{Failure, Result};
use crate::value::Value;

const MAX_NESTING: usize = 32;
/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 9] = [
    &["..", "..."],
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<"],
    &["+", "-"],
    &["*", "/", "%"],
    &["**"],
];
const POWER: usize = OPERATORS.len() - 1;
/// The words that end an expression, and so are no argument of it.
const ENDING_WORDS: [&str; 13] =
    ["do", "end", "then", "else", "elsif", "if", "unless", "in", "and", "or", "while", "until", "rescue"];
/// Their classes are known by their last names. Another package's class of the same name would be another class.
const PACKAGES: [&str; 2] = ["org.apache.hadoop.", "java."];

pub(super) fn parse(tokens: &[Spaced], is_variable: &dyn Fn(&str) -> bool) -> Result<Expression> {
    let mut parser = Parser { rest: tokens, is_variable, declared: BTreeMap::new(), nesting: 0, loops: 0 };
    let statement = parser.statement()?;
    if parser.rest.is_empty() { Ok(statement) } else { Err(parser.expected("a comma or the end")) }
}

struct Parser<'a> {
    rest: &'a [Spaced],
    is_variable: &'a dyn Fn(&str) -> bool,
    /// The variables that this statement has introduced, each with how many tokens were left then.
    declared: BTreeMap<&'a str, usize>,
    nesting: usize,
    loops: usize,
}

impl<'a> Parser<'a> {
    fn statements(&mut self, ends: &[&str]) -> Result<Expression> {
        let mut statements = Vec::new();
        loop {
            self.skip_separators();
            if ends.iter().any(|end| self.is_at(end)) {
                return Ok(Expression::Sequence(statements));
            }
            statements.push(self.statement()?);
            if self.peek() != Some(&Token::Separator) && !ends.iter().any(|end| self.is_at(end)) {
                return Err(self.expected(&format!("a comma or {}", ends[0])));
            }
        }
    }

    fn statement(&mut self) -> Result<Expression> {
        let statement = self.condition()?;
        match self.take_any(&["if", "unless", "while", "until", "rescue"]) {
            None => Ok(statement),
            Some("if") => Ok(Expression::If(vec![(self.condition()?, statement)])),
            Some("unless") => Ok(Expression::If(vec![(applied("!", self.condition()?), statement)])),
            Some(word) => Err(Failure::not_ruby(&format!("`{word}`"))),
        }
    }

    fn condition(&mut self) -> Result<Expression> {
        let negatable = |parser: &mut Self| match parser.take("not") {
            true => Ok(applied("!", parser.expression()?)),
            false => parser.expression(),
        };
        let mut condition = negatable(self)?;
        while let Some(word) = self.take_any(&["and", "or"]) {
            condition = chained(condition, Call::new(if word == "and" { "&&" } else { "||" }, vec![negatable(self)?]));
        }
        Ok(condition)
    }

    fn expression(&mut self) -> Result<Expression> {
        if let [
            (Token::Word(name), _),
            (Token::Symbol(sign @ ("=" | "+=" | "-=" | "*=" | "/=" | "%=")), _),
            rest @ ..,
        ] = self.rest
        {
            self.rest = rest;
            let value = match (sign.trim_end_matches('='), self.nested(Self::expression)?) {
                ("", value) => value,
                (operator, value) => chained(Expression::Name(name.clone()), Call::new(operator, vec![value])),
            };
            self.declare(name);
            return Ok(Expression::Assignment(name.clone(), Box::new(value)));
        }
        let operation = self.operation(0)?;
        if !self.take("?") {
            return Ok(operation);
        }
        let chosen = self.nested(Self::expression)?;
        self.require(":")?;
        Ok(Expression::If(vec![(operation, chosen), (always(), self.nested(Self::expression)?)]))
    }

    /// Operands with the operators of level `loosest` and tighter.
    fn operation(&mut self, loosest: usize) -> Result<Expression> {
        let mut left = self.nested(Self::operand)?;
        while let Some((level, operator)) =
            (loosest..OPERATORS.len()).find_map(|level| Some((level, self.take_any(OPERATORS[level])?)))
        {
            let right = match level {
                POWER => self.nested(|parser| parser.operation(POWER))?,
                _ => self.operation(level + 1)?,
            };
            left = chained(left, Call::new(operator, vec![right]));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expression> {
        if self.take("!") {
            return Ok(applied("!", self.nested(Self::operand)?));
        }
        let mut operand = match self.rest {
            // The sign belongs to the number in `-1.abs`.
            [(Token::Symbol("-"), _), (Token::Literal(_), false), (Token::Symbol("."), _), ..] => {
                self.take("-");
                applied("-@", self.primary()?)
            }
            [(Token::Symbol("-"), _), rest @ ..] => {
                self.rest = rest;
                return Ok(applied("-@", self.operation(POWER)?));
            }
            _ => self.primary()?,
        };
        loop {
            let call = if self.take_any(&[".", "::"]).is_some() {
                let name = self.word("a method")?;
                self.call(name, true)?
            } else if self.take("[") {
                Call::new("[]", self.items(Some("]"))?)
            } else {
                return Ok(operand);
            };
            operand = chained(operand, call);
        }
    }

    fn primary(&mut self) -> Result<Expression> {
        let before = self.rest;
        let Some(((token, _), rest)) = before.split_first() else { return Err(self.expected("a value")) };
        self.rest = rest;
        Ok(match token {
            Token::Literal(value) => Expression::Literal(value.clone()),
            Token::BeforeInterpolation(_) => {
                self.rest = before;
                self.interpolation()?
            }
            Token::Symbol("(") => {
                let inner = self.statements(&[")"])?;
                self.require(")").map(|()| inner)?
            }
            Token::Symbol("[") => Expression::List(self.items(Some("]"))?),
            Token::Symbol("{") => self.items(Some("}"))?.pop().unwrap_or(Expression::Hash(Vec::new())),
            Token::Symbol(":") => Expression::Literal(Value::text(self.word("a name after the colon")?)),
            Token::Symbol("/") => return Err(Failure::not_ruby("a regular expression between slashes")),
            Token::Word(word) if word == "if" || word == "unless" => self.conditional(word == "unless")?,
            Token::Word(word) if !ENDING_WORDS.contains(&word.as_str()) => self.named(word)?,
            _ => {
                self.rest = before;
                return Err(self.expected("a value"));
            }
        })
    }

    fn interpolation(&mut self) -> Result<Expression> {
        let mut parts = Vec::new();
        while let [(Token::BeforeInterpolation(text), _), rest @ ..] = self.rest {
            self.rest = rest;
            parts.extend([Expression::Literal(Value::Text(text.clone())), self.statements(&["}"])?]);
            self.require("}")?;
        }
        parts.push(self.primary()?);
        Ok(Expression::Interpolation(parts))
    }

    /// What starts with `word`, which has been taken.
    fn named(&mut self, word: &'a str) -> Result<Expression> {
        let is_variable = self.declared.contains_key(word) || (self.is_variable)(word);
        Ok(match word {
            "for" => self.for_loop()?,
            "next" | "break" if self.loops == 0 => return Err(Failure::usage(format!("{word} is outside a loop"))),
            "next" => Expression::Jump(Jump::Next),
            "break" => Expression::Jump(Jump::Break),
            "import" | "java_import" if !is_variable => {
                let name = match self.primary_text() {
                    Some(name) => name,
                    None => self.word("a class").map(|first| self.qualified_name(first))?,
                };
                stock_class(&name).map(|_| Expression::Literal(Value::NoResult(word.into())))?
            }
            "org" | "java" | "com" if !is_variable && self.is_at(".") => {
                Expression::Literal(stock_class(&self.qualified_name(word))?)
            }
            _ if !word.starts_with(char::is_lowercase) => Expression::Name(word.into()),
            _ => match self.call(word, !is_variable)? {
                Call { name, arguments, block: None } if arguments.is_empty() => Expression::Name(name),
                call => Expression::Function(call),
            },
        })
    }

    fn primary_text(&mut self) -> Option<String> {
        let [(Token::Literal(Value::Text(text)), _), rest @ ..] = self.rest else { return None };
        self.rest = rest;
        Some(String::from_utf8_lossy(text).into())
    }

    /// A package and the class in it, which is the first part with a capital letter.
    fn qualified_name(&mut self, first: &str) -> String {
        let mut name = first.to_owned();
        while let [(Token::Symbol("."), _), (Token::Word(part), _), rest @ ..] = self.rest {
            (name, self.rest) = (name + "." + part, rest);
            if part.starts_with(char::is_uppercase) {
                break;
            }
        }
        name
    }

    fn conditional(&mut self, is_negated: bool) -> Result<Expression> {
        let first = self.condition()?;
        let mut condition = if is_negated { applied("!", first) } else { first };
        let mut branches = Vec::new();
        loop {
            self.take("then");
            branches.push((condition, self.statements(&["end", "elsif", "else"])?));
            condition = match self.take_any(&["end", "elsif", "else"]) {
                Some("elsif") => self.condition()?,
                Some("else") => always(),
                _ => return Ok(Expression::If(branches)),
            };
        }
    }

    fn for_loop(&mut self) -> Result<Expression> {
        let parameters = self.parameters("in")?;
        let items = self.expression()?;
        let block = Block { parameters, locals: Vec::new(), body: self.loop_body("end")? };
        Ok(chained(items, Call { block: Some(Box::new(block)), ..Call::new("each", Vec::new()) }))
    }

    fn parameters(&mut self, end: &str) -> Result<Vec<String>> {
        let mut names = vec![self.word("a variable")?];
        while self.take(",") {
            names.push(self.word("a variable")?);
        }
        names.iter().for_each(|name| self.declare(name));
        self.require(end).map(|()| names.into_iter().map(Into::into).collect())
    }

    fn loop_body(&mut self, end: &str) -> Result<Expression> {
        self.loops += 1;
        let body = self.statements(&[end])?;
        self.loops -= 1;
        self.require(end).map(|()| body)
    }

    /// The arguments and the block after `name`. After a variable, `[`, `(` and `-` start no argument.
    fn call(&mut self, name: &str, is_function: bool) -> Result<Call> {
        let has_bare_arguments = match self.rest {
            [(Token::Literal(_) | Token::BeforeInterpolation(_), _), ..] => true,
            [(Token::Word(word), _), ..] => !ENDING_WORDS.contains(&word.as_str()),
            [(Token::Symbol("{"), _), ..] => self.is_at_hash(),
            [(Token::Symbol("("), true), ..] => is_function && self.goes_on_after_brackets(),
            [(Token::Symbol("["), true), ..] | [(Token::Symbol("-" | ":" | "!"), true), (_, false), ..] => is_function,
            _ => false,
        };
        let arguments = match has_bare_arguments {
            true => self.items(None)?,
            false if self.take("(") => self.items(Some(")"))?,
            false => Vec::new(),
        };
        let end = match self.take_any(&["{", "do"]) {
            None => return Ok(Call::new(name, arguments)),
            Some("{") => "}",
            Some(_) => "end",
        };
        let start = self.rest.len();
        self.skip_separators();
        let parameters = if self.take("|") { self.parameters("|")? } else { Vec::new() };
        let body = self.loop_body(end)?;
        let own = self.declared.extract_if(.., |_, left| *left < start).map(|(name, _)| name.into());
        let block = Block { locals: own.chain(parameters.clone()).collect(), parameters, body };
        Ok(Call { block: Some(Box::new(block)), ..Call::new(name, arguments) })
    }

    /// Whether the brace that is next opens a hash, and not a block.
    fn is_at_hash(&self) -> bool {
        let mut inside = self.rest[1..].iter().filter(|(token, _)| *token != Token::Separator);
        matches!(
            (inside.next(), inside.next()),
            (Some((Token::Symbol("}"), _)), _) | (_, Some((Token::Symbol("=>"), _) | (Token::Symbol(":"), false)))
        )
    }

    /// Whether the brackets that are next hold only the start of the arguments, as in `puts (1..3).to_a`.
    fn goes_on_after_brackets(&self) -> bool {
        let mut depth = 0;
        let close = self.rest.iter().position(|(token, _)| {
            depth += i32::from(*token == Token::Symbol("(")) - i32::from(*token == Token::Symbol(")"));
            depth == 0
        });
        let after = close.and_then(|close| self.rest.get(close + 1));
        matches!(after, Some((Token::Symbol(symbol), _)) if !matches!(*symbol, ")" | "]" | "{" | "}"))
    }

    /// Values up to the bracket `close`, or to where no comma follows. Pairs after them make one hash.
    fn items(&mut self, close: Option<&str>) -> Result<Vec<Expression>> {
        let (mut values, mut pairs) = (Vec::new(), Vec::new());
        let is_closed = |parser: &mut Self| {
            close.is_some_and(|close| {
                parser.skip_separators();
                parser.take(close)
            })
        };
        while !is_closed(self) {
            match self.item()? {
                (Some(key), value) => pairs.push((key, value)),
                (None, value) if pairs.is_empty() && close != Some("}") => values.push(value),
                _ => return Err(Failure::usage("expected NAME => value, but found a value alone")),
            }
            match close {
                _ if is_closed(self) => break,
                _ if self.take(",") => {}
                Some(close) => return Err(self.expected(&format!("a comma or {close}"))),
                None => break,
            }
        }
        values.extend((!pairs.is_empty()).then_some(Expression::Hash(pairs)));
        Ok(values)
    }

    /// A value, and its key if it has one.
    fn item(&mut self) -> Result<(Option<Expression>, Expression)> {
        let (key, rest) = match self.rest {
            [key @ (Token::Word(_) | Token::Literal(_), _), (Token::Symbol("="), _), ..] => {
                return Err(Failure::usage(format!("expected => after {}, but found =", key.0)));
            }
            [(Token::Word(word), _), (Token::Symbol("=>"), _), rest @ ..] => (Expression::Key(word.clone()), rest),
            [(Token::Word(word), _), (Token::Symbol(":"), _), rest @ ..] => {
                (Expression::Literal(Value::text(word)), rest)
            }
            _ => match self.expression()? {
                key if self.take_any(&["=>", ":"]).is_some() => (key, self.rest),
                value => return Ok((None, value)),
            },
        };
        self.rest = rest;
        Ok((Some(key), self.expression()?))
    }

    fn declare(&mut self, name: &'a str) {
        if !(self.is_variable)(name) {
            self.declared.entry(name).or_insert(self.rest.len());
        }
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.nesting == MAX_NESTING {
            return Err(Failure::usage(format!("brackets and blocks can be nested at most {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn peek(&self) -> Option<&'a Token> {
        self.rest.first().map(|(token, _)| token)
    }

    fn is_at(&self, text: &str) -> bool {
        match self.peek() {
            Some(Token::Symbol(symbol)) => *symbol == text,
            Some(Token::Word(word)) => word == text,
            _ => false,
        }
    }

    fn take(&mut self, text: &str) -> bool {
        self.take_any(&[text]).is_some()
    }

    fn take_any<'t>(&mut self, texts: &[&'t str]) -> Option<&'t str> {
        let found = texts.iter().find(|text| self.is_at(text))?;
        self.rest = &self.rest[1..];
        Some(found)
    }

    fn require(&mut self, text: &str) -> Result {
        if self.take(text) { Ok(()) } else { Err(self.expected(text)) }
    }

    fn word(&mut self, what: &str) -> Result<&'a str> {
        let [(Token::Word(word), _), rest @ ..] = self.rest else { return Err(self.expected(what)) };
        self.rest = rest;
        Ok(word)
    }

    fn skip_separators(&mut self) {
        while let [(Token::Separator, _), rest @ ..] = self.rest {
            self.rest = rest;
        }
    }

    fn expected(&self, what: &str) -> Failure {
        Failure::Usage(match self.peek() {
            None => format!("expected {what} at the end"),
            Some(found) => format!("expected {what}, but found {found}"),
        })
    }
}

fn stock_class(qualified: &str) -> Result<Value> {
    match qualified.rsplit_once('.') {
        Some((_, class)) if PACKAGES.iter().any(|package| qualified.starts_with(package)) => {
            Ok(Value::Class(class.into()))
        }
        _ => Err(Failure::not_ruby(&format!("the class {qualified:.200}"))),
    }
}

fn chained(receiver: Expression, call: Call) -> Expression {
    match receiver {
        Expression::Chain(first, mut calls) => {
            calls.push(call);
            Expression::Chain(first, calls)
        }
        first => Expression::Chain(Box::new(first), vec![call]),
    }
}

fn applied(operator: &str, operand: Expression) -> Expression {
    chained(operand, Call::new(operator, Vec::new()))
}

fn always() -> Expression {
    Expression::Literal(Value::Boolean(true))
}
