//! Lines from a file or a pipe. They are bytes, so a string in any encoding is stored as it was written.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use super::{Input, MAX_STATEMENT_BYTES, Prompt};
use crate::failure::{Failure, Result};

pub(crate) struct Script {
    name: String,
    reader: Box<dyn BufRead>,
}

impl Script {
    pub fn new(name: impl Into<String>, reader: impl BufRead + 'static) -> Self {
        Self { name: name.into(), reader: Box::new(reader) }
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self::new(path.display().to_string(), BufReader::new(File::open(path)?)))
    }
}

impl Input for Script {
    fn line(&mut self, _: Prompt) -> Result<Option<Vec<u8>>> {
        let unreadable = |problem: String| Failure::Input(format!("cannot read {}: {problem}", self.name));
        let mut line = Vec::new();
        let read = self.reader.by_ref().take(MAX_STATEMENT_BYTES as u64 + 1).read_until(b'\n', &mut line);
        let ending = match (read, &line[..]) {
            (Err(error), _) => return Err(unreadable(error.to_string())),
            (_, []) => return Ok(None),
            (_, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) => {
                return Err(unreadable("it is UTF-16; save it as UTF-8".into()));
            }
            (Ok(bytes), _) if bytes > MAX_STATEMENT_BYTES => {
                return Err(unreadable(format!("a line is over the limit of {MAX_STATEMENT_BYTES} bytes")));
            }
            (_, [.., b'\r', b'\n']) => 2,
            (_, [.., b'\n']) => 1,
            _ => 0,
        };
        line.truncate(line.len() - ending);
        Ok(Some(line))
    }

    fn script_name(&self) -> Option<&str> {
        Some(&self.name)
    }
}
