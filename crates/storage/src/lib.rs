//! The storage engine: log, MemStores, StoreFiles and regions.
