//! Object storage with settled conditional writes.
