//! A snapshot under HBase's root folder, or under one that ExportSnapshot has filled.

use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;
use staffa_hbase::{names, wire};
use staffa_model::{Error, ErrorKind, Family, KeyRange, Printable, Result, TableName};

use crate::file::HFile;
use crate::input::StoredFile;
use crate::merge::{Merge, MergedFile, PARALLEL_OPENS};
use crate::mob::{self, MobFiles};
use crate::{Location, numbers};

const SNAPSHOTS: &str = ".hbase-snapshot";
/// Enough for a million files.
const MAX_MANIFEST_BYTES: u64 = 128 << 20;
const SNAPSHOTS_NAMED: usize = 20;

/// HBase's root folder.
#[derive(Clone)]
pub struct Root(Location);

impl Root {
    fn places(
        &self,
        tops: &[&str],
        table: &TableName,
        region: &str,
        family: &[u8],
        name: &str,
    ) -> Result<Vec<Location>> {
        let (namespace, table, family) = (table.namespace(), table.qualifier(), String::from_utf8_lossy(family));
        tops.iter().map(|top| self.0.join(&format!("{top}data/{namespace}/{table}/{region}/{family}/{name}"))).collect()
    }

    pub fn mob_places(&self, table: &TableName, region: &str, family: &[u8], name: &str) -> Result<Vec<Location>> {
        self.places(&["mobdir/", "archive/"], table, region, family, name)
    }

    /// Where the bytes are of what a region's family lists as `name`.
    ///
    /// That is `FILE`, a link `[NAMESPACE=]TABLE=REGION-FILE`, or a reference: one of those, a dot and the parent region.
    fn store_places(&self, table: &TableName, region: &str, family: &[u8], name: &str) -> Result<Vec<Location>> {
        let (table, region, file) = match name.rsplit_once('=') {
            None => {
                let (file, region) = name.split_once('.').unwrap_or((name, region));
                (table.clone(), region, file)
            }
            Some((table, rest)) => {
                let no_link =
                    || ErrorKind::Corrupt.error(format!("the snapshot lists '{name:.256}', which is no link"));
                let (region, file) = rest.split_once('-').ok_or_else(no_link)?;
                (table.replace('=', ":").parse()?, region, file.split('.').next().unwrap_or(file))
            }
        };
        self.places(&["", ".tmp/", "archive/"], &table, region, family, file)
    }

    async fn read<M: Message + Default>(&self, snapshot: &str, name: &str) -> Result<M> {
        let file = StoredFile::find(vec![self.0.join(&format!("{SNAPSHOTS}/{snapshot}/{name}"))?]).await?;
        if file.bytes > MAX_MANIFEST_BYTES {
            return Err(Error::too_large(&file.to_string(), file.bytes as usize, MAX_MANIFEST_BYTES as usize));
        }
        M::decode(file.read(0..file.bytes).await?).map_err(|error| file.damaged(error))
    }

    async fn check_has(&self, snapshot: &str) -> Result<()> {
        let (folders, _) = self.0.join(SNAPSHOTS)?.list().await?;
        if folders.iter().any(|folder| folder.name() == snapshot) {
            return Ok(());
        }
        let hint = match Vec::from_iter(folders.iter().take(SNAPSHOTS_NAMED).map(Location::name)).join(", ") {
            names if names.is_empty() => format!("give HBase's root folder, which has {SNAPSHOTS} in it"),
            names => format!("it has {names}"),
        };
        Err(ErrorKind::SnapshotNotFound.error(format!("{} has no snapshot {snapshot:.255}; {hint}", self.0)))
    }
}

/// Fails unless `root` can be read, and is the root folder of the HBase whose id is `cluster_id`.
pub async fn check_root(root: &Location, cluster_id: &str) -> Result<()> {
    let file = StoredFile::find(vec![root.join("hbase.id")?]).await;
    let file = file.map_err(|error| error.context(format_args!("cannot use {root} as HBase's root folder")))?;
    match file.read(0..file.bytes.min(1024)).await?.ends_with(cluster_id.as_bytes()) {
        true => Ok(()),
        false => Err(Error::invalid(format!("{root} is the root folder of another HBase"))),
    }
}

pub struct SnapshotRegion {
    pub range: KeyRange,
    encoded_name: String,
    stores: Vec<wire::SnapshotStore>,
}

impl SnapshotRegion {
    /// About how many bytes its files of one family have.
    pub fn bytes(&self, family: &[u8]) -> u64 {
        self.files(family).map(|file| file.bytes() >> u8::from(file.half.is_some())).fold(0, u64::saturating_add)
    }

    fn files<'a>(&'a self, family: &'a [u8]) -> impl Iterator<Item = &'a wire::SnapshotFile> {
        self.stores.iter().filter(move |store| store.family == family).flat_map(|store| &store.files)
    }
}

pub struct Snapshot {
    root: Root,
    pub table: TableName,
    pub created_ms: i64,
    pub schema: wire::TableSchema,
    /// In key order. Together they hold every key once.
    pub regions: Vec<SnapshotRegion>,
}

impl Snapshot {
    pub async fn read(root: Location, name: &str) -> Result<Self> {
        let root = Root(root);
        root.check_has(name).await?;
        let description: wire::Snapshot = root.read(name, ".snapshotinfo").await?;
        if description.version() != 2 {
            return Err(
                ErrorKind::Unsupported.error(format!("snapshot {name} has the layout of HBase 0.98; take another"))
            );
        }
        let wire::SnapshotManifest { schema, regions } = root.read(name, "data.manifest").await?;
        let regions = live_regions(regions).map_err(|error| error.context(format_args!("snapshot {name}")))?;
        Ok(Self { root, table: description.table().parse()?, created_ms: description.created(), schema, regions })
    }

    /// The cells of one region's family, with every version and marker.
    pub async fn open_store(self: &Arc<Self>, region: usize, family: &Family, now_ms: i64) -> Result<Merge> {
        let files: Vec<_> = self.regions[region].files(family.name()).cloned().collect();
        let open = |file| self.clone().open_file(region, family.name().clone(), file);
        let files = stream::iter(files).map(open).buffered(PARALLEL_OPENS).try_collect().await?;
        let mut merge = Merge::open(family.name().clone(), files).await?;
        (merge.keeps_history, merge.mob_files) =
            (family.new_version_behavior(), Some(MobFiles::new(self.root.clone())));
        if let Some(ttl_ms) = family.ttl_ms().filter(|_| family.min_versions() == 0) {
            merge.mob_expired_before_ms = now_ms - ttl_ms;
        }
        Ok(merge)
    }

    async fn open_file(
        self: Arc<Self>,
        region: usize,
        family: Bytes,
        listed: wire::SnapshotFile,
    ) -> Result<MergedFile> {
        let (wire::SnapshotFile { name, half, .. }, region) = (listed, &self.regions[region]);
        let file = HFile::open(self.root.store_places(&self.table, &region.encoded_name, &family, &name)?).await?;
        let mut keys = region.range.clone();
        if let Some(wire::HalfFile { split_key, is_bottom }) = &half {
            let malformed = || ErrorKind::Corrupt.error(format!("the split key of reference {name} is malformed"));
            let row = split_key.slice_ref(numbers::counted(&mut &split_key[..]).ok_or_else(malformed)?);
            keys = keys.intersect(&if *is_bottom { KeyRange::new("", row) } else { KeyRange::new(row, "") });
        }
        Ok(MergedFile { file, name, keys, is_top_half: half.is_some_and(|half| !half.is_bottom) })
    }
}

/// A manifest also lists the parents of splits, and the region of MOB files.
fn live_regions(listed: Vec<wire::SnapshotRegion>) -> Result<Vec<SnapshotRegion>> {
    let mut regions = Vec::new();
    for wire::SnapshotRegion { region, stores } in listed {
        let is_of_mob = region.id == 0 && region.start() == mob::REGION_START;
        if !is_of_mob && !region.split() && region.replica() == 0 {
            let region = names::region_from_wire(&region)?;
            regions.push(SnapshotRegion { encoded_name: names::encoded_name(&region), range: region.range, stores });
        }
    }
    regions.sort_by(|one, other| one.range.start.cmp(&other.range.start));
    let open = Bytes::new();
    let (starts, stops) = (regions.iter().map(|it| &it.range.start), regions.iter().map(|it| &it.range.stop));
    let seam = [&open].into_iter().chain(stops).zip(starts.chain([&open])).find(|(stop, start)| stop != start);
    match seam {
        None if regions.iter().filter(|region| region.range.stop.is_empty()).count() == 1 => Ok(regions),
        _ => {
            let key = Printable(seam.map_or(&open, |(stop, _)| stop));
            Err(ErrorKind::Corrupt.error(format!("its regions overlap or leave a hole at '{key:.64}'; take another")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_references_lead_to_the_file_that_has_the_bytes() {
        let root = Root(Location::open("/hbase", false).unwrap());
        for (name, wanted) in [
            ("ab12", "default/t/r1/f/ab12"),
            ("ab12_SeqId_7_.r0", "default/t/r0/f/ab12_SeqId_7_"),
            ("u.v-w=r5-ab12", "default/u.v-w/r5/f/ab12"),
            ("ns=u=r5-ab12.r0", "ns/u/r5/f/ab12"),
        ] {
            let places = root.store_places(&"t".parse().unwrap(), "r1", b"f", name).unwrap();
            assert_eq!(places[0].to_string(), format!("/hbase/data/{wanted}"));
            assert_eq!(places[2].to_string(), format!("/hbase/archive/data/{wanted}"));
        }
        assert!(root.store_places(&"t".parse().unwrap(), "r1", b"..", "ab12").is_err());
    }

    #[test]
    fn regions_must_hold_every_key_once() {
        let regions = |ranges: &[(&'static str, &'static str, bool)]| {
            let region = |&(start, stop, is_split): &(&'static str, &'static str, bool)| {
                let (start, stop, table) =
                    (Some(start.into()), Some(stop.into()), names::table_to_wire(&"t".parse().unwrap()));
                let region = wire::Region { id: 5, table, start, stop, split: Some(is_split), ..Default::default() };
                wire::SnapshotRegion { region, stores: Vec::new() }
            };
            live_regions(ranges.iter().map(region).collect()).map(|regions| regions.len())
        };
        assert_eq!(regions(&[("m", "", false), ("", "", true), ("", "m", false)]), Ok(2));
        assert!(regions(&[("", "m", false), ("p", "", false)]).unwrap_err().message().contains("at 'm'"));
        assert!(regions(&[("", "m", false)]).is_err() && regions(&[]).is_err());
        assert!(regions(&[("", "", false), ("", "", false)]).is_err());
    }
}
