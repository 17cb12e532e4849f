//! Object storage as Staffa needs it: on S3, in a directory or in memory, with conditional writes that say for certain
//! who won.

mod bucket;
mod conditional;
mod directory;
pub mod envelope;
mod error;
pub mod faults;
mod hedge;
mod metrics;
mod probe;
mod s3;
mod upload;

pub use bucket::Bucket;
pub use conditional::{Attempt, Version};
pub use directory::{check_owner, make_private};
pub use error::{describe, is_absent};
pub use object_store::path::Path;
pub use object_store::{ObjectMeta, ObjectStore};
pub use s3::{Options, open as open_s3};
pub use upload::Upload;
