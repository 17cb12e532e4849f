//! A scan's rows as columns, which a client can hand to Arrow without touching each cell.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use staffa_model::Row;
use staffa_rpc::wire;

#[derive(Default)]
struct ArrayBuilder {
    ends: Vec<u8>,
    data: Vec<u8>,
}

impl ArrayBuilder {
    fn push(&mut self, value: &[u8]) {
        self.data.extend_from_slice(value);
        self.ends.put_u32_le(self.data.len() as u32);
    }

    fn finish(self) -> wire::BinaryArray {
        wire::BinaryArray { offsets: [&[0; 4], &self.ends[..]].concat().into(), data: self.data.into() }
    }
}

struct ColumnBuilder<'a> {
    name: (&'a [u8], &'a [u8]),
    rows: Vec<u32>,
    values: ArrayBuilder,
}

/// The newest value of each column in each of `rows`.
pub fn batch(rows: &[Row]) -> wire::ColumnBatch {
    let (mut keys, mut columns, mut places) = (ArrayBuilder::default(), Vec::<ColumnBuilder>::new(), BTreeMap::new());
    for (index, row) in (0..).zip(rows) {
        keys.push(row.key());
        // Most rows have the same columns, so the next one is tried before a look-up.
        let mut next = 0;
        for cell in row.cells() {
            let name = (cell.family, cell.qualifier);
            if columns.get(next).is_none_or(|column| column.name != name) {
                next = *places.entry(name).or_insert(columns.len());
            }
            if next == columns.len() {
                columns.push(ColumnBuilder { name, rows: Vec::new(), values: ArrayBuilder::default() });
            }
            let column = &mut columns[next];
            if column.rows.last() != Some(&index) {
                column.rows.push(index);
                column.values.push(cell.value);
            }
            next += 1;
        }
    }
    let column = |ColumnBuilder { name, rows: indexes, values }| wire::ColumnValues {
        family: Bytes::copy_from_slice(name.0),
        qualifier: Bytes::copy_from_slice(name.1),
        rows: match indexes.len() == rows.len() {
            true => Bytes::new(),
            false => indexes.into_iter().flat_map(u32::to_le_bytes).collect(),
        },
        values: Some(values.finish()),
    };
    wire::ColumnBatch { keys: Some(keys.finish()), columns: columns.into_iter().map(column).collect() }
}

#[cfg(test)]
mod tests {
    use staffa_model::{Cell, CellKind, RowBuilder};

    use super::*;

    fn row(key: &str, cells: &[(&str, &str)]) -> Row {
        let mut row = RowBuilder::new(key.as_bytes());
        for (qualifier, value) in cells.iter().map(|(qualifier, value)| (qualifier.as_bytes(), value.as_bytes())) {
            row.push(Cell { family: b"f", qualifier, timestamp: 0, kind: CellKind::Put, ttl_ms: None, value });
        }
        row.finish()
    }

    #[test]
    fn a_column_lists_its_rows_unless_it_has_all_and_takes_the_newest_version() {
        let batch = batch(&[row("r1", &[("b", "new"), ("b", "old")]), row("r2", &[("a", "x"), ("b", "")])]);
        let [dense, sparse] = &batch.columns[..] else { panic!("{batch:?}") };
        let values = dense.values.as_ref().unwrap();
        assert_eq!((&dense.qualifier[..], &dense.rows[..], &values.data[..]), (&b"b"[..], &b""[..], &b"new"[..]));
        assert_eq!(values.offsets[..], [0, 0, 0, 0, 3, 0, 0, 0, 3, 0, 0, 0]);
        assert_eq!((&sparse.qualifier[..], &sparse.rows[..]), (&b"a"[..], &[1, 0, 0, 0][..]));
        assert_eq!(batch.keys.unwrap().data, "r1r2");
    }
}
