//! Tests of the `staffa` program, run as its users run it. `make test` builds it and installs the tools first.

mod api;
mod bucket;
mod examples;
mod faults;
mod import;
mod shell;
mod standalone;
mod terminal;
mod transcripts;
