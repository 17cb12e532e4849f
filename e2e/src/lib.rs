//! Tests and benchmarks on real processes.
