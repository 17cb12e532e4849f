//! Puts the pieces of a wide row back together.

use staffa_model::{ErrorKind, Printable, Result, Row, RowBuilder};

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

    /// Whether pieces have been taken and not yet given.
    pub fn is_mid_row(&self) -> bool {
        !self.held.is_empty()
    }
}
