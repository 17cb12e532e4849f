//! The switches, and the chores that they allow.

use staffa_api::{AdminExt, Call};
use staffa_hbase::wire;
use staffa_model::{AdminCommand, Error, Switch};

use crate::{Answer, HbaseRpc, Request, Result};

/// Each with the call that sets it, and the one that reads it.
const SWITCHES: [(Switch, &str, &str); 5] = [
    (Switch::Balance, "SetBalancerRunning", "IsBalancerEnabled"),
    (Switch::Normalize, "SetNormalizerRunning", "IsNormalizerEnabled"),
    (Switch::Clean, "SetCleanerChoreRunning", "IsCleanerChoreEnabled"),
    (Switch::ExpireSnapshots, "SwitchSnapshotCleanup", "IsSnapshotCleanupEnabled"),
    (Switch::CatalogJanitor, "EnableCatalogJanitor", "IsCatalogJanitorEnabled"),
];

impl HbaseRpc {
    /// None for a method of another kind.
    pub(super) async fn switches(&self, method: &str, request: &Request<'_>) -> Result<Option<Answer>> {
        let call = &request.call;
        let flag = match (method, SWITCHES.into_iter().find(|(_, set, get)| [*set, *get].contains(&method))) {
            (_, Some((switch, set, _))) if method == set => {
                self.set_switch(call, switch, request.decode::<wire::OneFlag>()?.flag).await?
            }
            (_, Some((switch, ..))) => self.is_on(call, switch).await?,
            ("IsSplitOrMergeEnabled", _) => {
                self.is_on(call, split_or_merge(request.decode::<wire::OneNumber>()?.number)?).await?
            }
            ("SetSplitOrMergeEnabled", _) => {
                let (wanted, mut flags) = (request.decode::<wire::SwitchesCall>()?, Vec::new());
                for number in wanted.switches.into_iter().take(2) {
                    flags.push(self.set_switch(call, split_or_merge(number.into())?, wanted.on).await?);
                }
                return Ok(Some(wire::Flags { flags }.into()));
            }
            // These chores run whenever there is work, so there is nothing to start.
            ("Normalize", _) => self.is_on(call, Switch::Normalize).await?,
            ("RunCleanerChore", _) => self.is_on(call, Switch::Clean).await?,
            // A split leaves no parent in the catalog, so the count of those that were removed is 0.
            ("RunCatalogScan", _) => self.is_on(call, Switch::CatalogJanitor).await.map(|_| false)?,
            _ => return Ok(None),
        };
        Ok(Some(wire::OneFlag { flag }.into()))
    }

    pub(super) async fn is_on(&self, call: &Call, switch: Switch) -> Result<bool> {
        Ok(!self.backend.admin.cluster_status(call).await?.switched_off.contains(&switch))
    }

    /// Returns whether it was on.
    async fn set_switch(&self, call: &Call, switch: Switch, on: bool) -> Result<bool> {
        let was_on = self.is_on(call, switch).await?;
        self.backend.admin.execute(call, &AdminCommand::SetSwitch { switch, on }, None).await?;
        Ok(was_on)
    }
}

fn split_or_merge(number: i64) -> staffa_model::Result<Switch> {
    let known = usize::try_from(number).ok().and_then(|number| [Switch::Split, Switch::Merge].get(number).copied());
    known.ok_or_else(|| Error::invalid(format!("{number} is no switch")))
}
