//! The tables that are on their way in from HBase or from a backup.

use maud::{Markup, html};
use staffa_master::Overview;
use staffa_model::{SnapshotInfo, TableInfo, TableSchema};

use crate::health::{Tone, Totals};
use crate::page_request::PageRequest;
use crate::pager::paged;
use crate::show;

/// Nothing, if there are none.
pub fn section(
    page_request: &PageRequest,
    overview: &Overview,
    tables: &[TableInfo],
    snapshots: &[SnapshotInfo],
) -> Markup {
    let copying = snapshots.iter().filter(|snapshot| snapshot.is_importing).map(|snapshot| {
        html! {
            th scope="row" { (snapshot.table) }
            td { (Tone::Neutral.badge("Copying")) }
            td.wide { "The copy began " (show::ago(snapshot.created_ms, page_request.now_ms())) ". The table appears when it is whole." }
        }
    });
    let by_table = Totals::by_table(overview);
    let is_following = |table: &&TableInfo| table.schema.settings().contains_key(TableSchema::KEEP_MARKERS);
    let following = tables.iter().filter(is_following).map(|table| table.schema.name()).map(|name| {
        html! {
            th scope="row" { (show::table_link(name)) }
            td { (Tone::Good.badge("Copied")) }
            td.wide {
                @if let Some(totals) = by_table.get(name) { "It has " (totals.stored()) ", and " (totals.requests()) " requests a second. " }
                code { "staffa migrate" } " shows how far it is behind HBase, and " code { "--finish" } " ends the move."
            }
        }
    });
    let lines: Vec<_> = copying.chain(following).collect();
    let (shown, pager) = paged(page_request, "moving", &lines);
    html! {
        @if !lines.is_empty() {
            section id="moving" {
                h2 { "Moving in" }
                (show::grid("Moving in", &["Table", "Step", "Progress"], html! { @for line in shown { tr { (line) } } }))
                (pager)
            }
        }
    }
}
