//! The columns that Hive and Spark keep in the names of folders, as `name=value`.

use bytes::Bytes;
use percent_encoding::percent_decode_str;

/// The value of a folder whose column is null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug, Default)]
pub struct Partition {
    pub names: Vec<Bytes>,
    pub values: Vec<Option<Bytes>>,
}

impl Partition {
    pub fn of(folders: &[String]) -> Self {
        let unescaped = |text: &str| Bytes::from_iter(percent_decode_str(text));
        let pairs = folders.iter().filter_map(|folder| folder.split_once('='));
        let (names, values) =
            pairs.map(|(name, value)| (unescaped(name), (value != NULL).then(|| unescaped(value)))).unzip();
        Self { names, values }
    }

    /// Less the columns that a file has itself.
    pub fn without(&self, own: &[Bytes]) -> Self {
        let pairs = self.names.iter().cloned().zip(self.values.iter().cloned());
        let (names, values) = pairs.filter(|(name, _)| !own.contains(name)).unzip();
        Self { names, values }
    }
}
