//! Compiles `proto/` with protox, so that building needs no `protoc`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

/// It links to the repository's, so that the crate's package holds them.
const PROTO_ROOT: &str = "proto";
const PUBLIC_FILES: [&str; 2] = ["staffa/v1/admin.proto", "staffa/v1/multiplex.proto"];
const INTERNAL_FILE: &str = "staffa/v1/internal.proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO_ROOT}/staffa");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new([PROTO_ROOT])?;
    // With the comments, so that reflection shows them.
    compiler.include_imports(true).include_source_info(true).open_files(PUBLIC_FILES)?;
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    compiler.open_file(INTERNAL_FILE)?;

    let generator = || tonic_prost_build::configure().build_transport(false).emit_rerun_if_changed(false);
    generator()
        .build_client(false)
        .bytes(".")
        .btree_map(".")
        .boxed(".staffa.v1.Mutation.condition")
        .boxed(".staffa.v1.Selection.filter")
        .extern_path(".staffa.v1.Row", "crate::wire::Row")
        .extern_path(".staffa.v1.MultiplexRequest", "crate::wire::MultiplexRequest")
        .codec_path("crate::server::RequestCodec")
        .compile_fds(compiler.file_descriptor_set())?;

    // The stubs are made apart because answers, unlike requests, have no limit on their fields.
    fs::create_dir_all(out.join("stubs"))?;
    generator()
        .build_server(false)
        .out_dir(out.join("stubs"))
        .extern_path(".staffa.v1", "crate::wire")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
