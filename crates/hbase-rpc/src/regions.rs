//! The regions that calls name.
//!
//! A row is served whichever region the client believes it is in. Only a scan needs the region, since the client goes on
//! from that region's end. A region's keys never change, so one that has been split or merged serves as well.

use staffa_api::Call;
use staffa_hbase::exception::Exception;
use staffa_hbase::names::{self, NamedRegion};
use staffa_hbase::wire::{self, region_name::Form};
use staffa_model::{ErrorKind, KeyRange, Printable, RegionInfo, RegionLocation, RowTarget, meta};

use crate::{HbaseRpc, Result, views};

impl HbaseRpc {
    pub(crate) async fn named_region(&self, call: &Call, name: &wire::RegionName) -> Result<NamedRegion> {
        if name.form() == Form::Full {
            return Ok(NamedRegion::parse(&name.name)?);
        }
        let region = Box::pin(self.find_region(call, name)).await?.region;
        let region = if region.id == meta::REGION_ID { names::meta_region()? } else { region };
        Ok(NamedRegion { table: region.table, start: region.range.start, id: region.id })
    }

    pub(crate) async fn range_of(&self, call: &Call, named: &NamedRegion) -> Result<KeyRange> {
        let is_named = |region: &RegionInfo| {
            region.id == named.id && region.table == named.table && region.range.start == named.start
        };
        if let Some(known) = self.known_regions.get(&named.id).filter(is_named) {
            return Ok(known.range);
        }
        let region =
            self.backend.locator.locate(call, &named.table, RowTarget::At(&named.start), 0).await?.location.region;
        if !is_named(&region) {
            return Err(ErrorKind::NotServing
                .error(format!("table {} no longer has region {}", named.table, named.id))
                .into());
        }
        self.known_regions.insert(region.id, region.clone());
        Ok(region.range)
    }

    /// By its full name or its encoded one, whichever form the client calls it.
    pub(crate) async fn find_region(&self, call: &Call, name: &wire::RegionName) -> Result<RegionLocation> {
        let table = NamedRegion::parse(&name.name).ok().map(|named| named.table);
        let regions = views::regions(&self.backend, call, table.as_ref()).await?;
        let is_named = |at: &RegionLocation| match table {
            Some(_) => names::region_name(&at.region) == name.name,
            None => names::encoded_name(&at.region) == name.name,
        };
        let unknown =
            || Exception::new("UnknownRegionException", format!("there is no region {:.128}", Printable(&name.name)));
        let meta = RegionLocation {
            region: meta::region(),
            server: self.backend.directory.coordinator.meta_location().borrow().clone(),
        };
        regions.into_iter().chain([meta]).find(is_named).ok_or_else(unknown)
    }
}
