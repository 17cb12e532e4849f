//! Reading rows: from stored cells to HBase's answers.

pub mod changes;
mod context;
mod fast_path;
mod fate;
mod get;
mod history;
mod markers;
mod matcher;
pub mod merge;
mod read_point;
mod rows;
mod scan;
mod scanners;
mod view;

pub use context::QueryContext;
pub use fate::Fate;
pub use get::{each_stored_value, get, highest_in_row, newest};
pub use markers::Markers;
pub use matcher::Moment;
pub use read_point::ReadPoints;
pub use rows::Query;
pub use scan::{Page, ScanTarget, close_scan, scan_page};
pub use scanners::{ScannerRegistry, Wanted};
pub use view::{FamilyLoad, Store, View};
