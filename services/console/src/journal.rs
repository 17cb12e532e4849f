//! The journal nodes, and how each server uses them.

use maud::{Markup, html};
use staffa_model::{ClusterStatus, JournalUse};

use crate::health::Tone;
use crate::page_request::PageRequest;
use crate::pager::paged;
use crate::show::{self, count, size};

/// Nothing, in a cluster that has no journal nodes.
pub fn section(page_request: &PageRequest, status: &ClusterStatus) -> Markup {
    if status.journal_nodes.is_empty() {
        return html! {};
    }
    let (nodes, node_pager) = paged(page_request, "journals", &status.journal_nodes);
    let users = |address| status.servers.iter().filter(|load| load.journal.members.contains(address)).count();
    let nodes = html! {
        @for node in nodes {
            tr {
                th scope="row" { (node.address) }
                td { (node.zone) }
                td { (node.host) }
                td { code { (node.id) } }
                td.number { (count(users(&node.address) as u64)) }
            }
        }
    };
    let (servers, server_pager) = paged(page_request, "writers", &status.servers);
    let servers = html! {
        @for load in servers {
            tr {
                th scope="row" { (show::server_link(&load.server.address)) }
                td { (badge(&load.journal)) }
                td.wide { (load.journal.members.join(", ")) }
                td.number { @if !load.journal.members.is_empty() { (show::duration(load.journal.sync_micros as f64 / 1e6)) } }
                td.number { (size(load.journal.unstored_bytes)) }
            }
        }
    };
    html! {
        section id="journals" {
            h2 { "Journal nodes" }
            (show::grid("Journal nodes", &["Node", "Zone", "Host", "Disk", "#Servers"], nodes)) (node_pager)
        }
        section id="writers" {
            h2 { "Writes to the journal" }
            (show::grid("Writes to the journal", &["Server", "State", "Members", "#Sync time", "#Not yet in the bucket"], servers))
            (server_pager)
        }
    }
}

fn badge(journal: &JournalUse) -> Markup {
    match journal.members.len() {
        _ if journal.is_falling_back => Tone::Warning.badge("Falling back"),
        0 => Tone::Neutral.badge("Idle"),
        _ => Tone::Good.badge("Journaling"),
    }
}
