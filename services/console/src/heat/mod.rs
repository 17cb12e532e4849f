//! `/tables/NAME/heat`: key ranges against time.

mod bands;
mod picture;
mod sequential;

use axum::extract::Path;
use maud::{Markup, html};
use staffa_api::AdminExt;
use staffa_model::report::{HEAT_STEPS_MS, Inquiry, KEPT_KEY_BYTES};
use staffa_model::{KeyRange, Printable, RegionLocation};

use self::picture::{Band, History, HotRow, Metric};
use crate::page_request::{Answer, PageRequest};
use crate::{regions, show, table};

const METRICS: [(Metric, &str, &str); 3] =
    [(Metric::Reads, "reads", "Reads"), (Metric::Writes, "writes", "Writes"), (Metric::Bytes, "bytes", "Bytes")];
/// One for each of [`HEAT_STEPS_MS`].
const SPANS: [(&str, &str); 3] = [("10m", "10 minutes"), ("2h", "2 hours"), ("24h", "24 hours")];
const SHADES: u8 = 8;
/// A row with this much of the table's traffic gets a sentence.
const DOMINANT_SHARE: f64 = 0.2;

/// What every part of the page is drawn from.
struct View<'a> {
    page_request: &'a PageRequest,
    regions: &'a [RegionLocation],
    can_browse: bool,
    metric: Metric,
    /// As in "40% of the reads".
    noun: &'static str,
}

pub async fn page(page_request: PageRequest, Path(name): Path<String>) -> Answer {
    let name = name.parse()?;
    let (master, call) = (table::master_for(&page_request, &name).await?, page_request.call());
    let info = master.describe_table(&call, &name).await?;
    let span = SPANS.iter().position(|(name, _)| *name == page_request.param("span")).unwrap_or(0);
    let inquiry = Inquiry { table: Some(info.id.0), heat_step_ms: Some(HEAT_STEPS_MS[span]) };
    let (mut reports, regions) = (master.reports(&inquiry, |_| true).await, master.list_regions(&call, &name).await?);
    let slices =
        reports.iter_mut().filter_map(|(_, report)| report.as_mut().ok()).flat_map(|it| std::mem::take(&mut it.heat));
    let history = History::new(slices.collect(), HEAT_STEPS_MS[span], page_request.now_ms());

    let busier = METRICS[usize::from(history.total(Metric::Writes) > history.total(Metric::Reads))];
    let (metric, noun, _) =
        METRICS.into_iter().find(|(_, name, _)| *name == page_request.param("metric")).unwrap_or(busier);
    let can_browse = table::tabs(&page_request, &info).any(|(path, _)| path == "/rows");
    let view = View { page_request: &page_request, regions: &regions, can_browse, metric, noun };
    let starts: Vec<_> = regions.iter().map(|location| location.region.range.start.clone()).collect();
    let hot_rows = history.hot_rows(metric);
    let body = html! {
        (table::heading(&page_request, &info, "/heat"))
        (table::gaps(&reports))
        @if let Some((key, rate)) = history.sequential_writes() { (salting_advice(key, rate, reports.len())) }
        @for (warned, noun, _) in METRICS.into_iter().filter(|(warned, ..)| *warned != Metric::Bytes || metric == Metric::Bytes) {
            @if let Some(row) = history.hottest_now(warned).filter(|row| row.share >= DOMINANT_SHARE) { (hot_row_advice(&row, noun)) }
        }
        section id="heat" {
            div.controls {
                (page_request.choice("metric", noun, &METRICS.map(|(_, name, label)| (name, label))))
                (page_request.choice("span", SPANS[span].0, &SPANS))
            }
            @if history.total(metric) == 0 {
                p.empty { "No " (noun) " in the last " (SPANS[span].1) ". They show here within seconds." }
            } @else {
                (view.map(&history.bands(metric, &starts), history.span_ms()))
            }
        }
        @if history.total(metric) > 0 { (view.hot_rows(&hot_rows)) }
    };
    Ok(page_request.page(format!("Heatmap of {name}"), body))
}

fn hot_row_advice(row: &HotRow, noun: &str) -> Markup {
    html! {
        p.notice.warning id={ "hot-row-" (noun) } {
            strong { "One row is hot. " }
            (show::key(&row.key)) " takes " (show::percent(row.share)) " of the " (noun) ". "
            "A row is never split, so if its server falls behind, cache it or spread it over several keys."
        }
    }
}

fn salting_advice(key: &[u8], rate: f64, servers: usize) -> Markup {
    let buckets = (2 * servers).next_power_of_two().max(4);
    html! {
        p.notice.warning id="sequential" {
            strong { "Writes are sequential. " }
            "New keys keep landing next to the last, lately near " (show::key(key)) ", so one region at a time takes them all, however many servers there are. "
            "Salting would spread them: start each key with its hash modulo " (buckets) ", and " (buckets) " regions would each take about "
            (show::rate(rate / buckets as f64)) " of the " (show::rate(rate)) " writes a second. "
            "Reading a range of keys would then take " (buckets) " scans."
        }
    }
}

impl View<'_> {
    /// The region that holds `key`, and where it is listed.
    fn region_at(&self, key: &[u8]) -> Option<(&RegionLocation, String)> {
        let index = self.regions.partition_point(|location| location.region.range.start <= key).checked_sub(1)?;
        Some((&self.regions[index], regions::url(&self.regions[index].region, index)))
    }

    fn amount(&self, per_second: f64) -> String {
        match self.metric {
            Metric::Bytes => format!("{} a second", show::size(per_second as u64)),
            _ => format!("{} {} a second", show::rate(per_second), self.noun),
        }
    }

    fn map(&self, bands: &[Band], span_ms: i64) -> Markup {
        let hottest = picture::top_rate(bands);
        // By the root, so that a hot band does not hide all that is merely warm.
        let shade = |rate: f64| format!("shade{}", (f64::from(SHADES) * (rate / hottest).sqrt()).ceil());
        html! {
            ol.heatmap aria-label="Key ranges, each with its share of the traffic" {
                @for (index, band) in bands.iter().enumerate() {
                    @let stop = bands.get(index + 1).map(|next| next.start.clone()).unwrap_or_default();
                    @let range = KeyRange::new(band.start.clone(), stop);
                    @let region = self.region_at(band.centre.as_ref().unwrap_or(&band.start));
                    @let region_of = |band: &Band| self.region_at(&band.start).map(|(at, _)| at.region.id);
                    @let starts_region = region_of(band) != region_of(&bands[index.saturating_sub(1)]);
                    li.boundary[starts_region && self.regions.len() <= bands.len() / 2] {
                        a href=[region.map(|(_, url)| url)] {
                            span.label { @if range.start.is_empty() { span.faint { "start" } } @else { (show::key(&range.start)) } }
                            svg viewBox={ "0 0 " (band.rates.len()) " 1" } preserveAspectRatio="none" aria-hidden="true" {
                                @for (column, &rate) in band.rates.iter().enumerate().filter(|(_, rate)| **rate > 0.0) {
                                    rect class=(shade(rate)) x=(column) width="1" height="1" { title { (self.amount(rate)) } }
                                }
                            }
                            span.share.faint[band.share < DOMINANT_SHARE] { @if band.share > 0.0 { (show::percent(band.share)) } }
                        }
                    }
                }
            }
            div.axis { span { (show::span(span_ms)) " ago" } span { (show::span(span_ms / 2)) " ago" } span { "now" } }
            p.legend {
                span { "Keys run down and time across. A band leads to its region." }
                span {
                    "0 "
                    svg viewBox={ "0 0 " (SHADES) " 1" } preserveAspectRatio="none" aria-hidden="true" {
                        @for shade in 1..=SHADES { rect class={ "shade" (shade) } x=(shade - 1) width="1" height="1" {} }
                    }
                    " " (self.amount(hottest))
                }
            }
        }
    }

    fn hot_rows(&self, rows: &[HotRow]) -> Markup {
        let lines = html! {
            @for (row, (location, url)) in rows.iter().filter_map(|row| Some((row, self.region_at(&row.key)?))) {
                tr {
                    th.keys scope="row" {
                        @if self.can_browse {
                            @let browser = show::table_path(&location.region.table) + "/rows";
                            a href=(show::url(&browser, [("prefix", &*Printable(&row.key).to_string())])) { (show::key(&row.key)) }
                        } @else {
                            (show::key(&row.key))
                        }
                        @if row.key.len() == KEPT_KEY_BYTES { span.faint { " and any longer key that starts so" } }
                    }
                    td { a href=(url) { code { (location.region.id) } } }
                    td { @if let Some(server) = &location.server { (self.page_request.server(&server.address)) } }
                    td.number { (show::percent(row.share)) }
                    td.number { (self.amount(row.peak)) }
                }
            }
        };
        html! {
            section id="hottest" {
                h2 { "Hottest rows" }
                @if rows.is_empty() {
                    p.empty { "No row has even 1% of the " (self.noun) "." }
                } @else {
                    (show::grid("Hottest rows", &["Row", "Region", "Server", "#Share", "#At its peak"], lines))
                }
            }
        }
    }
}
