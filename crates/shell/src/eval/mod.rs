//! Runs statements. With no `while` and no `def`, and a limit on the rounds of loops, every statement ends.

mod filters;
mod functions;
mod java;
mod methods;
mod operators;
mod ranges;
mod sprintf;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::failure::{Failure, Result};
use crate::syntax::{Block, Call, Expression, Jump};
use crate::value::{Items, Value, check_size};

/// In one statement, over all its loops.
const MAX_ROUNDS: u64 = 100_000_000;

pub(crate) type Variables = BTreeMap<String, Value>;

/// What a statement can do outside itself.
pub(crate) trait Host {
    fn command(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value>;

    fn is_command(&self, name: &str) -> bool;

    /// Whether some command has an option of this name.
    fn is_option(&self, name: &str) -> bool;

    fn print(&mut self, text: &[u8]) -> Result;

    fn sleep(&mut self, duration: Duration) -> Result;

    /// Fails if the user wants the statement stopped.
    fn check_interrupt(&mut self) -> Result;
}

/// Runs a statement, and shows its value unless it was run for its effect.
pub(crate) fn run(statement: &Expression, variables: &mut Variables, host: &mut dyn Host) -> Result {
    let mut interpreter = Interpreter { variables, host, rounds: 0, jump: None, is_shown: false };
    let shown = match interpreter.run(statement)? {
        _ if interpreter.is_shown || matches!(statement, Expression::Assignment(..) | Expression::If(_)) => {
            return Ok(());
        }
        Value::NoResult(_) => return Ok(()),
        value @ (Value::List(_) | Value::Hash(_)) => value.inspect()?,
        value => value.to_string(),
    };
    host.print(format!("=> {shown}\n").as_bytes())
}

struct Interpreter<'a> {
    variables: &'a mut Variables,
    host: &'a mut dyn Host,
    rounds: u64,
    /// Set on the way out to the nearest loop.
    jump: Option<Jump>,
    /// The latest value is a command's, which has shown it already.
    is_shown: bool,
}

impl Interpreter<'_> {
    fn run(&mut self, expression: &Expression) -> Result<Value> {
        match expression {
            Expression::Literal(value) => Ok(value.clone()),
            Expression::Interpolation(parts) => {
                let mut text = Vec::new();
                for part in parts {
                    text.extend(self.value(part)?.to_text()?);
                    check_size(text.len())?;
                }
                Ok(Value::Text(text.into()))
            }
            Expression::List(items) => Value::list(self.values(items)?),
            Expression::Hash(pairs) => self.hash(pairs),
            Expression::Name(name) => self.named(name),
            Expression::Key(word) => match self.variables.get(word) {
                Some(value) if word.starts_with(char::is_lowercase) || !self.host.is_option(word) => Ok(value.clone()),
                _ => Ok(Value::text(word)),
            },
            Expression::Assignment(name, value) => {
                let value = self.run(value)?;
                self.variables.insert(name.clone(), value.clone());
                Ok(value)
            }
            Expression::Function(Call { name, block: Some(_), .. }) => Err(no_block(name)),
            Expression::Function(Call { name, arguments, .. }) => {
                let arguments = self.values(arguments)?;
                self.function(name, arguments)
            }
            Expression::Chain(first, calls) => self.chain(first, calls),
            Expression::If(branches) => {
                for (condition, branch) in branches {
                    if self.value(condition)?.is_true() {
                        return self.run(branch);
                    }
                }
                Ok(Value::Nil)
            }
            Expression::Sequence(statements) => {
                let mut last = Value::Nil;
                for statement in statements {
                    // A list that is still held here could not be changed by the next statement.
                    drop(last);
                    last = self.run(statement)?;
                    if self.jump.is_some() {
                        break;
                    }
                }
                Ok(last)
            }
            Expression::Jump(jump) => {
                self.jump = Some(*jump);
                Ok(Value::Nil)
            }
        }
    }

    fn value(&mut self, expression: &Expression) -> Result<Value> {
        self.run(expression)?.usable()
    }

    fn values(&mut self, expressions: &[Expression]) -> Result<Vec<Value>> {
        expressions.iter().map(|expression| self.value(expression)).collect()
    }

    fn hash(&mut self, written: &[(Expression, Expression)]) -> Result<Value> {
        let mut pairs = Vec::new();
        for (key, value) in written {
            match self.value(key)? {
                Value::Text(key) => pairs.push((String::from_utf8_lossy(&key).into(), self.value(value)?)),
                other => return Err(Failure::usage(format!("a key before => must be text, not {other}"))),
            }
        }
        Value::hash(pairs)
    }

    fn named(&mut self, name: &str) -> Result<Value> {
        match name {
            "true" | "TRUE" => Ok(true.into()),
            "false" | "FALSE" => Ok(false.into()),
            "nil" => Ok(Value::Nil),
            _ if let Some(value) = self.variables.get(name) => Ok(value.clone()),
            // The constants that set_quota takes.
            "THROTTLE" | "NONE" => Ok(Value::text(name)),
            "Java" => Ok(Value::Class(name.into())),
            _ if name == "puts" || self.host.is_command(name) => self.function(name, Vec::new()),
            _ => Err(Failure::usage(format!(
                "there is no command called {name:.64}, and no variable; text needs quotes, and help lists the commands"
            ))),
        }
    }

    fn function(&mut self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        let result = functions::call(name, &arguments, self.host)?;
        self.is_shown = result.is_none();
        result.map_or_else(|| self.host.command(name, arguments), Ok)
    }

    fn chain(&mut self, first: &Expression, calls: &[Call]) -> Result<Value> {
        let is_change = |call: &Call| matches!(call.name.as_str(), "<<" | "push") || filters::is_setter(&call.name);
        if let Expression::Name(name) = first
            && calls.iter().all(is_change)
            && matches!(self.variables.get(name), Some(Value::List(_) | Value::Object(..)))
        {
            calls.iter().try_for_each(|call| self.change(name, call))?;
            return Ok(Value::NoResult(calls[0].name.clone()));
        }
        let is_class =
            |name: &str| name.starts_with(char::is_uppercase) && calls[0].name.starts_with(char::is_alphabetic);
        let mut value = match first {
            Expression::Name(name) if is_class(name) && !self.variables.contains_key(name) => {
                Value::Class(name.clone())
            }
            _ => self.run(first)?,
        };
        for call in calls {
            value = self.method(value.usable()?, call)?;
        }
        Ok(value)
    }

    /// Changes the list or the filter in a variable. Ruby would change it for all who hold it, so it must have no other.
    fn change(&mut self, variable: &str, Call { name, arguments, .. }: &Call) -> Result {
        let arguments = self.values(arguments)?;
        let shared = || Failure::not_ruby(&format!("a change to {variable:.64} while its value is held elsewhere too"));
        match self.variables.get_mut(variable) {
            Some(Value::List(items)) if !filters::is_setter(name) => {
                let items = Rc::get_mut(items).ok_or_else(shared)?;
                arguments.into_iter().try_for_each(|item| items.push(item))
            }
            Some(Value::Object(class, parts)) => {
                filters::set(class, Rc::get_mut(parts).ok_or_else(shared)?, name, arguments)
            }
            other => Err(methods::missing(other.map_or(&Value::Nil, |value| value), name)),
        }
    }

    fn method(&mut self, receiver: Value, call: &Call) -> Result<Value> {
        let name = call.name.as_str();
        if let ("&&" | "||", [right]) = (name, &call.arguments[..]) {
            return if receiver.is_true() == (name == "&&") { self.run(right) } else { Ok(receiver) };
        }
        let arguments = self.values(&call.arguments)?;
        let result = match (receiver, &call.block) {
            (receiver, Some(block)) => self.with_block(receiver, name, &arguments, block),
            (table @ Value::Table(_), _) if name.starts_with(char::is_alphabetic) && name != "to_s" => {
                return self.function(name, [table].into_iter().chain(arguments).collect());
            }
            (Value::Class(class), _) => java::member(&class, name, arguments),
            (receiver, _) => methods::call(receiver, name, &arguments),
        };
        self.is_shown = false;
        result
    }

    fn with_block(&mut self, receiver: Value, name: &str, arguments: &[Value], block: &Block) -> Result<Value> {
        let items = match name {
            "times" | "upto" | "downto" | "step" => methods::call(receiver, name, arguments)?,
            "select" | "reject" if matches!(receiver, Value::Hash(_)) => return Err(methods::missing(&receiver, name)),
            "each" | "each_with_index" | "map" | "collect" | "select" | "reject" if arguments.is_empty() => receiver,
            _ => return Err(no_block(name)),
        };
        let mut results = Items::default();
        for (index, item) in ranges::items(&items)?.enumerate() {
            let given = if name == "each_with_index" { vec![item.clone(), index.into()] } else { vec![item.clone()] };
            let result = self.round(block, given)?;
            match name {
                _ if self.jump.take() == Some(Jump::Break) => return Ok(Value::NoResult("a loop".into())),
                "map" | "collect" => results.push(result)?,
                "select" | "reject" if result.clone().usable()?.is_true() == (name == "select") => {
                    results.push(item)?
                }
                _ => {}
            }
        }
        Ok(match name {
            "map" | "collect" | "select" | "reject" => Value::List(Rc::new(results)),
            _ => Value::NoResult("a loop".into()),
        })
    }

    fn round(&mut self, block: &Block, mut given: Vec<Value>) -> Result<Value> {
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err(Failure::usage(format!("a statement's loops are over the limit of {MAX_ROUNDS} rounds")));
        }
        self.host.check_interrupt()?;
        if block.parameters.len() > 1 && given.len() == 1 {
            given = given.into_iter().flat_map(Value::into_items).collect();
        }
        let hidden: Vec<_> =
            block.locals.iter().map(|name| (name, self.variables.insert(name.clone(), Value::Nil))).collect();
        self.variables
            .extend(block.parameters.iter().cloned().zip(given.into_iter().chain(std::iter::repeat(Value::Nil))));
        let result = self.run(&block.body);
        for (name, outer) in hidden.into_iter().rev() {
            match outer {
                Some(value) => self.variables.insert(name.clone(), value),
                None => self.variables.remove(name),
            };
        }
        result
    }
}

fn no_block(name: &str) -> Failure {
    Failure::not_ruby(&format!("{name:.64} with a block"))
}
