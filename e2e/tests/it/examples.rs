//! The programs in `examples/`, with stubs generated afresh by the commands that `docs/api.md` gives.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use staffa_e2e::{Server, repository, run, tool};

const TOUR: &str = "\
ada lives in London
visits: 1
in London: ada
in London: alan
rows: 3
after the drop: ";

/// Copies files of an example to where stubs can be generated beside them.
fn copy(server: &Server, example: &str, files: &[&str]) -> Result<PathBuf> {
    let folder = server.scratch_dir().join(example);
    fs::create_dir(&folder)?;
    for file in files {
        fs::copy(repository().join("examples").join(example).join(file), folder.join(file))?;
    }
    Ok(folder)
}

#[tokio::test]
async fn python() -> Result<()> {
    let server = Server::start().await?;
    let folder = copy(&server, "python", &["quickstart.py"])?;
    let interpreter = repository().join(".tools/venv/bin/python");
    ensure!(interpreter.is_file(), "{} is missing: run `make tools`", interpreter.display());
    let python = || {
        let mut command = Command::new(&interpreter);
        command.env_clear().current_dir(&folder);
        command
    };

    let protos = repository().join("proto");
    let mut generate = python();
    generate.args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I"]).arg(&protos);
    for file in fs::read_dir(protos.join("staffa/v1"))? {
        generate.arg(file?.path());
    }
    run(&mut generate, "").await?.success()?;

    let printed = run(python().args(["quickstart.py", server.address()]), "").await?.success()?;
    assert_eq!(printed, format!("{TOUR}ERROR_KIND_TABLE_NOT_FOUND\n"));
    Ok(())
}

#[tokio::test]
async fn go() -> Result<()> {
    let server = Server::start().await?;
    let folder = copy(&server, "go", &["main.go", "go.mod", "go.sum", "buf.gen.yaml"])?;
    let go = tool("go")?;
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path =
        env::join_paths([go.parent().context("no folder")?.into()].into_iter().chain(env::split_paths(&inherited)))?;
    // The environment is kept, since it says where Go's caches are. `make tools` has filled them.
    let offline = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(&folder).env("PATH", &path).env("GOPROXY", "off").env("GOTOOLCHAIN", "local");
        command
    };

    run(offline(tool("buf")?).arg("generate").arg(repository().join("proto")), "").await?.success()?;
    let printed = run(offline(go.clone()).args(["run", ".", server.address()]), "").await?.success()?;
    assert_eq!(printed, format!("{TOUR}ERROR_KIND_TABLE_NOT_FOUND\n"));
    Ok(())
}

#[tokio::test]
async fn rust() -> Result<()> {
    let server = Server::start().await?;
    let printed = run(Command::new(env!("CARGO_BIN_EXE_quickstart")).arg(server.address()), "").await?.success()?;
    assert_eq!(printed, format!("{TOUR}TableNotFound\n"));
    Ok(())
}
