//! Puts the pieces of a wide row back together.

use std::hash::{DefaultHasher, Hash, Hasher};

use staffa_model::{Cell, ErrorKind, Printable, Result, Row, RowBuilder};

/// Turns the pieces in a scan's pages into whole rows, or into the scan's `batch` cells at a time.
pub struct RowJoiner {
    held: RowBuilder,
    batch_cells: usize,
    max_bytes: usize,
    /// The rest of a row that was too large is passed over.
    refused: bool,
}

impl RowJoiner {
    pub fn new(batch: Option<u32>, max_bytes: usize) -> Self {
        let batch_cells = batch.map_or(usize::MAX, |cells| cells as usize);
        Self { held: RowBuilder::default(), batch_cells, max_bytes, refused: false }
    }

    /// Takes the next piece, and gives the row or batch that it completes.
    pub fn push(&mut self, piece: Row) -> Result<Option<Row>> {
        if self.refused {
            self.refused = piece.is_partial();
            return Ok(None);
        }
        let completes = !piece.is_partial() || self.held.len() + piece.len() >= self.batch_cells;
        if self.held.is_empty() {
            if completes {
                return Ok(Some(piece).filter(|row| !row.is_empty()));
            }
            self.held.start(piece.key());
        }
        if self.held.size_bytes() + piece.size_bytes() > self.max_bytes {
            self.restart();
            self.refused = piece.is_partial();
            let (key, limit) = (Printable(piece.key()), self.max_bytes);
            let problem =
                format!("row '{key:.64}' is over the limit of {limit} bytes for a whole row; read it in pieces");
            return Err(ErrorKind::TooLarge.error(problem));
        }
        piece.cells().for_each(|cell| self.held.push(cell));
        Ok(completes
            .then(|| if piece.is_partial() { self.held.take(true) } else { std::mem::take(&mut self.held).finish() }))
    }

    /// Drops the pieces of an unfinished row.
    pub fn restart(&mut self) {
        self.held = RowBuilder::default();
        self.refused = false;
    }

    /// Whether the next piece belongs to a row that is held or has been refused.
    pub fn has_begun_row(&self) -> bool {
        self.refused || self.is_mid_row()
    }

    /// Whether pieces have been taken and not yet given.
    pub fn is_mid_row(&self) -> bool {
        !self.held.is_empty()
    }
}

/// What a client has of an unfinished row, for protocols that cannot tell it to drop those pieces.
///
/// When the row starts again, the cells that the client has are passed over. If they are all as they were, it gets the
/// row as it is now, whole.
#[derive(Clone, Copy, Default)]
pub struct PartialRow {
    sent: Prefix,
    read: Prefix,
}

/// The first cells of a row.
#[derive(Clone, Copy, Default, PartialEq)]
struct Prefix {
    cells: usize,
    digest: u64,
}

impl Prefix {
    fn and(self, key: &[u8], cell: Cell<'_>) -> Self {
        let mut hasher = DefaultHasher::new();
        (self.digest, key, cell.family, cell.qualifier, cell.timestamp, cell.kind, cell.value).hash(&mut hasher);
        Self { cells: self.cells + 1, digest: hasher.finish() }
    }
}

impl PartialRow {
    pub fn restart(&mut self) {
        self.read = Prefix::default();
    }

    /// Whether the client has part of a row. If not, [`Self::take`] gives a whole row back as it is.
    pub fn is_open(&self) -> bool {
        self.sent.cells > 0
    }

    /// The part of `piece` that the client lacks.
    pub fn take(&mut self, mut piece: Row) -> Result<Option<Row>> {
        if self.read.cells < self.sent.cells {
            let mut cells = piece.cells();
            let known = cells.by_ref().take(self.sent.cells - self.read.cells);
            self.read = known.fold(self.read, |read, cell| read.and(piece.key(), cell));
            let mut rest = RowBuilder::new(piece.key());
            cells.for_each(|cell| rest.push(cell));
            if self.read.cells == self.sent.cells {
                self.check_caught_up()?;
            }
            match (rest.is_empty(), piece.is_partial()) {
                (true, true) => return Ok(None),
                (true, false) => return Err(row_has_changed()),
                (false, is_partial) => piece = rest.take(is_partial),
            }
        }
        let extended = || piece.cells().fold(self.sent, |sent, cell| sent.and(piece.key(), cell));
        self.sent = if piece.is_partial() { extended() } else { Prefix::default() };
        self.read = self.sent;
        Ok(Some(piece))
    }

    /// At the end of a scan, fails if the unfinished row did not come again.
    pub fn check_caught_up(&self) -> Result<()> {
        if self.read == self.sent { Ok(()) } else { Err(row_has_changed()) }
    }
}

fn row_has_changed() -> staffa_model::Error {
    ErrorKind::InvalidArgument
        .error("the scan lost its read point in the middle of a row, which has changed; scan again from that row")
}

#[cfg(test)]
mod tests {
    use staffa_model::CellKind;

    use super::*;

    fn piece(qualifiers: &str, is_partial: bool) -> Row {
        let mut row = RowBuilder::new(b"row");
        for qualifier in qualifiers.as_bytes().chunks(1) {
            row.push(Cell { family: b"f", qualifier, timestamp: 1, kind: CellKind::Put, ttl_ms: None, value: b"" });
        }
        row.take(is_partial)
    }

    fn after_restart(pieces: &[&str]) -> Result<Vec<Row>> {
        let mut row = PartialRow::default();
        row.take(piece("abc", true)).unwrap();
        row.restart();
        let taken = pieces.iter().enumerate().map(|(at, cells)| row.take(piece(cells, at + 1 < pieces.len())));
        let rows = taken.filter_map(Result::transpose).collect::<Result<_>>()?;
        row.check_caught_up().map(|()| rows)
    }

    #[test]
    fn a_row_that_starts_again_goes_on_only_if_it_begins_as_it_did() {
        assert_eq!(after_restart(&["a", "bcd", "e"]), Ok(vec![piece("d", true), piece("e", false)]));
        assert_eq!(after_restart(&["abc", "x"]), Ok(vec![piece("x", false)]));
        for changed in [&["a", "xcd"][..], &["ab"], &["abc"], &[]] {
            assert_eq!(after_restart(changed), Err(row_has_changed()), "{changed:?}");
        }
    }
}
