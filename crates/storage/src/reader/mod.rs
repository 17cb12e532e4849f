//! Reading tables from the bucket alone. A server may be running on it, or not.

mod changes;
mod meta;
mod region;
mod table;
mod unflushed;

pub use changes::{disabled_changes, dropped_changes};
pub use meta::scan_meta;
pub use table::TableReader;
