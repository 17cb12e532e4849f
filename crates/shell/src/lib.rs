//! HBase's shell commands, for Staffa.
