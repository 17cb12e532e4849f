//! Files that HBase 2.6.4 wrote, through `e2e/hbase/WriteHFiles.java`. `cells.txt` has their cells as it reads them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use staffa_hfile::{FamilyFile, FileSet, Location};
use staffa_model::{ErrorKind, KeyRange};
use tempfile::TempDir;

const FILES: [&str; 10] = ["NONE", "PREFIX", "DIFF", "FAST_DIFF", "ROW_INDEX_V1", "GZ", "SNAPPY", "LZ4", "LZO", "ZSTD"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

fn recorded() -> Result<Vec<String>> {
    Ok(fs::read_to_string(fixture("cells.txt"))?.lines().map(Into::into).collect())
}

async fn open(files: &[&[&Path]]) -> staffa_model::Result<FileSet> {
    let file = |places: &&[&Path]| {
        let places = places.iter().map(|path| Location::open(&path.to_string_lossy(), false));
        Ok(FamilyFile { family: "f".into(), places: places.collect::<staffa_model::Result<_>>()? })
    };
    FileSet::open(files.iter().map(file).collect::<staffa_model::Result<_>>()?).await
}

async fn lines_of(files: &FileSet, keys: &KeyRange) -> staffa_model::Result<Vec<String>> {
    let (mut cells, mut lines) = (files.read(&"f".into(), keys).await?, Vec::new());
    while let Some(merged) = cells.next().await? {
        let cell = merged.cell;
        let [row, family, qualifier, value] =
            [merged.row, cell.family, cell.qualifier, cell.value].map(<[u8]>::escape_ascii);
        let ttl = cell.ttl_ms.map_or("-".into(), |ttl| ttl.to_string());
        lines.push(format!("{row} {family}:{qualifier} {} {:?} ={value} {ttl}", cell.timestamp, cell.kind));
    }
    Ok(lines)
}

async fn read(file: &Path) -> staffa_model::Result<Vec<String>> {
    lines_of(&open(&[&[file]]).await?, &KeyRange::all()).await
}

#[tokio::test]
async fn every_encoding_and_codec_gives_hbases_cells_from_any_row_on() -> Result<()> {
    let recorded = recorded()?;
    let row = |line: &String| line.split(' ').next().unwrap_or_default().to_owned();
    for name in FILES {
        let files = open(&[&[&fixture(name)]]).await?;
        assert_eq!(lines_of(&files, &KeyRange::all()).await?, recorded, "{name}");
        for start in recorded.iter().step_by(9).map(row).chain(["row3".into(), "z".into()]) {
            let keys = KeyRange::new(start, "row59");
            let wanted: Vec<_> = recorded.iter().filter(|line| keys.contains(row(line).as_bytes())).cloned().collect();
            assert_eq!(lines_of(&files, &keys).await?, wanted, "{name}, {keys:?}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn version_2_has_no_tags_and_an_empty_file_no_cells() -> Result<()> {
    let untagged = |line: &String| format!("{} -", line.rsplit_once(' ').unwrap_or_default().0);
    assert_eq!(read(&fixture("version2")).await?, Vec::from_iter(recorded()?.iter().map(untagged)));
    assert_eq!(read(&fixture("empty")).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn cells_that_several_files_have_come_once() -> Result<()> {
    let files = open(&[&[&fixture("GZ")], &[&fixture("empty")], &[&fixture("PREFIX")], &[&fixture("LZO")]]).await?;
    assert_eq!(lines_of(&files, &KeyRange::all()).await?, recorded()?);
    Ok(())
}

#[tokio::test]
async fn a_file_that_moves_to_the_archive_is_read_there() -> Result<()> {
    let folder = TempDir::new()?;
    let (live, archived) = (folder.path().join("live"), folder.path().join("archived"));
    fs::copy(fixture("DIFF"), &live)?;
    let files = open(&[&[&live, &archived]]).await?;
    fs::rename(&live, &archived)?;
    assert_eq!(lines_of(&files, &KeyRange::all()).await?, recorded()?);
    fs::remove_file(&archived)?;
    let error = lines_of(&files, &KeyRange::all()).await.unwrap_err();
    assert!(error.message().contains("live is missing, and is not at"), "{error}");
    Ok(())
}

#[tokio::test]
async fn what_would_expose_data_is_refused_by_name() -> Result<()> {
    for (name, cause) in [("tag1", "permissions"), ("tag2", "visibility labels")] {
        let error = read(&fixture(name)).await.unwrap_err();
        assert!([name, cause, "row 'secret'"].iter().all(|part| error.message().contains(part)), "{error}");
    }
    // Field 13 of the trailer's message, which follows the magic and its own length, is the key.
    let (folder, mut bytes) = (TempDir::new()?, fs::read(fixture("NONE"))?);
    let length_at = bytes.len() - 4096 + 8;
    let end = length_at + 1 + usize::from(bytes[length_at]);
    bytes[length_at] += 3;
    bytes[end..end + 3].copy_from_slice(&[13 << 3 | 2, 1, 7]);
    fs::write(folder.path().join("locked"), bytes)?;
    let error = read(&folder.path().join("locked")).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.message().contains("locked, which is encrypted"),
        "{error}"
    );
    Ok(())
}

#[tokio::test]
async fn a_damaged_or_truncated_file_is_named_and_never_gives_other_cells() -> Result<()> {
    let (folder, recorded) = (TempDir::new()?, recorded()?);
    let (path, sound) = (folder.path().join("suspect"), fs::read(fixture("SNAPPY"))?);
    let (trailer, mut refused) = (sound.len() - 4096, 0);
    let flipped = (0..trailer).step_by(23).chain(trailer..trailer + 100).map(|at| {
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << (at % 8);
        bytes
    });
    for bytes in flipped.chain([0, 3, 100, trailer, sound.len() - 1].map(|length| sound[..length].to_vec())) {
        fs::write(&path, &bytes)?;
        match read(&path).await {
            Ok(lines) => assert!(lines == recorded && bytes.len() == sound.len()),
            Err(error) => {
                assert!(error.message().contains("suspect"), "{error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100, "{refused}");
    Ok(())
}
