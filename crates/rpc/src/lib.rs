//! Staffa's gRPC services and stubs.
