//! A parsed statement.

use crate::value::Value;

#[derive(Debug)]
pub(crate) enum Expression {
    Literal(Value),
    /// A string with `#{...}`, in its parts.
    Interpolation(Vec<Expression>),
    List(Vec<Expression>),
    Hash(Vec<(Expression, Expression)>),
    /// A variable, a constant, or a function with no arguments.
    Name(String),
    /// A bare word before `=>`.
    Key(String),
    Assignment(String, Box<Expression>),
    /// A command, or a function such as `puts`.
    Function(Call),
    /// Methods and operators, each applied to the result so far. Flat, so that a long chain needs no deep stack.
    Chain(Box<Expression>, Vec<Call>),
    /// Conditions with their branches, of which the first that holds is taken.
    If(Vec<(Expression, Expression)>),
    Sequence(Vec<Expression>),
    Jump(Jump),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub name: String,
    pub arguments: Vec<Expression>,
    pub block: Option<Box<Block>>,
}

impl Call {
    pub(super) fn new(name: &str, arguments: Vec<Expression>) -> Self {
        Self { name: name.into(), arguments, block: None }
    }
}

#[derive(Debug)]
pub(crate) struct Block {
    pub parameters: Vec<String>,
    /// The variables that last for one round: its parameters, and those that it is the first to set. A `for` has none.
    pub locals: Vec<String>,
    pub body: Expression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Jump {
    Next,
    Break,
}
