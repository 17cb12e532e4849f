//! A change that is too large for one write to meta, as is the creation of a table with very many regions.
//!
//! Its pieces are first stored aside, and one more write then commits them all. After that each is applied and deleted,
//! by this master or the next. So a master reads the change whole or not at all. Other readers can see a part of it.

use bytes::Bytes;
use staffa_model::{Edit, Mutation, Result, Row, meta};

/// Alone, it is the key of the row that says that the pieces are committed.
const PREFIX: &str = "w/";

#[derive(Clone, PartialEq, prost::Message)]
struct Piece {
    #[prost(message, repeated, tag = "1")]
    rows: Vec<RowWrite>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct RowWrite {
    #[prost(bytes = "bytes", tag = "1")]
    key: Bytes,
    /// None deletes the row.
    #[prost(bytes = "bytes", optional, tag = "2")]
    value: Option<Bytes>,
    #[prost(int64, optional, tag = "3")]
    ttl_ms: Option<i64>,
}

impl From<&Mutation> for RowWrite {
    fn from(mutation: &Mutation) -> Self {
        let key = mutation.row.clone();
        match &mutation.edits[..] {
            [Edit::Put { value, ttl_ms, .. }] => Self { key, value: Some(value.clone()), ttl_ms: *ttl_ms },
            _ => Self { key, value: None, ttl_ms: None },
        }
    }
}

impl From<RowWrite> for Mutation {
    fn from(RowWrite { key, value, ttl_ms }: RowWrite) -> Self {
        let Some(value) = value else { return Self::new(key).delete_row() };
        let (family, qualifier) = (meta::FAMILY.into(), meta::QUALIFIER.into());
        Self::new(key).edit(Edit::Put { family, qualifier, value, timestamp: None, ttl_ms })
    }
}

/// The writes, of about `piece_bytes` each, that make `mutations`. Each mutation puts or deletes a whole row of meta.
pub fn writes_for(mutations: Vec<Mutation>, piece_bytes: usize) -> Vec<Vec<Mutation>> {
    let (mut pieces, mut bytes) = (Vec::<Vec<Mutation>>::new(), usize::MAX);
    for mutation in mutations {
        if bytes >= piece_bytes {
            pieces.push(Vec::new());
            bytes = 0;
        }
        bytes += mutation.size_bytes();
        if let Some(piece) = pieces.last_mut() {
            piece.push(mutation);
        }
    }
    if pieces.len() <= 1 {
        return pieces;
    }
    let keys = (0..pieces.len()).map(|number| Bytes::from(format!("{PREFIX}{number:08}")));
    let stored = |(key, piece): (_, &Vec<Mutation>)| {
        vec![meta::put(key, &Piece { rows: piece.iter().map(Into::into).collect() })]
    };
    let mut writes: Vec<_> = keys.clone().zip(&pieces).map(stored).collect();
    writes.push(vec![meta::put(PREFIX, &())]);
    writes.extend(keys.zip(pieces).map(|(key, piece)| applying(key, piece)));
    writes.push(vec![Mutation::new(PREFIX).delete_row()]);
    writes
}

fn applying(key: Bytes, mut piece: Vec<Mutation>) -> Vec<Mutation> {
    piece.push(Mutation::new(key).delete_row());
    piece
}

pub fn is_piece(row: &Row) -> bool {
    row.key().starts_with(PREFIX.as_bytes())
}

/// The writes that finish or undo the change of which an earlier master has left these rows, in key order.
pub fn writes_to_settle(rows: &[Row]) -> Result<Vec<Vec<Mutation>>> {
    let is_committed = rows.first().is_some_and(|row| row.key() == PREFIX.as_bytes());
    let settle = |row: &Row| {
        let piece = if is_committed { meta::record::<Piece>(row)?.rows } else { Vec::new() };
        Ok(applying(Bytes::copy_from_slice(row.key()), piece.into_iter().map(Into::into).collect()))
    };
    let (commit, pieces) = rows.split_at(is_committed.into());
    pieces.iter().chain(commit).map(settle).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use staffa_model::{Cell, CellKind, RowBuilder};

    use super::*;

    fn apply(meta: &mut BTreeMap<Bytes, Bytes>, writes: &[Vec<Mutation>]) {
        for RowWrite { key, value, .. } in writes.iter().flatten().map(RowWrite::from) {
            match value {
                Some(value) => meta.insert(key, value),
                None => meta.remove(&key),
            };
        }
    }

    fn row((key, value): (&Bytes, &Bytes)) -> Row {
        let (mut row, family, qualifier) = (RowBuilder::new(key), meta::FAMILY.as_bytes(), meta::QUALIFIER.as_bytes());
        row.push(Cell { family, qualifier, timestamp: 0, kind: CellKind::Put, ttl_ms: None, value });
        row.finish()
    }

    #[test]
    fn wherever_a_master_stops_the_next_finds_a_change_whole_or_not_at_all() {
        let puts = (0..9u64).map(|number| meta::put(format!("r/{number}"), &number));
        let change = Vec::from_iter(puts.chain([Mutation::new("old").delete_row()]));
        let before = BTreeMap::from([("old".into(), "v".into())]);
        let mut after = before.clone();
        apply(&mut after, &writes_for(change.clone(), usize::MAX));
        let writes = writes_for(change, 80);
        assert_eq!((writes.len(), after.len()), (10, 9));
        for made in 0..=writes.len() {
            let mut meta = before.clone();
            apply(&mut meta, &writes[..made]);
            let left = Vec::from_iter(meta.iter().map(row).filter(is_piece));
            apply(&mut meta, &writes_to_settle(&left).unwrap());
            assert_eq!(&meta, if made > 4 { &after } else { &before }, "after {made} writes");
        }
    }
}
