//! A list of regions, as the pages of a table and of a server have it.

use maud::{Markup, html};
use staffa_master::Overview;
use staffa_model::{RegionInfo, RegionLoad};

use crate::actions::Action;
use crate::health::Tone;
use crate::page_request::PageRequest;
use crate::pager::{PAGE_ITEMS, paged};
use crate::show::{self, count, size};

const PAGE_PARAM: &str = "regions";

pub struct Line<'a> {
    pub region: &'a RegionInfo,
    /// None while no server has it open.
    pub load: Option<&'a RegionLoad>,
    /// Its server, or its table.
    pub place: Markup,
}

/// Where the `index`th region of its table is listed.
pub fn url(region: &RegionInfo, index: usize) -> String {
    let page = (index / PAGE_ITEMS + 1).to_string();
    format!("{}#region-{}", show::url(&show::table_path(&region.table), [(PAGE_PARAM, &*page)]), region.id)
}

pub fn section(page_request: &PageRequest, overview: &Overview, place: &str, lines: &[Line<'_>]) -> Markup {
    let rate = |line: &Line<'_>| overview.rates.get(&line.region.id).copied().unwrap_or(0.0);
    let busiest = lines.iter().map(rate).fold(0.0, f64::max);
    let (shown, pager) = paged(page_request, PAGE_PARAM, lines);
    let mut headings = vec!["Keys", place, "Region", "#Files", "#Stored", "#Not flushed", "#Requests a second"];
    let split = |region: &RegionInfo| Action::Split(region.table.clone(), region.id);
    let has_buttons = shown.iter().any(|line| split(line.region).is_offered(page_request));
    headings.extend(has_buttons.then_some("#Action"));
    let rows = html! {
        @for line in shown {
            @let region = line.region;
            tr id={ "region-" (region.id) } {
                th.keys scope="row" { (show::range(&region.range)) }
                td { (line.place) }
                td { code.faint { (region.id) } }
                @if let Some(load) = line.load {
                    td.number { @if load.compacting { (Tone::Neutral.badge("Compacting")) " " } (count(load.files)) }
                    td.number { (size(load.file_bytes)) }
                    td.number { (size(load.memstore_bytes)) }
                    td.number { (show::load(rate(line), busiest)) }
                    @if has_buttons {
                        td.number { @if !region.table.is_system() { (split(region).button(page_request)) } }
                    }
                } @else {
                    td.faint colspan=(headings.len() - 3) { "Not served" }
                }
            }
        }
    };
    html! {
        section id=(PAGE_PARAM) {
            h2 { "Regions" }
            @if lines.is_empty() { p.empty { "None." } } @else { (show::grid("Regions", &headings, rows)) (pager) }
        }
    }
}
