//! The parts of a bulk load, and their answers.

use staffa_model::{BulkLoadPart, BulkLoadProgress, Result, TableName};

use crate::wire::{self, each, list, nonce_bytes, parse_nonce, required};

impl wire::BulkLoadRequest {
    pub fn new(table: &TableName, part: &BulkLoadPart) -> Self {
        let BulkLoadPart { id, start, families, number, rows, is_last } = part.clone();
        Self { table: table.to_string(), id: nonce_bytes(Some(id)), start, families, number, rows: list(rows), is_last }
    }

    pub fn parse(self) -> Result<(TableName, BulkLoadPart)> {
        let Self { table, id, start, families, number, rows, is_last } = self;
        let id = required(parse_nonce(&id)?, "the load's id")?;
        Ok((table.parse()?, BulkLoadPart { id, start, families, number, rows: each(rows)?, is_last }))
    }
}

impl From<BulkLoadProgress> for wire::BulkLoadResponse {
    fn from(progress: BulkLoadProgress) -> Self {
        match progress {
            BulkLoadProgress::Taken { stop } => Self { stop, lost: None },
            BulkLoadProgress::Lost { cause } => Self { lost: Some(cause), ..Self::default() },
        }
    }
}

impl From<wire::BulkLoadResponse> for BulkLoadProgress {
    fn from(wire::BulkLoadResponse { stop, lost }: wire::BulkLoadResponse) -> Self {
        lost.map_or(Self::Taken { stop }, |cause| Self::Lost { cause })
    }
}
