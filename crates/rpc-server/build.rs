//! Generates the services of `proto/`, and their descriptors for reflection. `staffa-rpc` has the messages.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const PROTO_ROOT: &str = "../../proto";
const PUBLIC_FILES: [&str; 3] = ["staffa/v1/admin.proto", "staffa/v1/multiplex.proto", "staffa/v1/replication.proto"];
const INTERNAL_FILES: [&str; 2] = ["staffa/v1/internal.proto", "staffa/v1/journal.proto"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={PROTO_ROOT}/staffa");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new([PROTO_ROOT])?;
    // With the comments, so that reflection shows them.
    compiler.include_imports(true).include_source_info(true).open_files(PUBLIC_FILES)?;
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;
    compiler.open_files(INTERNAL_FILES)?;

    tonic_prost_build::configure()
        .build_transport(false)
        .emit_rerun_if_changed(false)
        .build_client(false)
        .extern_path(".staffa.v1", "::staffa_rpc::wire")
        .codec_path("crate::codec::RequestCodec")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
