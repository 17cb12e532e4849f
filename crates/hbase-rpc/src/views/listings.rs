//! The rows of `hbase:namespace` and `hbase:quota`.

use std::collections::BTreeMap;

use prost::Message;
use staffa_api::{AdminExt, Call};
use staffa_hbase::{Backend, wire};
use staffa_model::{Measure, Quota, Rate, Result, Row};

use super::row_of;
use crate::admin::{TIME_UNITS_MS, namespace_to_wire};

const EACH_SERVER: i32 = 2;

pub async fn namespaces(backend: &Backend, call: &Call) -> Result<Vec<Row>> {
    let all = backend.admin.list_namespaces(call).await?.into_iter().map(namespace_to_wire);
    Ok(all.map(|it| row_of(it.name.as_bytes(), 0, b"info", &[("d", &it.encode_to_vec())])).collect())
}

/// A row is `t.TABLE` or `u.USER`.
pub async fn quotas(backend: &Backend, call: &Call) -> Result<Vec<Row>> {
    let mut throttles = BTreeMap::<String, wire::Throttles>::new();
    for Quota { subject, measure, rate, .. } in backend.admin.list_quotas(call).await? {
        let key =
            subject.table().map_or_else(|| format!("u.{}", subject.user().unwrap_or_default()), |it| format!("t.{it}"));
        let throttles = throttles.entry(key).or_default();
        match measure {
            Measure::Requests => throttles.requests = Some(throttle(rate)),
            Measure::Bytes => throttles.bytes = Some(throttle(rate)),
        }
    }
    let row = |(key, throttles): (String, _)| {
        let value = [b"PBUF", &wire::Quotas { throttles }.encode_to_vec()[..]].concat();
        row_of(key.as_bytes(), 0, b"q", &[("s", &value)])
    };
    Ok(throttles.into_iter().map(row).collect())
}

/// HBase's periods are single units, so any other is given as the same rate in the next longer one.
fn throttle(rate: Rate) -> wire::ThrottleRate {
    let period_ms = rate.period().as_millis().max(1);
    let longest = TIME_UNITS_MS[TIME_UNITS_MS.len() - 1];
    let (unit, unit_ms) = TIME_UNITS_MS.into_iter().find(|&(_, ms)| u128::from(ms) >= period_ms).unwrap_or(longest);
    let amount = (u128::from(rate.amount()) * u128::from(unit_ms) / period_ms).try_into().unwrap_or(u64::MAX);
    wire::ThrottleRate { unit, amount: Some(amount), scope: Some(EACH_SERVER) }
}
