//! The part of Ruby in which HBase's commands and scripts are written.
//!
//! ```text
//! statement  = condition [ ( "if" | "unless" ) condition ]
//! condition  = [ "not" ] expression { ( "and" | "or" ) [ "not" ] expression }
//! expression = name ( "=" | operator "=" ) expression | operation [ "?" expression ":" expression ]
//! operation  = operand { operator operand }
//! operand    = ( "-" | "!" ) operand | primary { ( "." | "::" ) call | "[" items "]" }
//! primary    = literal | call | "(" statements ")" | "[" items "]" | "{" items "}" | if | for
//! call       = name [ items | "(" items ")" ] [ block ]
//! block      = "{" [ "|" names "|" ] statements "}" | "do" [ "|" names "|" ] statements "end"
//! items      = { expression "," } { key "=>" expression "," }
//! ```

mod draft;
mod lexer;
mod literal;
mod parser;
mod token;
mod tree;

pub(crate) use lexer::Lexer;
pub(crate) use tree::{Block, Call, Expression, Jump};

use crate::failure::Result;
use crate::input::Input;

/// The next statement, or none at the end of the input. As in Ruby, a variable parses differently from a command.
pub(crate) fn next_statement(
    lexer: &mut Lexer,
    input: &mut dyn Input,
    is_variable: &dyn Fn(&str) -> bool,
) -> Result<Option<Expression>> {
    lexer.statement(input)?.map(|tokens| parser::parse(&tokens, is_variable)).transpose()
}
