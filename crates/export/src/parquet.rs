//! Parquet.

use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use staffa_files::{Sink, unusable};
use staffa_model::Result;

use crate::records::{Field, Kind, Records, Value};

const BATCH_BYTES: usize = 4 << 20;
/// A row group is in memory until it ends.
const ROW_GROUP_BYTES: usize = 64 << 20;

enum Builder {
    Text(StringBuilder),
    Binary(BinaryBuilder),
    Integer(Int64Builder),
}

struct Parquet {
    writer: ArrowWriter<Sink>,
    columns: Vec<(String, Builder)>,
    batch_bytes: usize,
}

pub fn open(sink: Sink, fields: &[Field], metadata: Option<(&str, String)>) -> Result<Box<dyn Records>> {
    let builder = |kind| match kind {
        Kind::Text => Builder::Text(StringBuilder::new()),
        Kind::Binary => Builder::Binary(BinaryBuilder::new()),
        Kind::Integer => Builder::Integer(Int64Builder::new()),
    };
    let mut columns: Vec<_> = fields.iter().map(|field| (field.name.clone(), builder(field.kind))).collect();
    let metadata = metadata.map(|(key, value)| vec![KeyValue::new(key.into(), value)]);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).set_key_value_metadata(metadata);
    let writer = ArrowWriter::try_new(sink, take_batch(&mut columns)?.schema(), Some(properties.build()));
    Ok(Box::new(Parquet { writer: writer.map_err(unusable)?, columns, batch_bytes: 0 }))
}

fn take_batch(columns: &mut [(String, Builder)]) -> Result<RecordBatch> {
    let arrays = columns.iter_mut().map(|(name, builder)| {
        let array: ArrayRef = match builder {
            Builder::Text(builder) => Arc::new(builder.finish()),
            Builder::Binary(builder) => Arc::new(builder.finish()),
            Builder::Integer(builder) => Arc::new(builder.finish()),
        };
        (name.as_str(), array, true)
    });
    RecordBatch::try_from_iter_with_nullable(arrays).map_err(unusable)
}

impl Parquet {
    fn end_batch(&mut self) -> Result<()> {
        self.batch_bytes = 0;
        self.writer.write(&take_batch(&mut self.columns)?).map_err(unusable)?;
        if self.writer.memory_size() >= ROW_GROUP_BYTES {
            self.writer.flush().map_err(unusable)?;
        }
        Ok(())
    }
}

impl Records for Parquet {
    fn write(&mut self, values: &[Value<'_>]) -> Result<()> {
        for ((_, builder), &value) in self.columns.iter_mut().zip(values) {
            self.batch_bytes += size_of::<i64>();
            match (builder, value) {
                (Builder::Text(builder), Value::Text(text)) => {
                    self.batch_bytes += text.len();
                    builder.append_value(text);
                }
                (Builder::Binary(builder), Value::Binary(bytes)) => {
                    self.batch_bytes += bytes.len();
                    builder.append_value(bytes);
                }
                (Builder::Integer(builder), Value::Integer(number)) => builder.append_value(number),
                (Builder::Text(builder), _) => builder.append_null(),
                (Builder::Binary(builder), _) => builder.append_null(),
                (Builder::Integer(builder), _) => builder.append_null(),
            }
        }
        if self.batch_bytes >= BATCH_BYTES { self.end_batch() } else { Ok(()) }
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.end_batch()?;
        self.writer.into_inner().map_err(unusable)?.finish().map_err(unusable)
    }
}
