//! Faults and opening. What all kinds of bucket promise alike is in `e2e/tests/it/bucket.rs`, which has a MinIO.

mod faults;
mod opening;
