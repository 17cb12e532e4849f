//! Parquet.

mod footer;
mod nested;

use std::collections::BTreeSet;
use std::fs::File;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::ArrowError;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::basic::LogicalType;
use parquet::file::metadata::ColumnChunkMetaData;
use staffa_files::cells::PARQUET_KEY;
use staffa_model::{Error, Result};
use uuid::Uuid;

use crate::Args;
use crate::header::shown;
use crate::lines::{Line, Lines, Shape, Span};
use crate::mapping::Mapping;
use crate::partition::Partition;

/// About how much is decoded at a time.
const BATCH_BYTES: i64 = 4 << 20;
const MAX_BATCH_RECORDS: i64 = 1024;

type Column = std::vec::IntoIter<Option<Bytes>>;

pub struct ParquetFile {
    pub names: Vec<Bytes>,
    /// What `export --cells` has said of the table.
    pub layout: Option<String>,
    /// For each name. Arrow gives a UUID as plain bytes.
    is_uuid: Vec<bool>,
    batches: ParquetRecordBatchReader,
    /// What is left of the current batch.
    columns: Vec<Column>,
    records: u64,
    pub records_read: u64,
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::invalid(format!("it is not a whole, readable Parquet file: {error}"))
}

impl ParquetFile {
    pub fn open(file: File) -> Result<Self> {
        let footer = footer::read(&file).map_err(unreadable)?;
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer);
        let (metadata, groups) = (reader.metadata().file_metadata(), reader.metadata().row_groups());
        let layout = metadata
            .key_value_metadata()
            .and_then(|pairs| pairs.iter().find(|pair| pair.key == PARQUET_KEY)?.value.clone());
        let decoded_bytes = |column: &ColumnChunkMetaData| {
            column.unencoded_byte_array_data_bytes().unwrap_or(column.uncompressed_size())
        };
        let record_bytes =
            groups.iter().map(|it| it.columns().iter().map(decoded_bytes).sum::<i64>() / it.num_rows().max(1)).max();
        let batch_records = (BATCH_BYTES / record_bytes.unwrap_or(0).max(1)).clamp(1, MAX_BATCH_RECORDS);
        let (names, records) = (
            reader.schema().fields().iter().map(|field| field.name().clone().into()).collect(),
            metadata.num_rows() as u64,
        );
        let fields = metadata.schema().get_fields().iter();
        let is_uuid = fields.map(|it| it.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid)).collect();
        let batches = reader.with_batch_size(batch_records as usize).build().map_err(unreadable)?;
        Ok(Self { names, layout, is_uuid, batches, columns: Vec::new(), records, records_read: 0 })
    }

    /// A value for each name.
    pub fn next(&mut self) -> Result<Option<Vec<Option<Bytes>>>> {
        while self.columns.first().is_none_or(|column| column.len() == 0) {
            let Some(batch) = self.batches.next().transpose().map_err(unreadable)? else { return Ok(None) };
            let column = |(place, array): (usize, &ArrayRef)| {
                let name = shown(&self.names[place]);
                let unfit = |error| Error::invalid(format!("a value of column '{name}' cannot be made text: {error}"));
                values(array, self.is_uuid[place]).map(Vec::into_iter).map_err(unfit)
            };
            self.columns = batch.columns().iter().enumerate().map(column).collect::<Result<_>>()?;
        }
        self.records_read += 1;
        Ok(Some(self.columns.iter_mut().map(|column| column.next().flatten()).collect()))
    }

    pub fn share_read(&self) -> f64 {
        self.records_read as f64 / self.records.max(1) as f64
    }
}

/// Text and bytes are kept as they are, and any other type becomes its usual text.
fn values(array: &dyn Array, is_uuid: bool) -> Result<Vec<Option<Bytes>>, ArrowError> {
    fn copied<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Result<Vec<Option<Bytes>>, ArrowError> {
        Ok(values.map(|value| value.map(Bytes::copy_from_slice)).collect())
    }
    if let Some(texts) = array.as_string_opt::<i32>() {
        return copied(texts.iter().map(|text| text.map(str::as_bytes)));
    }
    if let Some(bytes) = array.as_binary_opt::<i32>() {
        return copied(bytes.iter());
    }
    if let Some(bytes) = array.as_fixed_size_binary_opt() {
        let spelled = |value: &[u8]| match Uuid::from_slice(value) {
            Ok(uuid) if is_uuid => uuid.to_string().into(),
            _ => Bytes::copy_from_slice(value),
        };
        return Ok(bytes.iter().map(|value| value.map(spelled)).collect());
    }
    if array.data_type().is_nested() {
        let texts = nested::json(array)?.into_iter().enumerate();
        return Ok(texts.map(|(index, text)| array.is_valid(index).then(|| text.into())).collect());
    }
    let (options, nulls) = (FormatOptions::new().with_display_error(false), array.logical_nulls());
    let formatter = ArrayFormatter::try_new(array, &options)?;
    let value = |index| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
        true => Ok(None),
        false => formatter.value(index).try_to_string().map(|text| Some(text.into())),
    };
    (0..array.len()).map(value).collect()
}

pub struct ParquetRows {
    file: ParquetFile,
    mapping: Mapping,
}

impl ParquetRows {
    pub fn new(file: ParquetFile, partition: &Partition, args: &Args) -> Result<Self> {
        if file.layout.is_some() {
            return Err(Error::invalid("it was exported with --cells, so import it with --cells"));
        }
        let mut seen = BTreeSet::new();
        if let Some(twice) = file.names.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::invalid(format!("two columns are named '{}'", shown(twice))));
        }
        let names = || file.names.iter().map(|name| shown(name)).collect::<Vec<_>>().join(", ");
        let mapping = Mapping::new(file.names.clone(), partition, args);
        let mapping =
            mapping.map_err(|problem| Error::invalid(format!("{problem}; the columns are {:.600}", names())))?;
        Ok(Self { file, mapping })
    }
}

impl Lines for ParquetRows {
    fn next(&mut self) -> Result<Option<Line>> {
        let values = self.file.next()?;
        Ok(values.map(|values| Line { span: Span::line(self.file.records_read), row: self.mapping.row(values) }))
    }

    fn shape(&self) -> Shape<'_> {
        Shape::Families(self.mapping.families())
    }

    fn columns(&self) -> &[Bytes] {
        self.mapping.names()
    }

    fn share_read(&self) -> Option<f64> {
        Some(self.file.share_read())
    }
}
