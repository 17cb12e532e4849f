//! Generates the messages and clients of `proto/` with protox, so that building needs no `protoc`.

use std::error::Error;

/// It links to the repository's, so that the crate's package holds them.
const PROTO_ROOT: &str = "proto";
const FILES: [&str; 5] = [
    "staffa/v1/admin.proto",
    "staffa/v1/multiplex.proto",
    "staffa/v1/replication.proto",
    "staffa/v1/internal.proto",
    "staffa/v1/journal.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO_ROOT}/staffa");
    tonic_prost_build::configure()
        .build_transport(false)
        .emit_rerun_if_changed(false)
        .build_server(false)
        .bytes(".")
        .btree_map(".")
        .boxed(".staffa.v1.Mutation.condition")
        .boxed(".staffa.v1.Selection.filter")
        .extern_path(".staffa.v1.JournalEntry", "::staffa_model::journal::Entry")
        .extern_path(".staffa.v1.ChangePosition", "::staffa_model::ChangePosition")
        .extern_path(".staffa.v1.Row", "crate::wire::Row")
        .extern_path(".staffa.v1.MultiplexRequest", "crate::wire::MultiplexRequest")
        .compile_fds(protox::compile(FILES, [PROTO_ROOT])?)?;
    Ok(())
}
