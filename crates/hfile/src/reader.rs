//! One HFile's cells, in order.

use std::sync::Arc;

use staffa_model::Result;

use crate::block;
use crate::encoding::Cells;
use crate::file::HFile;
use crate::input::Input;

pub struct Reader {
    pub file: Arc<HFile>,
    input: Input,
    cells: Cells,
    is_at_cell: bool,
}

impl Reader {
    /// At the first cell of `row`, or of the next row that the file has.
    pub async fn open(file: Arc<HFile>, row: &[u8], max_piece_bytes: u64) -> Result<Self> {
        let input = Input::new(file.stored.clone(), 0, max_piece_bytes);
        let mut reader = Self { file, input, cells: Cells::default(), is_at_cell: false };
        if reader.file.data.is_some() && row <= reader.file.last_row() {
            reader.step().await?;
            reader.skip_to(row).await?;
        }
        Ok(reader)
    }

    /// None at the end.
    #[inline]
    pub fn cell(&self) -> Option<&Cells> {
        self.is_at_cell.then_some(&self.cells)
    }

    /// How far it has read.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    #[inline]
    pub async fn step(&mut self) -> Result<()> {
        self.is_at_cell = self.cells.has_next() || Box::pin(self.next_block()).await?;
        if self.is_at_cell && self.cells.step().is_none() {
            self.is_at_cell = false;
            return Err(self.malformed());
        }
        Ok(())
    }

    /// Moves forward to the first cell at or after `row`. The index is asked only if the next block does not reach it.
    pub async fn skip_to(&mut self, row: &[u8]) -> Result<()> {
        let mut blocks_left = 0;
        while self.cell().is_some_and(|cell| cell.key().row < row) {
            if !self.cells.has_next() {
                blocks_left += 1;
                if blocks_left == 2 {
                    let offset = self.file.find_block(row).await?;
                    self.input.seek(offset.max(self.input.offset()));
                }
            }
            self.step().await?;
        }
        Ok(())
    }

    /// False at the end of the file.
    async fn next_block(&mut self) -> Result<bool> {
        let file = &*self.file;
        while file.data.as_ref().is_some_and(|data| data.contains(&self.input.offset())) {
            let kinds = [block::DATA, block::ENCODED_DATA];
            if let Some((magic, block)) = block::read(&mut self.input, file.compression, &kinds).await? {
                let cells = Cells::new(block, magic == block::ENCODED_DATA, file.layout);
                self.cells = cells.filter(Cells::has_next).ok_or_else(|| self.malformed())?;
                // Decoding awaits nothing while the bytes are in memory.
                tokio::task::coop::consume_budget().await;
                return Ok(true);
            }
        }
        match self.cells.key_bytes() == file.last_key {
            true => Ok(false),
            false => Err(file.stored.damaged("its cells end before the last key that it records")),
        }
    }

    fn malformed(&self) -> staffa_model::Error {
        self.file.stored.damaged(format_args!("the block that ends at byte {} is malformed", self.input.offset()))
    }
}
