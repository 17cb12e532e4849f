//! Standard output, laid out for a terminal or plain for a pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};

use staffa_model::Printable;

use crate::failure::Result;
use crate::value::Value;

/// Below this width, two columns would be harder to read than none.
const NARROWEST_TERMINAL: usize = 40;

pub(crate) struct Output {
    writer: BufWriter<StdoutLock<'static>>,
    columns: Option<usize>,
    /// A terminal would obey the control characters in stored text.
    is_terminal: bool,
}

impl Output {
    pub fn new() -> Self {
        Self { writer: BufWriter::new(io::stdout().lock()), columns: None, is_terminal: io::stdout().is_terminal() }
    }

    /// Sets the terminal's width, or none for a pipe.
    pub fn fit(&mut self, columns: Option<usize>) {
        self.columns = columns.filter(|&columns| columns >= NARROWEST_TERMINAL);
    }

    pub fn line(&mut self, text: impl Display) -> Result {
        if self.is_terminal {
            return text.to_string().split('\n').try_for_each(|line| Ok(writeln!(self.writer, "{}", escaped(line))?));
        }
        Ok(writeln!(self.writer, "{text}")?)
    }

    /// Text from a script, which need not be UTF-8 or end a line.
    pub fn text(&mut self, text: &[u8]) -> Result {
        if self.is_terminal {
            let lines: Vec<_> = String::from_utf8_lossy(text).split('\n').map(escaped).collect();
            return Ok(write!(self.writer, "{}", lines.join("\n"))?);
        }
        Ok(self.writer.write_all(text)?)
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item: Display>) -> Result {
        lines.into_iter().try_for_each(|line| self.line(line))
    }

    /// The heading of two columns.
    pub fn heading(&mut self, left: &str, right: &str) -> Result {
        let width = self.columns.map_or(0, |columns| columns / 4);
        self.line(format_args!("{left:width$}  {right}"))
    }

    /// An entry of two columns. On a terminal the first takes a quarter of the width, and both wrap.
    pub fn entry(&mut self, left: &str, right: &str) -> Result {
        if !self.is_terminal {
            return self.line(format_args!(" {left} {right}"));
        }
        let (left, right) = (escaped(left), escaped(right));
        let (mut left, mut right) = (left.as_str(), right.as_str());
        let Some(columns) = self.columns else { return self.line(format_args!(" {left} {right}")) };
        let width = columns / 4;
        while !left.is_empty() || !right.is_empty() {
            let (left, right) = (take(&mut left, width), take(&mut right, columns - width - 2));
            self.line(format_args!(" {left:width$} {right}"))?;
        }
        Ok(())
    }

    pub fn row_count(&mut self, rows: impl Display) -> Result {
        self.line(format_args!("{rows} row(s)"))
    }

    /// A heading, a line for each name, and their number. It gives the names, for a script.
    pub fn listing(&mut self, heading: &str, names: &[impl Display]) -> Result<Value> {
        self.line(heading)?;
        self.lines(names)?;
        self.row_count(names.len())?;
        Value::list(names.iter().map(Value::text))
    }

    /// A yes or a no after `label`, which it gives for a script.
    pub fn flag(&mut self, label: &str, flag: bool) -> Result<Value> {
        self.line(format_args!("{label}{flag}")).map(|()| flag.into())
    }

    pub fn flush(&mut self) -> Result {
        Ok(self.writer.flush()?)
    }
}

/// `text` with its control characters as `\xHH`.
fn escaped(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter.is_control() {
            true => shown += &Printable(letter.to_string().as_bytes()).to_string(),
            false => shown.push(letter),
        }
    }
    shown
}

/// Cuts up to `letters` letters from the start of `text`.
fn take<'a>(text: &mut &'a str, letters: usize) -> &'a str {
    let taken;
    (taken, *text) = text.split_at(text.char_indices().nth(letters).map_or(text.len(), |(at, _)| at));
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_control_characters_are_escaped() {
        assert_eq!(escaped("é\\\x1b[2J\r\n\u{9b}"), r"é\\x1B[2J\x0D\x0A\xC2\x9B");
    }
}
