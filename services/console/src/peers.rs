//! The replication peers, and how far each table has come.

use maud::{Markup, html};
use staffa_model::{ClusterStatus, Peer, TableReplication};

use crate::health::Tone;
use crate::page_request::PageRequest;
use crate::pager::paged;
use crate::show::{self, count};

/// Nothing, in a cluster that has no peers. Stalled tables come first.
pub fn section(page_request: &PageRequest, status: &ClusterStatus) -> Markup {
    if status.peers.is_empty() {
        return html! {};
    }
    let mut lines: Vec<(&Peer, Option<&TableReplication>)> = Vec::new();
    for status in &status.peers {
        lines.extend(status.tables.iter().map(|table| (&status.peer, Some(table))));
        lines.extend(status.tables.is_empty().then_some((&status.peer, None)));
    }
    lines.sort_by_key(|(_, table)| table.is_none_or(|table| table.failure.is_none()));
    let (lines, pager) = paged(page_request, "peers", &lines);
    let lines = html! {
        @for (peer, table) in lines {
            @let failure = table.and_then(|table| table.failure.as_ref());
            tr {
                th scope="row" { (peer.id) }
                td { (peer.config.cluster_key) }
                td { (table.map_or("None", |table| table.table.as_str())) }
                td { (badge(peer, failure.is_some())) }
                td.number { @if let Some(table) = table { (show::duration(table.lag_ms as f64 / 1000.0)) } }
                td.number { @if let Some(table) = table { (count(table.shipped_rows)) } }
                td.wide { @if let Some(cause) = failure { (cause) } }
            }
        }
    };
    let headings = ["Peer", "Cluster key", "Table", "State", "#Lag", "#Rows shipped", "Cause"];
    html! {
        section id="peers" {
            h2 { "Replication" }
            (show::grid("Replication", &headings, lines)) (pager)
        }
    }
}

fn badge(peer: &Peer, is_stalled: bool) -> Markup {
    match (peer.is_enabled, is_stalled) {
        (_, true) => Tone::Bad.badge("Stalled"),
        (false, _) => Tone::Neutral.badge("Disabled"),
        _ => Tone::Good.badge("Shipping"),
    }
}
