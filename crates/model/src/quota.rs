//! Limits on how fast a user or a table is served.

use std::fmt;
use std::time::Duration;

use crate::caller::check_name;
use crate::{Error, Result, TableName};

const LONGEST_PERIOD: Duration = Duration::from_secs(86_400);

/// Whose reads and writes count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum QuotaSubject {
    User(String),
    Table(TableName),
}

impl QuotaSubject {
    /// From the parts that a protocol or a record gives, of which there must be one.
    pub fn of(user: Option<String>, table: Option<TableName>) -> Result<Self> {
        match (user, table) {
            (Some(user), None) => check_name("user", &user).map(|()| Self::User(user)),
            (None, Some(table)) => Ok(Self::Table(table)),
            _ => Err(Error::invalid("a quota is of one user or of one table")),
        }
    }

    pub fn user(&self) -> Option<&str> {
        if let Self::User(user) = self { Some(user) } else { None }
    }

    pub fn table(&self) -> Option<&TableName> {
        if let Self::Table(table) = self { Some(table) } else { None }
    }
}

impl fmt::Display for QuotaSubject {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(user) => write!(out, "user {user:?}"),
            Self::Table(table) => write!(out, "table {table}"),
        }
    }
}

/// What is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Measure {
    /// Each get, mutation, item of a batch and page of a scan is one.
    Requests,
    /// Of the cells that are written and returned.
    Bytes,
}

/// So much in a period. All of it may come at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    amount: u64,
    period: Duration,
}

impl Rate {
    /// The period is from a millisecond to a day.
    pub fn new(amount: u64, period: Duration) -> Result<Self> {
        if amount == 0 || !(Duration::from_millis(1)..=LONGEST_PERIOD).contains(&period) {
            return Err(Error::invalid("a quota is of at least 1, in a period from a millisecond to a day"));
        }
        Ok(Self { amount, period })
    }

    pub fn amount(self) -> u64 {
        self.amount
    }

    pub fn period(self) -> Duration {
        self.period
    }
}

/// A rate that each process which clients call allows by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Quota {
    pub subject: QuotaSubject,
    pub measure: Measure,
    pub rate: Rate,
}

impl Quota {
    pub fn new(subject: QuotaSubject, measure: Measure, rate: Rate) -> Self {
        Self { subject, measure, rate }
    }
}
