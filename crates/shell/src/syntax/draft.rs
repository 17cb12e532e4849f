//! The tokens of a statement so far, and whether it is complete.

use super::token::{Spaced, Token};
use crate::failure::{Failure, Result};
use crate::value::Value;

const MAX_TOKENS: usize = 1 << 20;
/// Ruby's words that, where a statement or a value starts, open a block that `end` closes.
const BLOCK_WORDS: [&str; 10] = ["for", "while", "until", "if", "unless", "case", "begin", "def", "class", "module"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Opener {
    /// Of a list, a hash or arguments, in which a line's end means nothing.
    Bracket,
    /// A brace after a name, which may open a block.
    Brace,
    Interpolation,
    /// A word that `end` closes.
    Word,
}

/// A faulty statement is read to its end too, so that no part of it runs as a statement of its own.
#[derive(Default)]
pub(super) struct Draft {
    tokens: Vec<Spaced>,
    open: Vec<Opener>,
    /// A loop has begun on this line, so a `do` opens no further block.
    awaits_do: bool,
    is_after_space: bool,
    fault: Option<Failure>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        self.tokens.is_empty() && self.fault.is_none()
    }

    pub fn is_in_interpolation(&self) -> bool {
        self.open.last() == Some(&Opener::Interpolation)
    }

    pub fn last(&self) -> Option<&Token> {
        self.tokens.last().map(|(token, _)| token)
    }

    /// Whether a word that comes now is a method's or a symbol's name, and so none of Ruby's own.
    pub fn is_at_name(&self) -> bool {
        self.last() == Some(&Token::Symbol(".")) || self.last() == Some(&Token::Symbol(":")) && !self.is_after_space
    }

    pub fn space(&mut self) {
        self.is_after_space = true;
    }

    /// The first fault is the one reported.
    pub fn refuse(&mut self, fault: Failure) {
        self.fault.get_or_insert(fault);
    }

    pub fn end_line(&mut self) -> Result {
        if matches!(self.open.last(), Some(Opener::Brace | Opener::Word)) && !self.wants_more() {
            self.push(Token::Separator)?;
        }
        self.space();
        Ok(())
    }

    pub fn push_or_refuse(&mut self, token: Result<Token>) -> Result {
        let token = token.unwrap_or_else(|fault| {
            self.refuse(fault);
            Token::Literal(Value::Nil)
        });
        self.push(token)
    }

    pub fn push(&mut self, token: Token) -> Result {
        if self.tokens.len() == MAX_TOKENS {
            return Err(Failure::Input(format!("a statement is over the limit of {MAX_TOKENS} words and symbols")));
        }
        match (&token, self.last()) {
            (Token::Separator, _) => self.awaits_do = false,
            // These go on from the line before.
            (Token::Symbol("." | "=>"), Some(Token::Separator)) => {
                while self.tokens.pop_if(|(token, _)| *token == Token::Separator).is_some() {}
            }
            (Token::Symbol("{"), Some(Token::Word(_) | Token::Symbol(")"))) => self.open.push(Opener::Brace),
            (Token::Symbol("(" | "[" | "{"), _) => self.open.push(Opener::Bracket),
            (Token::BeforeInterpolation(_), _) => self.open.push(Opener::Interpolation),
            (Token::Symbol(")" | "]" | "}"), _) => drop(self.open.pop_if(|opener| *opener != Opener::Word)),
            _ => {}
        }
        self.tokens.push((token, std::mem::take(&mut self.is_after_space)));
        Ok(())
    }

    /// A word that is neither a key nor a method, and so may be one of Ruby's own.
    pub fn push_word(&mut self, word: String) -> Result {
        match word.as_str() {
            "do" if self.awaits_do => return self.push(Token::Separator),
            "do" => self.open.push(Opener::Word),
            // A bracket that was left open inside the block ends with it.
            "end" => self.open.truncate(self.open.iter().rposition(|&open| open == Opener::Word).unwrap_or(usize::MAX)),
            word if self.is_at_value() && BLOCK_WORDS.contains(&word) => {
                self.awaits_do = matches!(word, "for" | "while" | "until");
                self.open.push(Opener::Word);
                if !matches!(word, "for" | "if" | "unless") {
                    self.refuse(Failure::not_ruby(&format!("`{word}`")));
                }
            }
            _ => {}
        }
        self.push(Token::Word(word))
    }

    /// After a value, `if` and `while` are modifiers, which have no `end`.
    fn is_at_value(&self) -> bool {
        match self.last() {
            None | Some(Token::Separator | Token::BeforeInterpolation(_)) => true,
            Some(Token::Symbol(symbol)) => !matches!(*symbol, ")" | "]" | "}"),
            Some(Token::Word(before)) => matches!(before.as_str(), "do" | "then" | "else" | "begin" | "and" | "or"),
            Some(Token::Literal(_) | Token::Unknown(_)) => false,
        }
    }

    fn wants_more(&self) -> bool {
        match self.last() {
            // A bar ends a block's parameters, and a slash a regular expression.
            Some(Token::Symbol(symbol)) => !matches!(*symbol, ")" | "]" | "}" | "|" | "/"),
            Some(Token::Word(word)) => matches!(word.as_str(), "and" | "or" | "not" | "if" | "unless"),
            _ => false,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.open.is_empty() && !self.wants_more()
    }

    pub fn finish(self) -> Result<Vec<Spaced>> {
        self.fault.map_or(Ok(self.tokens), Err)
    }

    /// Why a statement that the input ends in cannot run.
    pub fn into_failure(self) -> Failure {
        let missing = if self.open.last() == Some(&Opener::Word) { "an end" } else { "a bracket or an argument" };
        self.fault.unwrap_or_else(|| unfinished(missing))
    }
}

pub(super) fn unfinished(missing: &str) -> Failure {
    Failure::usage(format!("the input ends in the middle of a statement: {missing} is missing"))
}
