//! Cuts input into statements, and each into tokens. It reads another line only when the statement needs one.

use std::fmt;

use super::{Value, literal};
use crate::failure::{Failure, Result};
use crate::input::{Input, MAX_STATEMENT_BYTES, Prompt};

const MAX_TOKENS: usize = 1 << 20;
const BYTE_ORDER_MARK: char = '\u{FEFF}';
/// Ruby's words that, where a statement or a value starts, open a block that `end` closes.
const BLOCK_WORDS: [&str; 10] = ["for", "while", "until", "if", "unless", "case", "begin", "def", "class", "module"];

#[derive(Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    Literal(Value),
    Arrow,
    Symbol(char),
}

impl fmt::Display for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => write!(out, "{word:.64}"),
            Self::Literal(value) => value.fmt(out),
            Self::Arrow => out.write_str("=>"),
            Self::Symbol(symbol) if symbol.is_ascii_graphic() => symbol.fmt(out),
            Self::Symbol(symbol) => write!(out, "{} (U+{:04X})", symbol.escape_debug(), u32::from(*symbol)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Lexer {
    /// With its newline.
    line: Vec<u8>,
    at: usize,
    lines_read: usize,
    first_line: usize,
    statement_bytes: usize,
}

/// A statement so far. A faulty one is read to its end too, so that no part of it runs as a statement of its own.
#[derive(Default)]
struct Draft {
    tokens: Vec<Token>,
    open_brackets: usize,
    open_blocks: usize,
    /// Where in `tokens` the current line starts.
    line_start: usize,
    /// A loop has begun on this line, so a `do` opens no further block.
    awaits_do: bool,
    /// Between `=begin` and `=end`.
    in_comment: bool,
    fault: Option<Failure>,
}

impl Lexer {
    /// The number of the line on which the last statement began.
    pub fn first_line(&self) -> usize {
        self.first_line
    }

    /// Forgets the statements that are left on the line.
    pub fn discard_line(&mut self) {
        self.at = self.line.len();
    }

    /// The next line as it is, for the answer to a question.
    pub fn answer(&mut self, input: &mut dyn Input) -> Result<Option<Vec<u8>>> {
        self.lines_read += 1;
        input.line(Prompt::Answer)
    }

    /// The tokens of the next statement, of which there is at least one, or none at the end of the input.
    pub(super) fn statement(&mut self, input: &mut dyn Input) -> Result<Option<Vec<Token>>> {
        let mut draft = Draft::default();
        loop {
            let is_fresh = draft.tokens.is_empty() && !draft.in_comment;
            if is_fresh {
                (self.first_line, self.statement_bytes) = (self.lines_read, 0);
            }
            let prompt = if is_fresh { Prompt::Statement } else { Prompt::More };
            if self.at == self.line.len() && self.read_line(input, prompt)? {
                continue;
            }
            let rest = &self.line[self.at..];
            let (token, length) = match rest {
                [] if draft.in_comment => return Err(unfinished("=end")),
                [b'\n' | b'\r', ..] if draft.in_comment => (None, 1),
                _ if draft.in_comment || self.line_starts_with(b"=begin") => {
                    draft.in_comment = !self.line_starts_with(b"=end");
                    (None, line_length(rest))
                }
                [] if is_fresh => return Ok(None),
                [] if draft.is_complete() => return draft.finish(),
                [] => return Err(draft.fault.unwrap_or_else(|| unfinished("a bracket or an argument"))),
                [b'\\', b'\n', ..] => (None, 2),
                [b'#', ..] => (None, line_length(rest)),
                [b'\n' | b'\r' | b';', ..] if !is_fresh && draft.is_complete() => return draft.finish(),
                [b'\n' | b'\r' | b';', ..] => {
                    (draft.line_start, draft.awaits_do) = (draft.tokens.len(), false);
                    (None, 1)
                }
                [quote @ (b'\'' | b'"'), ..] => (Some(self.string(*quote, input)?), 0),
                [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => {
                    let length = literal::number_length(rest);
                    (Some(literal::number(&rest[..length]).map(Token::Literal)), length)
                }
                [b'=', b'>', ..] => (Some(Ok(Token::Arrow)), 2),
                _ => {
                    let (token, length) = word_or_symbol(rest);
                    (token.map(Ok), length)
                }
            };
            self.at += length;
            if let Some(token) = token {
                draft.push(token, self.line.get(self.at) == Some(&b':'))?;
            }
        }
    }

    /// Whether the next word is `word`, with nothing before it on its line.
    fn line_starts_with(&self, word: &[u8]) -> bool {
        let (before, rest) = self.line.split_at(self.at);
        rest.strip_prefix(word).is_some_and(|after| after.first().is_some_and(u8::is_ascii_whitespace))
            && (matches!(before, [] | [.., b'\r']) || before == BYTE_ORDER_MARK.to_string().as_bytes())
    }

    /// False at the end of the input.
    fn read_line(&mut self, input: &mut dyn Input, prompt: Prompt) -> Result<bool> {
        (self.line, self.at) = (Vec::new(), 0);
        let Some(line) = input.line(prompt)? else { return Ok(false) };
        self.lines_read += 1;
        self.statement_bytes += line.len();
        if self.statement_bytes > MAX_STATEMENT_BYTES {
            return Err(Failure::Input(format!("a statement is over the limit of {MAX_STATEMENT_BYTES} bytes")));
        }
        self.line = line;
        self.line.push(b'\n');
        Ok(true)
    }

    /// The outer error ends the statement; after the inner one, reading goes on behind the string.
    fn string(&mut self, quote: u8, input: &mut dyn Input) -> Result<Result<Token>> {
        self.at += 1;
        let (mut written, mut is_escaped) = (Vec::new(), false);
        loop {
            let Some(&byte) = self.line.get(self.at) else {
                if self.read_line(input, Prompt::More)? {
                    continue;
                }
                return Err(unfinished("a closing quote"));
            };
            self.at += 1;
            if byte == quote && !is_escaped {
                break;
            }
            is_escaped = byte == b'\\' && !is_escaped;
            written.push(byte);
        }
        let text = if quote == b'"' { literal::double_quoted(&written) } else { Ok(literal::single_quoted(&written)) };
        Ok(text.map(|text| Token::Literal(Value::Text(text.into()))))
    }
}

fn line_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| !b"\r\n".contains(byte)).count()
}

fn unfinished(missing: &str) -> Failure {
    Failure::usage(format!("the input ends in the middle of a statement: {missing} is missing"))
}

/// The token that starts `text`, or none for white space, and its length.
fn word_or_symbol(text: &[u8]) -> (Option<Token>, usize) {
    let length = text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    if length > 0 {
        return (Some(Token::Word(String::from_utf8_lossy(&text[..length]).into())), length);
    }
    match text[..text.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next()) {
        // Web pages space their examples with U+00A0, and joined files have byte order marks inside.
        Some(space) if space.is_whitespace() || space == BYTE_ORDER_MARK => (None, space.len_utf8()),
        Some(symbol) => (Some(Token::Symbol(symbol)), symbol.len_utf8()),
        None => (Some(Token::Symbol(char::REPLACEMENT_CHARACTER)), 1),
    }
}

impl Draft {
    fn push(&mut self, token: Result<Token>, is_key: bool) -> Result {
        if self.tokens.len() == MAX_TOKENS {
            return Err(Failure::Input(format!("a statement is over the limit of {MAX_TOKENS} words and symbols")));
        }
        let token = token.unwrap_or_else(|fault| {
            self.fault.get_or_insert(fault);
            Token::Literal(Value::Nil)
        });
        match &token {
            Token::Symbol('(' | '[' | '{') => self.open_brackets += 1,
            Token::Symbol(')' | ']' | '}') => self.open_brackets = self.open_brackets.saturating_sub(1),
            Token::Word(_) if is_key => {}
            Token::Word(word) if word == "do" && self.awaits_do => self.awaits_do = false,
            Token::Word(word) if self.opens_block(word) => {
                self.awaits_do = matches!(word.as_str(), "for" | "while" | "until");
                self.open_blocks += 1;
                self.fault = Some(Failure::not_ruby("a loop or a block"));
            }
            Token::Word(word) if word == "end" => self.open_blocks = self.open_blocks.saturating_sub(1),
            _ => {}
        }
        self.tokens.push(token);
        Ok(())
    }

    fn opens_block(&self, word: &str) -> bool {
        // After a value, `if` and `while` are modifiers, which have no `end`.
        let starts_value = match self.tokens[self.line_start..].last() {
            None | Some(Token::Arrow) => true,
            Some(Token::Symbol(symbol)) => "=([{,|&+-*/<>".contains(*symbol),
            Some(Token::Word(before)) => matches!(before.as_str(), "do" | "then" | "else" | "begin"),
            Some(Token::Literal(_)) => false,
        };
        word == "do" || starts_value && BLOCK_WORDS.contains(&word)
    }

    fn is_complete(&self) -> bool {
        let wants_more = matches!(self.tokens.last(), Some(Token::Arrow | Token::Symbol(',' | '+' | '=')));
        self.open_brackets == 0 && self.open_blocks == 0 && !wants_more
    }

    fn finish(self) -> Result<Option<Vec<Token>>> {
        self.fault.map_or(Ok(Some(self.tokens)), Err)
    }
}
