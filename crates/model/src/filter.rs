//! The syntax tree of a filter. `staffa-filter` parses text into it and runs it.

use std::cmp::Ordering;

use bytes::Bytes;

use crate::KeyRange;

/// How two byte strings must compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompareOp {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    GreaterOrEqual,
    Greater,
}

impl CompareOp {
    /// Whether `left OP right` holds, given how `left` compares with `right`.
    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::GreaterOrEqual => order.is_ge(),
            Self::Greater => order.is_gt(),
        }
    }
}

/// What stored bytes are compared with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparator {
    /// Byte by byte.
    Binary(Bytes),
    /// Byte by byte, over the operand's length only.
    BinaryPrefix(Bytes),
    /// An unanchored search with a Java pattern. Only `=` and `!=`.
    Regex { pattern: String, ignore_case: bool },
    /// Contains the text, ignoring case. Only `=` and `!=`.
    Substring(String),
    /// As `Regex`, but each stored byte is one character, as in ISO 8859-1.
    ByteRegex { pattern: String, ignore_case: bool },
    /// Byte by byte, with as many stored bytes from `offset` on.
    BinaryComponent { operand: Bytes, offset: u32 },
    /// As signed numbers. Stored bytes that are not eight fail the read.
    Long(i64),
    /// As numbers, each a scale of four bytes and then an integer in two's complement. Other stored bytes fail the read.
    Decimal(Bytes),
    /// Equal if the stored bytes are as many, and combining the two leaves some bit set. Only `=` and `!=`.
    Bits { operand: Bytes, op: BitOp },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitOp {
    And,
    Or,
    Xor,
}

/// The test `stored OP given`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub op: CompareOp,
    pub comparator: Comparator,
}

/// A row key pattern: a key matches where it has the same bytes at every fixed position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FuzzyKey {
    pub key: Bytes,
    /// One byte for each byte of `key`: 0 is fixed, and 1 matches anything.
    pub mask: Bytes,
}

/// A test of a whole row, as in SQL's `WHERE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Predicate {
    And(Vec<Predicate>),
    Or(Vec<Predicate>),
    Present(Field),
    Absent(Field),
    /// `stored OP operand`. A field that is absent fails it, and one that is too short for its type passes.
    Compare {
        field: Field,
        op: CompareOp,
        value_type: ValueType,
        operand: Bytes,
    },
}

/// A part of a row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Key,
    /// Of several versions that are read, the oldest.
    Column {
        family: Bytes,
        qualifier: Bytes,
    },
}

/// How a [`Predicate`] orders bytes. A number is big-endian and signed, and is read from their start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueType {
    Binary,
    /// Over the operand's length only.
    BinaryPrefix,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
}

/// A filter, named as HBase's class is without the word `Filter`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    /// Drops a row when the inner filter rejects any of its cells.
    Skip(Box<Filter>),
    /// Ends the scan of a region at the first row or cell that the inner filter rejects.
    While(Box<Filter>),
    KeyOnly {
        length_as_value: bool,
    },
    FirstKeyOnly,
    Prefix(Bytes),
    InclusiveStop(Bytes),
    /// At most this many rows from each region.
    Page(u64),
    Row(Comparison),
    Family(Comparison),
    Qualifier(Comparison),
    Value(Comparison),
    ColumnPrefix(Bytes),
    MultipleColumnPrefix(Vec<Bytes>),
    /// An empty end is open.
    ColumnRange {
        min: Bytes,
        min_included: bool,
        max: Bytes,
        max_included: bool,
    },
    ColumnCountGet(u32),
    ColumnPagination {
        limit: u32,
        offset: u32,
    },
    Timestamps(Vec<i64>),
    /// With `exclude_column`, this is `SingleColumnValueExcludeFilter`.
    SingleColumnValue {
        family: Bytes,
        qualifier: Bytes,
        test: Comparison,
        filter_if_missing: bool,
        latest_version_only: bool,
        exclude_column: bool,
    },
    ColumnValue {
        family: Bytes,
        qualifier: Bytes,
        test: Comparison,
    },
    DependentColumn {
        family: Bytes,
        qualifier: Bytes,
        drop_column: bool,
        test: Option<Comparison>,
    },
    FuzzyRow(Vec<FuzzyKey>),
    MultiRowRange(Vec<KeyRange>),
    /// `ColumnPaginationFilter` with a qualifier for its offset.
    ColumnPaginationFrom {
        limit: u32,
        first: Bytes,
    },
    /// Each row's cells, up to the first that has one of the qualifiers and with it.
    FirstKeyValueMatchingQualifiers(Vec<Bytes>),
    /// About this share of the rows, in billionths. One seed always picks the same.
    RandomRow {
        billionths: u32,
        seed: u64,
    },
    /// Whole rows that pass. It serves Spark's `SparkSQLPushDownFilter`.
    Where(Predicate),
}

impl Filter {
    pub fn depends_on_earlier_rows(&self) -> bool {
        self.has_part(&|part| matches!(part, Self::While(_) | Self::Page(_)))
    }

    /// Whether a reversed scan would pass other rows.
    pub fn depends_on_direction(&self) -> bool {
        self.depends_on_earlier_rows() || self.has_part(&|part| matches!(part, Self::InclusiveStop(_)))
    }

    fn has_part(&self, is_wanted: &impl Fn(&Self) -> bool) -> bool {
        is_wanted(self)
            || match self {
                Self::And(filters) | Self::Or(filters) => filters.iter().any(|filter| filter.has_part(is_wanted)),
                Self::Skip(filter) | Self::While(filter) => filter.has_part(is_wanted),
                _ => false,
            }
    }
}
