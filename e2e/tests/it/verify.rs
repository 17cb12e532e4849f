//! `staffa verify`. What it finds in each kind of object is tested in `services/staffa/tests/it/damage.rs`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use staffa_e2e::{Server, run, staffa};

async fn verify(data: &Path) -> Result<(Option<i32>, String)> {
    let output = run(staffa()?.arg("verify").arg("--data").arg(data), "").await?;
    Ok((output.status.code(), output.stdout + &output.stderr))
}

#[tokio::test]
async fn it_names_the_damage_with_its_keys_and_changes_nothing() -> Result<()> {
    let mut server = Server::start().await?;
    server.shell("create 't', 'f'; put 't', 'ada', 'f:q', 'findable'; put 't', 'bob', 'f:q', 'v'").await?.success()?;
    let data = server.data_dir();
    assert!(matches!(verify(&data).await?, (Some(0), text) if text.starts_with("No damage in 2 region(s)")));
    server.terminate().await?;

    let holder = run(Command::new("grep").args(["-rl", "findable"]).arg(data.join("files")), "").await?.success()?;
    let mut bytes = fs::read(holder.trim())?;
    bytes[3] ^= 1;
    fs::write(holder.trim(), bytes)?;
    let listing = async || run(Command::new("ls").args(["-lRA", "--full-time"]).arg(&data), "").await?.success();
    let (before, (code, text)) = (listing().await?, verify(&data).await?);
    let object = Path::new(holder.trim()).strip_prefix(&data)?.display().to_string();
    assert!(code == Some(1) && text.contains(&object) && text.contains("affects table t, keys from 'ada'"), "{text}");
    assert_eq!(listing().await?, before);

    let absent = server.scratch_dir().join("absent");
    assert!(matches!(verify(&absent).await?, (Some(2), text) if text.starts_with("ERROR")) && !absent.exists());
    Ok(())
}
