//! AggregateService. Each call is for one region, and the client combines the answers.

use bytes::Bytes;
use prost::Message;
use staffa_aggregate::{Aggregates, Aggregator, Number, NumberType};
use staffa_api::{AdminExt, Call, ScanCursor};
use staffa_hbase::exception::unsupported;
use staffa_hbase::wire;
use staffa_model::{ErrorKind, Scan};

use super::no_such_endpoint;
use crate::{HbaseRpc, Request, Result, requests};

const INTERPRETERS: &str = "org.apache.hadoop.hbase.client.coprocessor.";

impl HbaseRpc {
    pub(super) async fn aggregate(
        &self,
        request: &Request<'_>,
        region: &wire::RegionName,
        method: &str,
        wanted: wire::AggregateCall,
    ) -> Result<wire::AggregateAnswer> {
        let call = &request.call;
        let (named, mut scan) = (self.named_region(call, region).await?, requests::scan(&wanted.scan, &self.backend)?);
        let range = match self.range_of(call, &named).await {
            Err(exception) if exception.class == "NotServingRegionException" => {
                self.backend.admin.describe_region(call, &named.table, named.id).await?.range
            }
            range => range?,
        };
        scan.range = scan.range.intersect(&range);
        // As in HBase, a batch does not make a row count twice.
        scan.batch = None;
        let has_weights = scan.select.columns.iter().filter(|column| column.qualifier.is_some()).count() > 1;
        let cursor = |scan: Scan| ScanCursor::new(self.backend.tables.clone(), call, named.table.clone(), scan);
        if method == "GetRowNum" {
            let rows = self.count_rows(call, cursor(scan)).await?;
            return Ok(wire::AggregateAnswer { numbers: vec![eight_bytes(rows)], rows: None });
        }
        if !["GetMax", "GetMin", "GetSum", "GetAvg", "GetStd", "GetMedian"].contains(&method) {
            return Err(no_such_endpoint("AggregateService", method));
        }
        let number_type = number_type(&wanted.interpreter)?;
        let Aggregates { rows, min, max, sum, sum_of_squares, .. } =
            self.add_up(call, cursor(scan), number_type).await?;
        let rows = sum.as_ref().filter(|_| matches!(method, "GetAvg" | "GetStd")).map(|_| eight_bytes(rows));
        let numbers = match method {
            "GetMax" => [max, None],
            "GetMin" => [min, None],
            "GetStd" => [sum, sum_of_squares],
            // The client reads both parts of every region. HBase adds the same cells up for the values and the weights.
            "GetMedian" => {
                let sum = sum.unwrap_or_else(|| number_type.zero());
                [Some(sum.clone()), Some(if has_weights { sum } else { number_type.zero() })]
            }
            _ => [sum, None],
        };
        Ok(wire::AggregateAnswer { numbers: numbers.iter().flatten().map(number).collect(), rows })
    }

    async fn count_rows(&self, call: &Call, mut cursor: ScanCursor) -> Result<u64> {
        let mut rows = 0;
        while goes_on(call, &cursor).await? {
            let (ScanCursor { table, scan, .. }, from) = (&cursor, cursor.position());
            let read = || async {
                match self.backend.tables.count(call, table, scan, from).await {
                    Err(error) if has_moved(&error) => self.backend.routed.count(call, table, scan, from).await,
                    page => page,
                }
            };
            let page = cursor.outwait_quota(call, read).await?;
            rows += page.rows;
            cursor.advance(page.next);
        }
        Ok(rows)
    }

    async fn add_up(&self, call: &Call, mut cursor: ScanCursor, number_type: NumberType) -> Result<Aggregates> {
        let mut aggregator = Aggregator::new(number_type);
        while goes_on(call, &cursor).await? {
            let (ScanCursor { table, scan, .. }, from) = (&cursor, cursor.position());
            let read = || async {
                match self.backend.tables.scan(call, table, scan, from).await {
                    Err(error) if has_moved(&error) => self.backend.routed.scan(call, table, scan, from).await,
                    page => page,
                }
            };
            let page = cursor.outwait_quota(call, read).await?;
            aggregator.push(&page)?;
            cursor.advance(page.next);
        }
        Ok(aggregator.finish())
    }
}

/// Such rows are followed to their new server. Told of a split, the client would ask only the first daughter.
fn has_moved(error: &staffa_model::Error) -> bool {
    error.kind() == ErrorKind::NotServing
}

async fn goes_on(call: &Call, cursor: &ScanCursor) -> Result<bool> {
    // Pages from the cache never wait, so a long aggregate would otherwise keep its thread.
    tokio::task::yield_now().await;
    if cursor.has_ended() || cursor.scan.range.is_empty() {
        return Ok(false);
    }
    if call.time_left().is_zero() {
        return Err(ErrorKind::DeadlineExceeded.error("the aggregate needs longer; raise hbase.rpc.timeout").into());
    }
    Ok(true)
}

fn number_type(interpreter: &str) -> staffa_model::Result<NumberType> {
    match interpreter.strip_prefix(INTERPRETERS) {
        Some("LongColumnInterpreter") => Ok(NumberType::Int64),
        Some("DoubleColumnInterpreter") => Ok(NumberType::Float64),
        Some("BigDecimalColumnInterpreter") => Ok(NumberType::RoundedDecimal),
        _ => Err(unsupported(format_args!("the interpreter {interpreter:.200}: it cannot load Java classes"))),
    }
}

fn eight_bytes(rows: u64) -> Bytes {
    rows.to_be_bytes().to_vec().into()
}

/// An integer wraps, as it does in the client's own sums.
fn number(number: &Number) -> Bytes {
    let message = match *number {
        Number::Integer(number) => wire::OneNumber { number: number as i64 }.encode_to_vec(),
        Number::Float(number) => wire::OneDouble { number }.encode_to_vec(),
        Number::Decimal(_) => wire::OneBytes { bytes: Some(number.to_bytes().into()) }.encode_to_vec(),
    };
    message.into()
}
