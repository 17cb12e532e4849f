//! Recent failovers, splits, merges and moves.

use maud::{Markup, html};
use staffa_master::{Event, Happening};

use crate::show::{self, counted, server_link, table_link};

const SHOWN: usize = 15;

pub fn section(events: &[Event], now_ms: i64) -> Markup {
    html! {
        section id="events" {
            h2 { "Recent changes" }
            @if events.is_empty() {
                p.empty { "None since this master became active." }
            } @else {
                ol.events {
                    @for event in events.iter().take(SHOWN) {
                        li { (show::ago(event.at_ms, now_ms)) span { (describe(event)) } }
                    }
                }
            }
        }
    }
}

fn describe(Event { happening, regions, .. }: &Event) -> Markup {
    let of = |table| html! { (counted(*regions, "region")) " of " (table_link(table)) };
    html! {
        @match happening {
            Happening::Departure { server } => { (server_link(server)) " left the cluster" },
            Happening::Failover { table, from, to } => {
                (of(table)) " failed over from " (server_link(from)) " to " (server_link(to))
            },
            Happening::Reopening { table, to } => { (of(table)) " opened on " (server_link(to)) " after a restart" },
            Happening::Move { table, from, to } => { (of(table)) " moved from " (server_link(from)) " to " (server_link(to)) },
            Happening::Split { table } => { (of(table)) " split" },
            Happening::Merge { table } => { (of(table)) " merged" },
        }
    }
}
