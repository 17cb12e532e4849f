//! The files of a folder, or of a prefix in S3.

use std::path::Path;

use staffa_model::{Error, Result};
use walkdir::WalkDir;

use crate::location::{open_bucket, wait};
use crate::{Location, unusable};

/// With hidden ones.
pub const MAX_FILES: usize = 1_000_000;

pub struct Listed {
    /// The names that lead to it from the folder. A file that was named itself has none.
    pub names: Vec<String>,
    pub place: Location,
    /// A pipe has none.
    pub length: Option<u64>,
}

/// The file at `path`, or every file below it in order of name.
pub fn list(path: &Path, instance_credentials: bool) -> Result<Vec<Listed>> {
    let listed = match path.to_str().filter(|text| text.contains("://")) {
        Some(url) => list_objects(url, instance_credentials)?,
        None if path == Path::new("-") => vec![Listed { names: Vec::new(), place: Location::Stream, length: None }],
        None => list_files(path)?,
    };
    match listed.len() > MAX_FILES {
        true => Err(Error::invalid(format!("it has over {MAX_FILES} files, which is the limit"))),
        false => Ok(listed),
    }
}

fn list_files(path: &Path) -> Result<Vec<Listed>> {
    let found = path.metadata().map_err(unusable)?;
    if !found.is_dir() {
        let length = found.is_file().then_some(found.len());
        return Ok(vec![Listed { names: Vec::new(), place: Location::File(path.into()), length }]);
    }
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let files = entries.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));
    let listed = files.take(MAX_FILES + 1).map(|entry| {
        let entry = entry?;
        let names = entry.path().strip_prefix(path).into_iter().flatten();
        let names = names.map(|name| name.to_string_lossy().into_owned()).collect();
        Ok(Listed { names, length: Some(entry.metadata()?.len()), place: Location::File(entry.into_path()) })
    });
    listed.collect::<walkdir::Result<_>>().map_err(unusable)
}

fn list_objects(url: &str, instance_credentials: bool) -> Result<Vec<Listed>> {
    let (bucket, key) = open_bucket(url, instance_credentials)?;
    let prefix = staffa_bucket::Path::parse(key).map_err(unusable)?;
    if !key.is_empty() && !key.ends_with('/') {
        let (asked, path) = (bucket.clone(), prefix.clone());
        if let length @ Some(_) = wait(async move { asked.size_of(&path).await }).map_err(unusable)? {
            return Ok(vec![Listed { names: Vec::new(), place: Location::Object(bucket, prefix), length }]);
        }
    }
    let (asked, path) = (bucket.clone(), prefix.clone());
    let objects = wait(async move { asked.list(&path).await }).map_err(unusable)?;
    if objects.is_empty() {
        return Err(Error::invalid("there is no such object or folder"));
    }
    let listed = objects.into_iter().map(|object| {
        let names = object.location.prefix_match(&prefix).into_iter().flatten();
        let names = names.map(|name| name.as_ref().to_owned()).collect();
        Listed { names, place: Location::Object(bucket.clone(), object.location), length: Some(object.size) }
    });
    Ok(listed.collect())
}
