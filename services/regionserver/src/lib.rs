//! The region server.
