//! Apache HBase rebuilt in Rust on object storage.
