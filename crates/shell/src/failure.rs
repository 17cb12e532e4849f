//! Why a statement did not finish.

use std::io;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub(crate) enum Failure {
    /// The statement is wrong as written.
    Usage(String),
    /// The database refused it, or could not be reached.
    Database(staffa_model::Error),
    /// It could not be done, for another reason.
    Other(String),
    /// Ctrl-C.
    Interrupted,
    /// No more input can be read.
    Input(String),
    /// Nothing more can be printed.
    Output(io::Error),
    Exit(u8),
}

impl Failure {
    pub fn usage(message: impl Into<String>) -> Self {
        Self::Usage(message.into())
    }

    pub fn not_ruby(what: &str) -> Self {
        Self::Other(format!(
            "this shell is not Ruby, only a small part of it, and cannot run {what}. \
            See help 'scripts', or use a client library."
        ))
    }

    pub fn not_available(what: &str) -> Self {
        Self::Other(format!("{what} is not available in Staffa yet"))
    }
}

impl From<staffa_model::Error> for Failure {
    fn from(error: staffa_model::Error) -> Self {
        Self::Database(error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}
