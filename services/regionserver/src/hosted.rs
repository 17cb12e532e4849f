//! The regions of this server, by table and key.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;
use staffa_model::{Error, ErrorKind, Printable, RegionId, RegionInfo, Result, RowTarget, TableName};
use staffa_storage::Region;

/// A region that is open, or the damage that keeps it shut. Readers are told of the damage.
struct Place {
    info: RegionInfo,
    region: Result<Arc<Region>>,
}

#[derive(Default)]
struct Places {
    /// Each table's are in key order.
    by_table: BTreeMap<TableName, Vec<Arc<Place>>>,
    by_id: BTreeMap<RegionId, Arc<Place>>,
}

#[derive(Default)]
pub struct Hosted(RwLock<Places>);

impl Hosted {
    pub fn find(&self, table: &TableName, target: RowTarget<'_>) -> Result<Arc<Region>> {
        let places = self.0.read();
        let regions = places.by_table.get(table).map_or(&[][..], Vec::as_slice);
        let reached = regions.partition_point(|place| target.reaches(&place.info.range.start));
        match regions[..reached].last().filter(|place| target.is_in(&place.info.range)) {
            Some(place) => place.region.clone(),
            None => {
                let (RowTarget::At(key) | RowTarget::Before(key)) = target;
                let problem = format!("this server has no region of table {table} at '{:.64}'", Printable(key));
                Err(ErrorKind::NotServing.error(problem))
            }
        }
    }

    pub fn get(&self, id: RegionId) -> Result<Arc<Region>> {
        let absent = || Err(ErrorKind::NotServing.error(format!("this server does not have region {id}")));
        self.0.read().by_id.get(&id).map_or_else(absent, |place| place.region.clone())
    }

    pub fn add(&self, region: Arc<Region>) {
        self.insert(Place { info: region.info().clone(), region: Ok(region) });
    }

    pub fn add_damaged(&self, info: RegionInfo, damage: Error) {
        self.insert(Place { info, region: Err(damage) });
    }

    fn insert(&self, place: Place) {
        let (place, places) = (Arc::new(place), &mut *self.0.write());
        let regions = places.by_table.entry(place.info.table.clone()).or_default();
        match regions.binary_search_by(|other| other.info.range.start.cmp(&place.info.range.start)) {
            Ok(index) => regions[index] = place.clone(),
            Err(index) => regions.insert(index, place.clone()),
        }
        places.by_id.insert(place.info.id, place);
    }

    pub fn remove(&self, id: RegionId) {
        let places = &mut *self.0.write();
        let Some(place) = places.by_id.remove(&id) else { return };
        if let Some(regions) = places.by_table.get_mut(&place.info.table) {
            regions.retain(|other| other.info.id != id);
            if regions.is_empty() {
                places.by_table.remove(&place.info.table);
            }
        }
    }

    pub fn clear(&self) {
        *self.0.write() = Places::default();
    }
}
