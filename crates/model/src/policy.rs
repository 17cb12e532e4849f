//! The grants, tokens and quotas, as rows of meta. The master writes them, and every process that clients call reads them.
//!
//! | Key | Record |
//! |---|---|
//! | `u/` | a number that rises with each write to the rows below, so that a reader need get only this |
//! | `u/d <user>` | a disabled user |
//! | `u/g <principal>\0<namespace>\0<table>\0<family>` | a grant |
//! | `u/k <name>` | a token |
//! | `u/q <measure>\0<user>\0<table>` | a quota |

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use prost::Message;

use crate::{
    Error, Grant, Identity, Measure, Mutation, Quota, QuotaSubject, Rate, Result, Rights, Row, Scope, TableName, Token,
    meta,
};

pub const PREFIX: &str = "u/";
pub const VERSION_KEY: &str = PREFIX;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub version: u64,
    pub grants: BTreeMap<(String, Scope), Rights>,
    /// By name.
    pub tokens: BTreeMap<String, Token>,
    pub disabled_users: BTreeSet<String>,
    pub quotas: BTreeMap<(QuotaSubject, Measure), Rate>,
}

/// One row, written or deleted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PolicyChange {
    Version(u64),
    /// One with no rights is deleted.
    Grant(Grant),
    Token(Token),
    NoToken(String),
    UserEnabled(String, bool),
    Quota(QuotaSubject, Measure, Option<Rate>),
}

impl Policy {
    pub fn apply(&mut self, change: PolicyChange) {
        match change {
            PolicyChange::Version(version) => self.version = version,
            PolicyChange::Grant(Grant { principal, scope, rights: Rights::NONE }) => {
                self.grants.remove(&(principal, scope));
            }
            PolicyChange::Grant(Grant { principal, scope, rights }) => {
                self.grants.insert((principal, scope), rights);
            }
            PolicyChange::Token(token) => drop(self.tokens.insert(token.name.clone(), token)),
            PolicyChange::NoToken(name) => drop(self.tokens.remove(&name)),
            PolicyChange::UserEnabled(user, true) => drop(self.disabled_users.remove(&user)),
            PolicyChange::UserEnabled(user, false) => drop(self.disabled_users.insert(user)),
            PolicyChange::Quota(subject, measure, Some(rate)) => drop(self.quotas.insert((subject, measure), rate)),
            PolicyChange::Quota(subject, measure, None) => drop(self.quotas.remove(&(subject, measure))),
        }
    }

    /// In order of principal.
    pub fn grants(&self) -> impl Iterator<Item = Grant> {
        let grant = |((principal, scope), &rights): (&(String, Scope), _)| Grant {
            principal: principal.clone(),
            scope: scope.clone(),
            rights,
        };
        self.grants.iter().map(grant)
    }

    pub fn quotas(&self) -> impl Iterator<Item = Quota> {
        self.quotas.iter().map(|((subject, measure), rate)| Quota::new(subject.clone(), *measure, *rate))
    }
}

impl PolicyChange {
    pub fn mutation(&self) -> Mutation {
        match self {
            Self::Version(version) => meta::put(VERSION_KEY, &VersionRecord { version: *version }),
            Self::Grant(grant @ Grant { principal, rights, .. }) => {
                let record = GrantRecord::from(grant);
                let (namespace, table) = (record.namespace().as_bytes(), record.table().as_bytes());
                let key = key("g", &[principal.as_bytes(), namespace, table, record.family()]);
                write(key, Some(record).filter(|_| *rights != Rights::NONE))
            }
            Self::Token(Token { name, identity: Identity { user, groups }, digest, is_vouched }) => {
                let (user, groups, digest) = (user.clone(), groups.clone(), digest.0.to_vec());
                let record = TokenRecord { name: name.clone(), user, groups, digest, is_vouched: *is_vouched };
                meta::put(key("k", &[name.as_bytes()]), &record)
            }
            Self::UserEnabled(user, enabled) => {
                write(key("d", &[user.as_bytes()]), (!enabled).then(|| DisabledUserRecord { user: user.clone() }))
            }
            Self::NoToken(name) => Mutation::new(key("k", &[name.as_bytes()])).delete_row(),
            Self::Quota(subject, measure, rate) => {
                let record = QuotaRecord::new(subject, *measure, *rate);
                let measure: &[u8] = if record.counts_bytes { b"bytes" } else { b"requests" };
                let key = key("q", &[measure, record.user().as_bytes(), record.table().as_bytes()]);
                write(key, rate.map(|_| record))
            }
        }
    }

    /// The change that wrote `row`, unless it is not one of these.
    pub fn from_row(row: &Row) -> Result<Option<Self>> {
        Ok(Some(match row.key().strip_prefix(PREFIX.as_bytes()) {
            Some([]) => Self::Version(meta::record::<VersionRecord>(row)?.version),
            Some([b'g', b' ', ..]) => Self::Grant(meta::record::<GrantRecord>(row)?.try_into()?),
            Some([b'k', b' ', ..]) => {
                let TokenRecord { name, user, groups, digest, is_vouched } = meta::record(row)?;
                let token = Token::new(name, Identity::new(user, groups)?, digest[..].try_into()?)?;
                Self::Token(Token { is_vouched, ..token })
            }
            Some([b'd', b' ', ..]) => Self::UserEnabled(meta::record::<DisabledUserRecord>(row)?.user, false),
            Some([b'q', b' ', ..]) => {
                let Quota { subject, measure, rate } = meta::record::<QuotaRecord>(row)?.try_into()?;
                Self::Quota(subject, measure, Some(rate))
            }
            _ => return Ok(None),
        }))
    }
}

/// No name can hold a zero byte.
fn key(kind: &str, parts: &[&[u8]]) -> Bytes {
    [PREFIX.as_bytes(), kind.as_bytes(), b" ", &parts.join(&0)].concat().into()
}

fn write(key: Bytes, record: Option<impl Message>) -> Mutation {
    match record {
        Some(record) => meta::put(key, &record),
        None => Mutation::new(key).delete_row(),
    }
}

#[derive(Clone, PartialEq, Message)]
struct VersionRecord {
    #[prost(uint64, tag = "1")]
    version: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct GrantRecord {
    #[prost(string, tag = "1")]
    principal: String,
    #[prost(string, optional, tag = "2")]
    namespace: Option<String>,
    #[prost(string, optional, tag = "3")]
    table: Option<String>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    family: Option<Bytes>,
    #[prost(string, tag = "5")]
    rights: String,
}

impl From<&Grant> for GrantRecord {
    fn from(Grant { principal, scope, rights }: &Grant) -> Self {
        Self {
            principal: principal.clone(),
            namespace: scope.namespace().map(Into::into),
            table: scope.table().map(TableName::to_string),
            family: scope.family().cloned(),
            rights: rights.to_string(),
        }
    }
}

impl TryFrom<GrantRecord> for Grant {
    type Error = Error;

    fn try_from(GrantRecord { principal, namespace, table, family, rights }: GrantRecord) -> Result<Self> {
        let table = table.map(|name| name.parse()).transpose()?;
        Self::new(principal, Scope::of(namespace, table, family)?, rights.parse()?)
    }
}

#[derive(Clone, PartialEq, Message)]
struct TokenRecord {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    user: String,
    #[prost(string, repeated, tag = "3")]
    groups: Vec<String>,
    #[prost(bytes = "vec", tag = "4")]
    digest: Vec<u8>,
    #[prost(bool, tag = "5")]
    is_vouched: bool,
}

#[derive(Clone, PartialEq, Message)]
struct DisabledUserRecord {
    #[prost(string, tag = "1")]
    user: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct QuotaRecord {
    #[prost(string, optional, tag = "1")]
    user: Option<String>,
    #[prost(string, optional, tag = "2")]
    table: Option<String>,
    #[prost(bool, tag = "3")]
    counts_bytes: bool,
    #[prost(uint64, tag = "4")]
    amount: u64,
    #[prost(uint64, tag = "5")]
    period_ms: u64,
}

impl QuotaRecord {
    fn new(subject: &QuotaSubject, measure: Measure, rate: Option<Rate>) -> Self {
        Self {
            user: subject.user().map(Into::into),
            table: subject.table().map(TableName::to_string),
            counts_bytes: measure == Measure::Bytes,
            amount: rate.map_or(0, Rate::amount),
            period_ms: rate.map_or(0, |rate| rate.period().as_millis() as u64),
        }
    }
}

impl From<&Quota> for QuotaRecord {
    fn from(quota: &Quota) -> Self {
        Self::new(&quota.subject, quota.measure, Some(quota.rate))
    }
}

impl TryFrom<QuotaRecord> for Quota {
    type Error = Error;

    fn try_from(QuotaRecord { user, table, counts_bytes, amount, period_ms }: QuotaRecord) -> Result<Self> {
        let subject = QuotaSubject::of(user, table.map(|name| name.parse()).transpose()?)?;
        let measure = if counts_bytes { Measure::Bytes } else { Measure::Requests };
        Ok(Self::new(subject, measure, Rate::new(amount, Duration::from_millis(period_ms))?))
    }
}
