//! Atomic writes to several rows.

use crate::limits::check_row_key;
use crate::{Error, ErrorKind, Limits, MAX_ATOMIC_MUTATIONS, Mutation, Nonce, Result};

/// Changes to rows of one region, applied together or not at all.
///
/// They apply only if every condition holds, and all see the rows as they were before any of them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MultiRowMutation {
    /// One without edits only tests its condition. Their own nonces are not used.
    pub mutations: Vec<Mutation>,
    pub nonce: Option<Nonce>,
}

impl MultiRowMutation {
    pub fn new(mutations: impl IntoIterator<Item = Mutation>) -> Self {
        Self { mutations: mutations.into_iter().collect(), nonce: None }
    }

    /// The row that finds the region, and that keeps the nonce.
    pub fn first_row(&self) -> &[u8] {
        self.mutations.first().map_or(&[], |mutation| &mutation.row)
    }

    /// About how many bytes it takes in a request or a WAL.
    pub fn size_bytes(&self) -> usize {
        self.mutations.iter().map(Mutation::size_bytes).sum()
    }

    /// Refuses what is wrong whatever the table.
    pub fn check(&self, limits: &Limits) -> Result<()> {
        let count = self.mutations.len();
        if count > MAX_ATOMIC_MUTATIONS {
            let problem = format!("{count} mutations are too many to be atomic; the limit is {MAX_ATOMIC_MUTATIONS}");
            return Err(ErrorKind::TooLarge.error(problem));
        }
        if self.mutations.iter().all(|mutation| mutation.edits.is_empty()) {
            return Err(Error::invalid("a change of several rows needs at least one edit"));
        }
        self.mutations.iter().try_for_each(|mutation| match &mutation.condition {
            Some(_) if mutation.edits.is_empty() => check_row_key(&mutation.row),
            _ => mutation.check(limits),
        })
    }
}
