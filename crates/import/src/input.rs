//! The files of one import: those that were named, and the parts in the folders that were.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use staffa_files::folder::{self, Listed, MAX_FILES};
use staffa_files::{Compression, Format, Location, Progress, Source, unusable};
use staffa_model::{Error, Result};

use crate::Args;
use crate::header::shown;
use crate::lines::{self, Lines};
use crate::partition::Partition;

/// Folders that only their own readers understand: files that are no longer part of the table lie among the others.
const TABLE_FORMATS: [(&str, &str); 2] = [("_delta_log", "Delta Lake"), (".hoodie", "Hudi")];

pub struct Input<'a> {
    args: &'a Args,
    parts: Vec<Part>,
}

struct Part {
    path: PathBuf,
    place: Location,
    length: Option<u64>,
    /// The lengths of the parts before it.
    offset: u64,
    partition: Partition,
    /// Kept for the second reading, where opening it again would not do.
    source: Option<Source>,
}

impl<'a> Input<'a> {
    pub fn list(args: &'a Args) -> Result<Self> {
        let (mut parts, mut offset) = (Vec::new(), 0);
        for root in &args.files {
            let in_root = |error: Error| error.context(format_args!("cannot import {}", name_of(root)));
            let is_one_of_several = args.files.len() > 1;
            // A pattern such as `out/*` also matches `_temporary`.
            if is_one_of_several && root.is_dir() && root.file_name().is_some_and(|it| is_hidden(&it.to_string_lossy()))
            {
                continue;
            }
            let listed = folder::list(root, args.instance_credentials).and_then(visible).map_err(in_root)?;
            let above = match listed[0].names.is_empty() {
                false => Some(root.as_path()),
                true => root.parent().filter(|_| is_one_of_several),
            };
            let above = above.map(partition_folders).transpose().map_err(in_root)?.unwrap_or_default();
            for Listed { names, place, length } in listed {
                let path = names.iter().fold(root.clone(), |path, name| path.join(name));
                let partition = Partition::of(&[&above, &names[..names.len().saturating_sub(1)]].concat());
                parts.push(Part { path, place, length, offset, partition, source: None });
                offset += length.unwrap_or(0);
            }
            if parts.len() > MAX_FILES {
                return Err(in_root(Error::invalid(format!("an import can have at most {MAX_FILES} files"))));
            }
        }
        if parts.is_empty() {
            return Err(Error::invalid("there is nothing to import but hidden folders"));
        }
        Ok(Self { args, parts })
    }

    pub fn parts(&self) -> usize {
        self.parts.len()
    }

    /// None until every pipe has been read.
    pub fn length(&self) -> Option<u64> {
        self.parts.iter().map(|part| part.length.or_else(|| part.source.as_ref()?.length())).sum()
    }

    /// How far into all the parts a share of one lies.
    pub fn position(&self, part: usize, share: f64) -> u64 {
        self.parts[part].offset + (self.parts[part].length.unwrap_or(0) as f64 * share) as u64
    }

    pub fn name(&self, part: usize) -> String {
        name_of(&self.parts[part].path)
    }

    pub fn partition(&self, part: usize) -> &Partition {
        &self.parts[part].partition
    }

    pub fn in_part(&self, part: usize, error: Error) -> Error {
        error.context(format_args!("cannot import {}", self.name(part)))
    }

    /// Reads from the start of a part up to its first row. None if it is one of several, and empty.
    pub fn open(&mut self, part: usize, progress: &Progress) -> Result<Option<Box<dyn Lines>>> {
        progress.reach(self.position(part, 0.0));
        let is_alone = self.parts.len() == 1;
        self.parts[part].open(self.args, is_alone, progress).map_err(|error| self.in_part(part, error))
    }
}

impl Part {
    fn open(&mut self, args: &Args, is_alone: bool, progress: &Progress) -> Result<Option<Box<dyn Lines>>> {
        let named = Format::of(&self.path);
        if self.path.extension().is_some_and(|ending| ending == "_COPYING_") {
            return Err(Error::invalid("Hadoop has not finished copying it"));
        }
        // Such as `_SUCCESS`, or an object that stands for a folder. These kinds have a header even with no rows.
        let has_header = named == Some(Format::Parquet) || Compression::of(&self.path) == Some(Compression::Gzip);
        if !is_alone && self.length == Some(0) && !has_header {
            return Ok(None);
        }
        let format = args.format.or(named);
        if let Some(flag) = args.flag_unfit_for(format) {
            return Err(Error::invalid(format!("{flag} does not apply to this kind of file")));
        }
        let mut source = self.source.take().map_or_else(|| Source::open(self.place.clone()), Ok).map_err(unusable)?;
        let lines = if format == Some(Format::Parquet) {
            Some(lines::of_parquet(source.file().map_err(unusable)?, &self.partition, args)?)
        } else {
            let stored = progress.follow(source.reader().map_err(unusable)?);
            let mut text = BufReader::<Box<dyn Read>>::new(match Compression::of(&self.path) {
                Some(compression) => Box::new(compression.decoder(stored).map_err(unusable)?),
                None => Box::new(stored),
            });
            let is_wanted = is_alone || !text.fill_buf().map_err(unusable)?.is_empty();
            is_wanted.then(|| lines::of_text(text, format, &self.partition, args)).transpose()?
        };
        self.source = (is_alone || self.length.is_none()).then_some(source);
        Ok(lines)
    }
}

/// What Hadoop's readers would take.
fn visible(mut listed: Vec<Listed>) -> Result<Vec<Listed>> {
    let mut folders = listed.iter().flat_map(|file| file.names.iter().rev().skip(1));
    let kind = |name: &String| TABLE_FORMATS.iter().find(|(folder, _)| name == folder);
    if let Some((_, kind)) = folders.find_map(kind) {
        return Err(table_format_refusal(kind));
    }
    listed.retain(|file| !file.names.iter().any(|name| is_hidden(name)));
    if listed.is_empty() { Err(Error::invalid("it has no file that is not hidden")) } else { Ok(listed) }
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// The `name=value` folders with which a path ends, as it does when a pattern has picked some partitions of a table.
fn partition_folders(folder: &Path) -> Result<Vec<String>> {
    let (mut table, mut names) = (folder.to_owned(), Vec::new());
    while let Some(name) = table.file_name().and_then(|name| name.to_str()).filter(|name| name.contains('=')) {
        names.insert(0, name.to_owned());
        table.pop();
    }
    let found = TABLE_FORMATS.iter().find(|(marker, _)| table.join(marker).is_dir());
    found.map_or(Ok(names), |(_, kind)| Err(table_format_refusal(kind)))
}

fn table_format_refusal(kind: &str) -> Error {
    Error::invalid(format!(
        "it is a table of {kind}, whose files also hold rows that were changed or deleted; write it as plain Parquet"
    ))
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "standard input".into() } else { shown(path.as_os_str().as_encoded_bytes()) }
}
