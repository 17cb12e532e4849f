//! Lines typed at a terminal, with editing and history.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::{env, mem};

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use staffa_client::Client;
use tokio::runtime::Handle;

use super::complete::Completion;
use super::{Input, Prompt};
use crate::failure::{Failure, Result};

const HISTORY_FILE: &str = ".staffa_history";
const HISTORY_ENTRIES: usize = 1000;

pub(crate) struct Terminal {
    editor: Editor<Completion, FileHistory>,
    history_file: Option<PathBuf>,
    /// The later lines of one paste, or of one entry of the history.
    waiting: VecDeque<String>,
    /// What was typed for the current statement, which the history keeps as one entry.
    typed: Vec<String>,
    entries: usize,
}

impl Terminal {
    pub fn open(runtime: Handle, client: &Client) -> rustyline::Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.completion_type(CompletionType::List);
        let mut editor = Editor::with_config(config.build())?;
        editor.set_helper(Some(Completion::new(runtime, client)));
        let history_file = env::home_dir().map(|home| home.join(HISTORY_FILE));
        if let Some(file) = &history_file {
            // There is none the first time.
            let _ = editor.load_history(file);
        }
        Ok(Self { editor, history_file, waiting: VecDeque::new(), typed: Vec::new(), entries: 0 })
    }
}

impl Input for Terminal {
    fn line(&mut self, prompt: Prompt) -> Result<Option<Vec<u8>>> {
        if self.waiting.is_empty() {
            self.entries += usize::from(prompt == Prompt::Statement);
            let shown = match prompt {
                Prompt::Statement => format!("staffa:{:03}:0> ", self.entries),
                Prompt::More => format!("staffa:{:03}:1* ", self.entries),
                Prompt::Answer => String::new(),
            };
            let text = match self.editor.readline(&shown) {
                Ok(text) => text,
                Err(ReadlineError::Eof) => return Ok(None),
                Err(ReadlineError::Interrupted) => return Err(Failure::Interrupted),
                Err(error) => return Err(Failure::Input(format!("cannot read the terminal: {error}"))),
            };
            self.waiting.extend(text.lines().map(String::from));
            if prompt != Prompt::Answer && !text.is_empty() {
                self.typed.push(text);
            }
        }
        Ok(Some(self.waiting.pop_front().unwrap_or_default().into_bytes()))
    }

    fn end_statement(&mut self) {
        // The shell works without a history, as in a home folder that is read-only.
        if let Ok(true) = self.editor.add_history_entry(mem::take(&mut self.typed).join("\n"))
            && let Some(file) = &self.history_file
        {
            let _ = self.editor.append_history(file);
        }
    }

    fn discard_waiting(&mut self) {
        self.waiting.clear();
    }

    fn columns(&mut self) -> Option<usize> {
        self.editor.dimensions().map(|(columns, _)| columns.into())
    }
}
