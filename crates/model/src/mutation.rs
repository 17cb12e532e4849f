//! Writes. One type covers put, delete, increment, append, row mutations and check-and-mutate.

use bytes::Bytes;

use crate::filter::CompareOp;
use crate::limits::check_row_key;
use crate::{Error, ErrorKind, Filter, Get, Limits, MAX_ORIGINS, Result, Row, TimeRange, VisibleFamilies};

/// What a delete removes. A missing timestamp is the server's clock, except in `Version`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DeleteTarget {
    /// Every family, at the timestamp and below.
    Row,
    /// One family, at the timestamp and below.
    Family { family: Bytes },
    /// One family, at exactly the timestamp.
    FamilyVersion { family: Bytes },
    /// One column, at the timestamp and below.
    Column { family: Bytes, qualifier: Bytes },
    /// One column, at exactly the timestamp; without one, its newest version. Given n times, the n newest.
    Version { family: Bytes, qualifier: Bytes },
}

/// One change to a row. A `ttl_ms` makes the cell expire that long after its timestamp.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Edit {
    /// A missing timestamp is the server's clock.
    Put {
        family: Bytes,
        qualifier: Bytes,
        value: Bytes,
        timestamp: Option<i64>,
        ttl_ms: Option<i64>,
    },
    Delete {
        target: DeleteTarget,
        timestamp: Option<i64>,
    },
    /// Adds to the newest value in `time_range`: a counter of eight big-endian bytes, or 0 if there is none.
    Increment {
        family: Bytes,
        qualifier: Bytes,
        amount: i64,
        time_range: TimeRange,
        /// The cell's, if there is no value to add to. Otherwise, or without one, it is the server's clock.
        timestamp: Option<i64>,
        ttl_ms: Option<i64>,
    },
    /// Adds to the end of the newest value in `time_range`.
    Append {
        family: Bytes,
        qualifier: Bytes,
        value: Bytes,
        time_range: TimeRange,
        /// As in `Increment`.
        timestamp: Option<i64>,
        ttl_ms: Option<i64>,
    },
}

/// What must hold of a row for a mutation to apply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Condition {
    /// `value OP stored`, the reverse of a filter, as in HBase.
    ///
    /// An empty `value` asks whether the cell is missing or empty: `NotEqual` passes if it is not, and every other
    /// operator if it is. Any other `value` fails against a missing cell.
    Value { family: Bytes, qualifier: Bytes, op: CompareOp, value: Bytes, time_range: TimeRange },
    /// A get of the row with this filter finds a cell.
    Matches { filter: Filter, time_range: TimeRange },
}

impl Condition {
    /// The column's newest value is `value`.
    pub fn equals(family: impl Into<Bytes>, qualifier: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
        Self::Value { family, qualifier, op: CompareOp::Equal, value, time_range: TimeRange::ALL }
    }

    /// The column is missing or empty.
    pub fn absent(family: impl Into<Bytes>, qualifier: impl Into<Bytes>) -> Self {
        Self::equals(family, qualifier, Bytes::new())
    }
}

/// When a write is answered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// As the table's `DURABILITY` says, which is `Sync` unless set.
    #[default]
    UseDefault,
    /// Once it is synced on two journal nodes, or in the bucket. HBase's `SYNC_WAL` and `FSYNC_WAL`.
    ///
    /// In a table whose `DURABILITY` is `BUCKET`, it means that.
    Sync,
    /// Before it is durable: a crash can lose it. HBase's `ASYNC_WAL` and `SKIP_WAL`.
    Async,
    /// Once it is in the bucket, so that no loss of disks can lose it.
    Bucket,
}

impl Durability {
    /// What a write that asks for this gets in a table whose setting is `of_table`.
    pub fn in_table(self, of_table: Self) -> Self {
        match (self, of_table) {
            (Self::UseDefault, _) | (Self::Sync, Self::Bucket) => of_table,
            _ => self,
        }
    }

    /// For two writes that are joined into one: at least as durable as either, in any table.
    pub fn strongest(self, other: Self) -> Self {
        let strength = |durability: &Self| match durability {
            Self::Async => 0,
            Self::UseDefault => 1,
            Self::Sync => 2,
            Self::Bucket => 3,
        };
        std::cmp::max_by_key(self, other, strength)
    }
}

/// Names a write, so that sending it again gives the first answer and changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nonce {
    pub id: u128,
    /// No earlier attempt can have taken effect, or yet do so, which can save the server a look-up. False is always safe.
    pub first_attempt: bool,
}

/// Changes to one row, applied together or not at all.
///
/// All edits share one server timestamp, and see the row as it was before any of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mutation {
    pub row: Bytes,
    pub edits: Vec<Edit>,
    pub condition: Option<Box<Condition>>,
    pub durability: Durability,
    pub nonce: Option<Nonce>,
    /// No attempt with this nonce is marked as the first, so the server need not guard against one that comes late.
    pub never_first_attempt: bool,
    /// For a replicated write, the ids of the clusters that it has passed. They are logged with it.
    pub origins: Box<[u128]>,
    /// To a condition's filter.
    #[doc(hidden)]
    pub visible: VisibleFamilies,
}

impl Mutation {
    /// A mutation with no edits yet.
    pub fn new(row: impl Into<Bytes>) -> Self {
        Self {
            row: row.into(),
            edits: Vec::new(),
            condition: None,
            durability: Durability::UseDefault,
            nonce: None,
            never_first_attempt: false,
            origins: Box::default(),
            visible: None,
        }
    }

    pub fn edit(mut self, edit: Edit) -> Self {
        self.edits.push(edit);
        self
    }

    /// Writes a value at the server's time.
    pub fn put(self, family: impl Into<Bytes>, qualifier: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
        self.edit(Edit::Put { family, qualifier, value, timestamp: None, ttl_ms: None })
    }

    /// Writes a value at the given time.
    pub fn put_at(
        self,
        family: impl Into<Bytes>,
        qualifier: impl Into<Bytes>,
        timestamp: i64,
        value: impl Into<Bytes>,
    ) -> Self {
        let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
        self.edit(Edit::Put { family, qualifier, value, timestamp: Some(timestamp), ttl_ms: None })
    }

    /// Deletes the whole row, up to the server's time.
    pub fn delete_row(self) -> Self {
        self.edit(Edit::Delete { target: DeleteTarget::Row, timestamp: None })
    }

    /// Deletes one family of the row, up to the server's time.
    pub fn delete_family(self, family: impl Into<Bytes>) -> Self {
        self.edit(Edit::Delete { target: DeleteTarget::Family { family: family.into() }, timestamp: None })
    }

    /// Deletes every version of a column, up to the server's time.
    pub fn delete_column(self, family: impl Into<Bytes>, qualifier: impl Into<Bytes>) -> Self {
        let target = DeleteTarget::Column { family: family.into(), qualifier: qualifier.into() };
        self.edit(Edit::Delete { target, timestamp: None })
    }

    pub fn increment(self, family: impl Into<Bytes>, qualifier: impl Into<Bytes>, amount: i64) -> Self {
        let (family, qualifier) = (family.into(), qualifier.into());
        self.edit(Edit::Increment {
            family,
            qualifier,
            amount,
            time_range: TimeRange::ALL,
            timestamp: None,
            ttl_ms: None,
        })
    }

    pub fn append(self, family: impl Into<Bytes>, qualifier: impl Into<Bytes>, value: impl Into<Bytes>) -> Self {
        let (family, qualifier, value) = (family.into(), qualifier.into(), value.into());
        self.edit(Edit::Append { family, qualifier, value, time_range: TimeRange::ALL, timestamp: None, ttl_ms: None })
    }

    /// Applies the edits only if `condition` holds.
    pub fn only_if(self, condition: Condition) -> Self {
        Self { condition: Some(Box::new(condition)), ..self }
    }

    pub fn durability(self, durability: Durability) -> Self {
        Self { durability, ..self }
    }

    /// About how many bytes the mutation takes in a request or a WAL.
    pub fn size_bytes(&self) -> usize {
        const PER_EDIT: usize = 24;
        let edits = self.edits.iter().map(|edit| {
            let (family, qualifier, value_bytes) = edit.column();
            PER_EDIT + family.len() + qualifier.len() + value_bytes
        });
        self.row.len() + edits.sum::<usize>()
    }

    /// Refuses what is wrong whatever the table.
    pub fn check(&self, limits: &Limits) -> Result<()> {
        check_row_key(&self.row)?;
        if self.edits.is_empty() {
            return Err(Error::invalid("a mutation needs at least one edit"));
        }
        if self.origins.len() > MAX_ORIGINS {
            return Err(ErrorKind::TooLarge.error(format!("a mutation has at most {MAX_ORIGINS} origins")));
        }
        for edit in &self.edits {
            let (family, qualifier, value_bytes) = edit.column();
            limits.check_cell(&self.row, family, qualifier, value_bytes)?;
            if let Edit::Put { timestamp: Some(timestamp @ ..0), .. }
            | Edit::Delete { timestamp: Some(timestamp @ ..0), .. }
            | Edit::Increment { timestamp: Some(timestamp @ ..0), .. }
            | Edit::Append { timestamp: Some(timestamp @ ..0), .. } = edit
            {
                return Err(Error::invalid(format!("the timestamp {timestamp} cannot be negative")));
            }
            if let Edit::Put { ttl_ms: Some(ttl @ ..0), .. }
            | Edit::Increment { ttl_ms: Some(ttl @ ..0), .. }
            | Edit::Append { ttl_ms: Some(ttl @ ..0), .. } = edit
            {
                return Err(Error::invalid(format!("the cell TTL {ttl} cannot be negative")));
            }
        }
        Ok(())
    }
}

impl Edit {
    /// None for the delete of a whole row.
    pub fn family(&self) -> Option<&[u8]> {
        (!matches!(self, Self::Delete { target: DeleteTarget::Row, .. })).then(|| self.column().0)
    }

    /// The family, qualifier and value size; each is empty where the edit has none.
    fn column(&self) -> (&[u8], &[u8], usize) {
        match self {
            Self::Put { family, qualifier, value, .. } | Self::Append { family, qualifier, value, .. } => {
                (family, qualifier, value.len())
            }
            Self::Increment { family, qualifier, .. } => (family, qualifier, size_of::<i64>()),
            Self::Delete { target, .. } => match target {
                DeleteTarget::Row => (&[], &[], 0),
                DeleteTarget::Family { family } | DeleteTarget::FamilyVersion { family } => (family, &[], 0),
                DeleteTarget::Column { family, qualifier } | DeleteTarget::Version { family, qualifier } => {
                    (family, qualifier, 0)
                }
            },
        }
    }
}

/// One item of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    Get(Get),
    Mutate(Mutation),
}

impl Operation {
    pub fn row(&self) -> &Bytes {
        match self {
            Self::Get(get) => &get.row,
            Self::Mutate(mutation) => &mutation.row,
        }
    }
}

impl From<Get> for Operation {
    fn from(get: Get) -> Self {
        Self::Get(get)
    }
}

impl From<Mutation> for Operation {
    fn from(mutation: Mutation) -> Self {
        Self::Mutate(mutation)
    }
}

/// The answer to a mutation, or to an item of a batch.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// False only when a condition did not hold.
    pub applied: bool,
    /// A get's row, or the cells that increments and appends wrote. Otherwise empty, with no key.
    pub row: Row,
}

impl Outcome {
    pub fn new(applied: bool, row: Row) -> Self {
        Self { applied, row }
    }
}
