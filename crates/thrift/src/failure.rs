//! Errors as each API throws them. A client can read only the exceptions that the method declares, and Thrift's own.

use staffa_hbase::exception::Exception;
use staffa_model::{Error, ErrorKind};

use crate::Version;
use crate::codec::{Envelope, Writer, structure};

// The numbers of the declared exceptions, which are the same in every method that has them.
const IO_ERROR: i16 = 1;
const ILLEGAL_ARGUMENT: i16 = 2;
const ALREADY_EXISTS: i16 = 3;

// The types of Thrift's own exception.
const UNKNOWN_METHOD: i32 = 1;
const INTERNAL_ERROR: i32 = 6;
const PROTOCOL_ERROR: i32 = 7;

pub enum Failure {
    Database(Error),
    UnknownScanner(i32),
    UnknownMethod(String),
    Malformed(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Database(error)
    }
}

impl Failure {
    pub fn answer(self, version: Version, call: &Envelope) -> Writer {
        let declared = |number, message: String, can_retry: Option<bool>| {
            let mut out = Writer::reply(call);
            let exception = structure(|out| {
                out.field(1, message);
                out.optional(2, can_retry);
            });
            out.field(number, exception);
            out
        };
        let undeclared = |exception_type: i32, message: String| {
            let mut out = Writer::exception(call);
            out.field(1, message);
            out.field(2, exception_type);
            out
        };
        match self {
            Self::UnknownMethod(message) => undeclared(UNKNOWN_METHOD, message),
            Self::Malformed(message) => undeclared(PROTOCOL_ERROR, message),
            Self::UnknownScanner(id) => {
                declared(ILLEGAL_ARGUMENT, format!("scanner ID is invalid: {id} has expired or is closed"), None)
            }
            Self::Database(error) => {
                let (number, exception) = (declared_as(error.kind(), version, &call.method), Exception::from(error));
                match number {
                    Some(IO_ERROR) => declared(
                        IO_ERROR,
                        exception.to_string(),
                        Some(exception.is_retryable && can_repeat(&call.method)),
                    ),
                    Some(ALREADY_EXISTS) => {
                        declared(ALREADY_EXISTS, format!("table name already in use: {}", exception.message), None)
                    }
                    Some(number) => declared(number, exception.message, None),
                    None => undeclared(INTERNAL_ERROR, exception.to_string()),
                }
            }
        }
    }
}

/// A failed call may have taken effect, and Thrift has no nonce by which to know it again.
fn can_repeat(method: &str) -> bool {
    !["append", "atomicIncrement", "checkAnd", "increment"].iter().any(|start| method.starts_with(start))
}

fn declared_as(kind: ErrorKind, version: Version, method: &str) -> Option<i16> {
    let has_illegal_argument =
        matches!(method, "createTable" | "atomicIncrement" | "checkAndPut") || method.starts_with("mutateRow");
    match (version, kind) {
        _ if matches!(method, "getThriftServerType" | "getClusterId") => None,
        (Version::One, ErrorKind::TableExists) if method == "createTable" => Some(ALREADY_EXISTS),
        (Version::One, ErrorKind::InvalidArgument | ErrorKind::TooLarge) if has_illegal_argument => {
            Some(ILLEGAL_ARGUMENT)
        }
        _ => Some(IO_ERROR),
    }
}
