//! Regions and servers.

use std::str::FromStr;

use staffa_model::{Error, RegionInfo, RegionLocation, Result, ServerInfo};

use crate::wire::{self, required};

/// Refuses a short id, since one that was cut off could name something else.
pub fn parse_id<Id: FromStr>(text: &str) -> Result<Id> {
    let is_whole = text.len() == 16 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    text.parse()
        .ok()
        .filter(|_| is_whole)
        .ok_or_else(|| Error::invalid(format!("'{text:.64}' is not an id: give sixteen hexadecimal digits")))
}

impl From<RegionInfo> for wire::Region {
    fn from(RegionInfo { id, table, table_id, range }: RegionInfo) -> Self {
        Self { id: id.to_string(), table: table.to_string(), table_id: table_id.to_string(), range: Some(range.into()) }
    }
}

pub fn parse_region(region: Option<wire::Region>) -> Result<RegionInfo> {
    let wire::Region { id, table, table_id, range } = required(region, "the region")?;
    let range = range.unwrap_or_default().into();
    Ok(RegionInfo { id: parse_id(&id)?, table: table.parse()?, table_id: parse_id(&table_id)?, range })
}

impl From<ServerInfo> for wire::Server {
    fn from(server: ServerInfo) -> Self {
        Self { id: server.log.to_string(), address: server.address }
    }
}

impl TryFrom<wire::Server> for ServerInfo {
    type Error = Error;

    fn try_from(server: wire::Server) -> Result<Self> {
        Ok(Self { log: parse_id(&server.id)?, address: server.address })
    }
}

impl From<RegionLocation> for wire::RegionLocation {
    fn from(location: RegionLocation) -> Self {
        Self { region: Some(location.region.into()), server: location.server.map(Into::into) }
    }
}

impl TryFrom<wire::RegionLocation> for RegionLocation {
    type Error = Error;

    fn try_from(location: wire::RegionLocation) -> Result<Self> {
        Ok(Self { region: parse_region(location.region)?, server: location.server.map(TryInto::try_into).transpose()? })
    }
}
