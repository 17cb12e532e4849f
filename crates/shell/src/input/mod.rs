//! Where lines come from.

mod complete;
mod script;
mod terminal;

pub(crate) use script::Script;
pub(crate) use terminal::Terminal;

use crate::failure::Result;

/// Room for the largest cell by default, with every byte written as `\xHH`.
pub(crate) const MAX_STATEMENT_BYTES: usize = 64 << 20;

/// What a line is wanted for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Prompt {
    Statement,
    /// The statement is not finished.
    More,
    Answer,
}

pub(crate) trait Input {
    /// The next line, without its ending, or none at the end.
    fn line(&mut self, prompt: Prompt) -> Result<Option<Vec<u8>>>;

    /// Told that the lines so far made a whole statement.
    fn end_statement(&mut self) {}

    /// Forgets the rest of a paste, after Ctrl-C.
    fn discard_waiting(&mut self) {}

    /// The name to give with a line number, if the lines are not typed.
    fn script_name(&self) -> Option<&str> {
        None
    }

    /// The width of the terminal, if there is one.
    fn columns(&mut self) -> Option<usize> {
        None
    }
}
