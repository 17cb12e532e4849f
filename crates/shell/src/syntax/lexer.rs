//! Cuts input into statements, and each into tokens. It reads another line only when the statement needs one.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::draft::{Draft, unfinished};
use super::literal;
use super::token::{SYMBOLS, Spaced, Token};
use crate::failure::{Failure, Result};
use crate::input::{Input, MAX_STATEMENT_BYTES, Prompt};
use crate::lookalike;
use crate::value::Value;

const BYTE_ORDER_MARK: char = '\u{FEFF}';

#[derive(Default)]
pub(crate) struct Lexer {
    /// With its newline.
    line: Vec<u8>,
    at: usize,
    lines_read: usize,
    first_line: usize,
    statement_bytes: usize,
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
    pub(super) fn statement(&mut self, input: &mut dyn Input) -> Result<Option<Vec<Spaced>>> {
        let (mut draft, mut in_comment) = (Draft::default(), false);
        loop {
            let is_fresh = draft.is_empty() && !in_comment;
            if is_fresh {
                (self.first_line, self.statement_bytes) = (self.lines_read, 0);
            }
            let prompt = if is_fresh { Prompt::Statement } else { Prompt::More };
            if self.at == self.line.len() && self.read_line(input, prompt)? {
                continue;
            }
            let rest = &self.line[self.at..];
            self.at += match rest {
                [] if in_comment => return Err(unfinished("=end")),
                [b'\n' | b'\r', ..] if in_comment => 1,
                _ if in_comment || self.line_starts_with(b"=begin") => {
                    in_comment = !self.line_starts_with(b"=end");
                    line_length(rest)
                }
                [] if is_fresh => return Ok(None),
                _ if is_fresh && self.line_starts_with(b"__END__") => return Ok(None),
                // The statement before has run without it, so later ones would work on the wrong value.
                [b'.', ..] if is_fresh && input.script_name().is_some() => {
                    return Err(Failure::Input("a line cannot start with a dot; end the line before with it".into()));
                }
                [] if draft.is_complete() => return draft.finish().map(Some),
                [] => return Err(draft.into_failure()),
                [b'\\', b'\n', ..] => {
                    draft.space();
                    2
                }
                [b'#', ..] => line_length(rest),
                [b'\n' | b'\r' | b';', ..] if !is_fresh && draft.is_complete() => return draft.finish().map(Some),
                [b';', ..] if !is_fresh => draft.push(Token::Separator).map(|()| 1)?,
                [b'\n' | b'\r' | b';', ..] => draft.end_line().map(|()| 1)?,
                _ if let Some((terminator, length)) = here_document(rest) => {
                    draft.push_or_refuse(Err(Failure::not_ruby("a here document")))?;
                    self.skip_lines_through(&terminator, input).map(|()| length)?
                }
                &[quote @ (b'\'' | b'"'), ..] => {
                    self.string(quote, input, &mut draft)?;
                    continue;
                }
                [b'}', ..] if draft.is_in_interpolation() => {
                    draft.push(Token::Symbol("}"))?;
                    self.string(b'"', input, &mut draft)?;
                    continue;
                }
                _ => token(rest, &mut draft)?,
            };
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

    /// Drops later lines up to one that is `last`, and stays where it is in this one.
    fn skip_lines_through(&mut self, last: &[u8], input: &mut dyn Input) -> Result {
        let place = (std::mem::take(&mut self.line), self.at);
        self.at = 0;
        while self.read_line(input, Prompt::More)? && self.line.trim_ascii() != last {}
        (self.line, self.at) = place;
        Ok(())
    }

    /// Reads from the character before a string's text up to its closing quote, or to `#{`.
    fn string(&mut self, quote: u8, input: &mut dyn Input, draft: &mut Draft) -> Result {
        self.at += 1;
        let (mut written, mut is_escaped, mut is_first_line) = (Vec::new(), false, true);
        let is_interpolated = loop {
            let Some(&byte) = self.line.get(self.at) else {
                if is_first_line && let Some((curly, after)) = mistyped_closing_quote(&self.line) {
                    draft.refuse(Failure::Usage(curly));
                    // The quotes are out of step from here on, but brackets that end the line still count.
                    self.at = self.line.len() - after;
                    return draft.push(Token::Literal(Value::Nil));
                }
                is_first_line = false;
                if self.read_line(input, Prompt::More)? {
                    continue;
                }
                return Err(unfinished("a closing quote"));
            };
            self.at += 1;
            match byte {
                _ if is_escaped => {}
                _ if byte == quote => break false,
                b'#' if quote == b'"' && self.line.get(self.at) == Some(&b'{') => break true,
                _ => {}
            }
            is_escaped = byte == b'\\' && !is_escaped;
            written.push(byte);
        };
        let text = if quote == b'"' { literal::double_quoted(&written) } else { Ok(literal::single_quoted(&written)) };
        let text = text.map_err(|fault| draft.refuse(fault)).unwrap_or_default().into();
        self.at += usize::from(is_interpolated);
        draft.push(if is_interpolated { Token::BeforeInterpolation(text) } else { Token::Literal(Value::Text(text)) })
    }
}

/// Adds the token that starts `text`, unless that is white space, and gives its length.
fn token(text: &[u8], draft: &mut Draft) -> Result<usize> {
    if text[0].is_ascii_digit() {
        let length = literal::number_length(text);
        return draft.push_or_refuse(literal::number(&text[..length]).map(Token::Literal)).map(|()| length);
    }
    if let Some((words, length)) = literal::words(text) {
        return draft.push_or_refuse(words.map(Token::Literal)).map(|()| length);
    }
    let length = word_length(text);
    if length > 0 {
        let word = String::from_utf8_lossy(&text[..length]).into();
        let is_key = matches!(text[length..], [b':', next, ..] if next != b':');
        let is_plain = is_key || draft.is_at_name();
        return if is_plain { draft.push(Token::Word(word)) } else { draft.push_word(word) }.map(|()| length);
    }
    if let Some(symbol) = symbol(text) {
        return draft.push(Token::Symbol(symbol)).map(|()| symbol.len());
    }
    let Some(letter) = first_letter(text) else {
        return draft.push(Token::Unknown(char::REPLACEMENT_CHARACTER)).map(|()| 1);
    };
    // Web pages space their examples with U+00A0, and joined files have byte order marks inside.
    if letter.is_whitespace() || letter == BYTE_ORDER_MARK {
        draft.space();
        return Ok(letter.len_utf8());
    }
    // It is read as what was meant, so that the statement ends where its author thinks it does.
    if let Some(named) = lookalike::named_in(letter.encode_utf8(&mut [0; 4])) {
        draft.refuse(Failure::Usage(named));
    }
    match lookalike::ascii_for(letter) {
        Some(quote @ (b'\'' | b'"')) => {
            draft.push(Token::Literal(Value::Nil))?;
            Ok(letter.len_utf8() + length_to_quote(&text[letter.len_utf8()..], quote))
        }
        meant => {
            draft.push(meant.and_then(|meant| symbol(&[meant])).map_or(Token::Unknown(letter), Token::Symbol))?;
            Ok(letter.len_utf8())
        }
    }
}

fn symbol(text: &[u8]) -> Option<&'static str> {
    SYMBOLS.split(' ').find(|symbol| text.starts_with(symbol.as_bytes()))
}

fn first_letter(text: &[u8]) -> Option<char> {
    text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next()
}

/// `describe` prints keys such as `coprocessor$1`, and methods that answer yes or no end in `?`.
fn word_length(text: &[u8]) -> usize {
    let length = text.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte)).count();
    length + usize::from(length > 0 && text.get(length) == Some(&b'?'))
}

fn line_length(text: &[u8]) -> usize {
    text.iter().take_while(|byte| !b"\r\n".contains(byte)).count()
}

/// The length of `text` with its first `quote`, straight or not, or else up to the end of the line.
fn length_to_quote(text: &[u8], quote: u8) -> usize {
    let is_quote = |letter: &char| *letter == char::from(quote) || lookalike::ascii_for(*letter) == Some(quote);
    let length = line_length(text);
    (0..length).find_map(|at| Some(at + first_letter(&text[at..]).filter(is_quote)?.len_utf8())).unwrap_or(length)
}

/// The word that ends the here document which `text` opens, and the length of the opening.
fn here_document(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^<<[-~]?['"]?([A-Z_][A-Z_0-9]*)['"]?"#).expect("it is valid"));
    let opening = text.starts_with(b"<<").then(|| OPENING.captures(text))??;
    Some((opening[1].into(), opening[0].len()))
}

/// For a line that leaves a string open: the curly quote that was meant to close one, and how many bytes follow the
/// line's last quote. An apostrophe, and the second of a pair of curly quotes, are no such mistake.
fn mistyped_closing_quote(line: &[u8]) -> Option<(String, usize)> {
    let line = str::from_utf8(line).ok()?;
    let meant = |letter: char| lookalike::ascii_for(letter).map_or(letter, char::from);
    let is_quote = |letter: char| matches!(meant(letter), '\'' | '"');
    let ends_value = |after: &str| after.trim_start().chars().next().is_none_or(|next| ",;#)]}".contains(meant(next)));
    let mut before = "";
    let (_, curly) =
        line.match_indices(|letter: char| !letter.is_ascii() && is_quote(letter)).find(|&(at, curly)| {
            let closes_pair = matches!((std::mem::replace(&mut before, curly), curly), ("‘", "’") | ("“", "”"));
            !closes_pair && ends_value(&line[at + curly.len()..])
        })?;
    Some((lookalike::named_in(curly)?, line.rsplit(is_quote).next()?.len()))
}
