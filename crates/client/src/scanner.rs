//! Scans and counts, a page at a time. Each page says where the next starts, so they outlive any server.

use std::collections::VecDeque;

use futures::Stream;
use staffa_model::{CountPage, ErrorKind, Printable, Result, Row, Scan, ScanPosition};
use staffa_rpc::RowJoiner;

use crate::Table;

const MAX_JOINED_ROW_BYTES: usize = 256 << 20;

/// A scan and how far it has come.
struct Cursor {
    table: Table,
    scan: Scan,
    position: Option<ScanPosition>,
    ended: bool,
}

impl Cursor {
    fn new(table: Table, scan: Scan) -> Self {
        Self { table, scan, position: None, ended: false }
    }

    fn advance(&mut self, next: Option<ScanPosition>) {
        self.ended = next.is_none();
        self.position = next;
    }
}

/// A row or, if the row is wide, some of its cells; see [`Row::is_partial`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    pub row: Row,
    /// The server that was sending the last row went away. Drop that row's earlier pieces: if it still exists, it
    /// starts again here.
    pub restarts_row: bool,
}

/// The rows of a scan. Read it by rows or by pieces, not both.
///
/// After a timeout, or a call that was dropped, the next call goes on from the same place.
pub struct Scanner {
    cursor: Cursor,
    pieces: VecDeque<Row>,
    restarts_row: bool,
    joiner: RowJoiner,
    /// The last thing that `next` gave, if more of its row is to come.
    unfinished: Option<Row>,
}

impl Scanner {
    pub(crate) fn new(table: Table, scan: Scan) -> Self {
        let joiner = RowJoiner::new(scan.batch, MAX_JOINED_ROW_BYTES);
        let cursor = Cursor::new(table, scan);
        Self { cursor, pieces: VecDeque::new(), restarts_row: false, joiner, unfinished: None }
    }

    /// The next whole row, of up to 256 MiB, or its next [`Scan::batch`] cells.
    ///
    /// With `batch`, losing the server in the middle of a row is an error, since the row may have changed; the next
    /// call starts that row again.
    pub async fn next(&mut self) -> Result<Option<Row>> {
        loop {
            self.fill().await?;
            if std::mem::take(&mut self.restarts_row) {
                self.joiner.restart();
                if let Some(row) = self.unfinished.take() {
                    let key = Printable(row.key());
                    let problem = format!("the scan lost its server in the middle of row '{key:.64}'; read it again");
                    return Err(ErrorKind::Unavailable.error(problem));
                }
            }
            let Some(piece) = self.pieces.pop_front() else { return Ok(None) };
            if let Some(row) = self.joiner.push(piece)? {
                self.unfinished = row.is_partial().then(|| row.clone());
                return Ok(Some(row));
            }
        }
    }

    /// The next row or part of a row, as the server sent it, so that a row of any width needs little memory.
    ///
    /// A piece is empty only to say that the last row restarts and nothing follows.
    pub async fn next_piece(&mut self) -> Result<Option<Piece>> {
        self.fill().await?;
        let restarts_row = std::mem::take(&mut self.restarts_row);
        let row = self.pieces.pop_front().or_else(|| restarts_row.then(Row::default));
        Ok(row.map(|row| Piece { row, restarts_row }))
    }

    /// The memory of the rows that have been fetched and not yet asked for.
    pub fn held_bytes(&self) -> usize {
        self.pieces.iter().map(Row::size_bytes).sum()
    }

    /// All the remaining rows.
    pub async fn collect(mut self) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        while let Some(row) = self.next().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    /// The remaining rows as a stream, which ends at the first error.
    pub fn into_stream(self) -> impl Stream<Item = Result<Row>> + Send {
        futures::stream::try_unfold(self, |mut rows| async { Ok(rows.next().await?.map(|row| (row, rows))) })
    }

    /// Fetches pages until there is a piece or the scan ends.
    async fn fill(&mut self) -> Result<()> {
        while self.pieces.is_empty() && !self.cursor.ended {
            let Cursor { table, scan, position, .. } = &self.cursor;
            let page = table.scan_page(scan, position.as_ref()).await?;
            self.pieces = page.rows.into();
            self.restarts_row |= page.restarts_row;
            self.cursor.advance(page.next);
        }
        Ok(())
    }
}

/// A count in progress.
pub struct CountPages(Cursor);

impl CountPages {
    pub(crate) fn new(table: Table, scan: Scan) -> Self {
        Self(Cursor::new(table, scan))
    }

    /// The number of rows in the next stretch of the scan.
    pub async fn next(&mut self) -> Result<Option<CountPage>> {
        let Cursor { table, scan, position, ended: false } = &self.0 else { return Ok(None) };
        let page = table.count_page(scan, position.as_ref()).await?;
        self.0.advance(page.next.clone());
        Ok(Some(page))
    }
}
