//! `MultiplexService`.
//!
//! One task serves a stream. It runs gets, mutations and short scans that have no filter itself, and spawns the rest.
//! It polls running calls even while the client is not reading, because a call may hold a lock that other clients need.

use std::sync::Arc;
use std::time::Duration;
use std::{mem, vec};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{BoxStream, FuturesUnordered};
use prost::Message;
use staffa_api::Call;
use staffa_model::{Caller, Error, ErrorKind, Result, TableName};
use tokio::sync::mpsc;
use tokio::task::coop::consume_budget;
use tonic::{Code, Request, Response, Status, Streaming};

use crate::answers::{Account, AnswerBudget, Charge, Charged};
use crate::deadline::{DEFAULT_TIMEOUT, with_margin};
use crate::response_body::{QueuedFrame, streamed};
use crate::senders::Sender;
use crate::services::multiplex_service_server::MultiplexService;
use crate::tables::TableApi;
use staffa_net::{Budget, decode, run_call};
use staffa_rpc::wire::{self, answer, call, required, to_status};

const MAX_RUNNING_CALLS: usize = 4096;
/// No call starts while this much waits to be sent.
const MESSAGE_BYTES: usize = 256 << 10;
/// Reads that end while this much waits to be sent get `Busy`, so that many large answers cannot pile up.
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// A scan of at most this many rows, with no filter, is short.
const SHORT_SCAN_ROWS: u64 = 256;

#[derive(Clone)]
pub(crate) struct MultiplexApi {
    pub api: Arc<TableApi>,
    pub budget: Arc<Budget>,
    /// For reads of the system's tables, without which the cluster cannot route or recover.
    pub system: Reserve,
    /// For those that the cluster makes for itself. If users could crowd out its reads of the grants, all calls would stall.
    pub own: Reserve,
}

#[derive(Clone)]
pub(crate) struct Reserve {
    requests: Arc<Budget>,
    answers: Arc<AnswerBudget>,
}

impl Reserve {
    pub fn of(bytes: usize) -> Self {
        Self { requests: Budget::new(bytes), answers: AnswerBudget::new(bytes, bytes) }
    }
}

/// Whose stream it is, and what its answers are charged to.
struct Accounts {
    sender: Sender,
    user: Arc<Account>,
    system: Arc<Account>,
    own: Arc<Account>,
}

#[async_trait]
impl MultiplexService for MultiplexApi {
    type MultiplexStream = BoxStream<'static, Result<wire::MultiplexResponse, Status>>;

    async fn multiplex(
        &self,
        request: Request<Streaming<wire::MultiplexRequest>>,
    ) -> Result<Response<Self::MultiplexStream>, Status> {
        let (service, sender) = (self.clone(), Sender::of(&request).map_err(to_status)?.clone());
        Ok(streamed(Account::new(&self.api.answers), async move |account, output| {
            let [system, own] = [&service.system, &service.own].map(|it| Arc::new(account.also_under(&it.answers)));
            let accounts = Accounts { sender, user: Arc::new(account), system, own };
            tokio::select! {
                biased;
                () = output.closed() => Ok(()),
                ended = service.serve(&accounts, request.into_inner(), &output) => ended,
            }
        }))
    }
}

impl MultiplexApi {
    /// Answers every call that it has read, then says why it reads no more.
    async fn serve(
        &self,
        accounts: &Accounts,
        mut input: Streaming<wire::MultiplexRequest>,
        output: &mpsc::Sender<QueuedFrame>,
    ) -> Result<(), Status> {
        let max_request_bytes = self.api.limits.max_request_bytes;
        let mut unsent = Unsent::greeting(max_request_bytes);
        let mut waiting = vec::IntoIter::<Bytes>::default();
        let mut running = FuturesUnordered::new();
        let mut end = None;
        let mut stopping = std::pin::pin!(self.api.stopping.cancelled());
        loop {
            let is_waiting = waiting.len() > 0;
            let has_room = running.len() < MAX_RUNNING_CALLS && unsent.bytes < MESSAGE_BYTES;
            // Sending comes after all other work that is ready, so that one message carries many answers.
            tokio::select! {
                biased;
                Some(answer) = running.next() => unsent.push(answer),
                () = consume_budget(), if is_waiting && has_room => {
                    running.extend(waiting.next().map(|call| self.answer(accounts, call)));
                }
                () = &mut stopping, if !is_waiting && end.is_none() => {
                    end = Some(Err(to_status(ErrorKind::Unavailable.error("the server is stopping"))));
                }
                message = input.message(), if !is_waiting && end.is_none() => match message {
                    Ok(Some(message)) => waiting = message.calls.into_iter(),
                    Ok(None) => end = Some(Ok(())),
                    Err(status) => end = Some(Err(typed(status, max_request_bytes))),
                },
                slot = output.reserve(), if unsent.bytes > 0 => match slot {
                    Ok(slot) => slot.send(mem::take(&mut unsent).into_parcel()?),
                    Err(_client_has_gone) => return Ok(()),
                },
                else => return end.unwrap_or(Ok(())),
            }
        }
    }

    async fn answer(&self, accounts: &Accounts, encoded: Bytes) -> Charged<wire::Answer> {
        let mut message = wire::Call::default();
        let decoded = decode(&mut message, encoded);
        let wire::Call { id, timeout_ms, request, delegation } = message;
        let result = async {
            let bytes = decoded?;
            let timeout = if timeout_ms == 0 { DEFAULT_TIMEOUT } else { Duration::from_millis(timeout_ms.into()) };
            let call = accounts.sender.delegate(accounts.sender.call.another(with_margin(timeout)), delegation)?;
            let (budget, account) = match request.as_ref().is_some_and(reads_system_table) {
                true if call.caller == Caller::Cluster => (&self.own.requests, &accounts.own),
                true => (&self.system.requests, &accounts.system),
                false => (&self.budget, &accounts.user),
            };
            let ticket = budget.admit()?;
            ticket.charge(bytes)?;
            let request = required(request, "the call's request")?;
            let (api, account) = (self.api.clone(), account.clone());
            let answer = run_call(is_short(&request), async move { run(&api, &account, &call, request).await }).await;
            answer.unwrap_or_else(|error| Err(ErrorKind::Internal.error(error.to_string())))
        };
        let (result, charge) = result.await.unwrap_or_else(|error| (failure(error), None));
        (wire::Answer { id, result: Some(result) }, charge)
    }
}

async fn run(
    api: &TableApi,
    account: &Account,
    call: &Call,
    request: call::Request,
) -> Result<Charged<answer::Result>> {
    fn wrap<T>(kind: fn(T) -> answer::Result, (answer, charge): Charged<T>) -> Charged<answer::Result> {
        (kind(answer), charge)
    }
    Ok(match request {
        call::Request::Get(get) => wrap(answer::Result::Get, api.run_get(account, call, get).await?),
        call::Request::Mutate(mutate) => wrap(answer::Result::Mutate, api.run_mutate(account, call, mutate).await?),
        // Boxed, so that they do not enlarge the future of every get.
        call::Request::Batch(batch) => {
            wrap(answer::Result::Batch, Box::pin(api.run_batch(account, call, batch)).await?)
        }
        call::Request::MutateRows(rows) => {
            (answer::Result::MutateRows(Box::pin(api.run_mutate_rows(call, rows)).await?), None)
        }
        call::Request::BulkLoad(part) => {
            let (table, part) = part.parse()?;
            (answer::Result::BulkLoad(api.tables.bulk_load(call, &table, &part).await?.into()), None)
        }
        call::Request::ScanPage(page) => {
            wrap(answer::Result::ScanPage, Box::pin(api.run_scan_page(account, call, page)).await?)
        }
        call::Request::ChangePage(page) => {
            wrap(answer::Result::ChangePage, Box::pin(api.run_change_page(account, call, page)).await?)
        }
        call::Request::CountPage(page) => {
            (answer::Result::CountPage(Box::pin(api.run_count_page(call, page)).await?), None)
        }
    })
}

fn reads_system_table(request: &call::Request) -> bool {
    let table = match request {
        call::Request::Get(request) => &request.table,
        call::Request::ScanPage(request) => &request.table,
        _ => return false,
    };
    table.strip_prefix(TableName::SYSTEM_NAMESPACE).is_some_and(|rest| rest.starts_with(':'))
}

/// A filter can take any time.
fn is_short(request: &call::Request) -> bool {
    let is_plain = |select: &Option<wire::Selection>| select.as_ref().is_none_or(|select| select.filter.is_none());
    match request {
        call::Request::Get(request) => request.get.as_ref().is_none_or(|get| is_plain(&get.select)),
        call::Request::Mutate(request) => {
            let condition = request.mutation.as_ref().and_then(|mutation| mutation.condition.as_ref()?.kind.as_ref());
            !matches!(condition, Some(wire::condition::Kind::Filter(_)))
        }
        call::Request::ScanPage(wire::PageRequest { scan: Some(scan), .. }) => {
            scan.limit.is_some_and(|rows| rows <= SHORT_SCAN_ROWS) && is_plain(&scan.select)
        }
        _ => false,
    }
}

fn failure(error: Error) -> answer::Result {
    answer::Result::Error(error.into())
}

/// Gives tonic's refusal of a large message the API's form.
fn typed(status: Status, limit: usize) -> Status {
    match status.code() {
        Code::OutOfRange => {
            to_status(ErrorKind::TooLarge.error(format!("a message is over the limit of {limit} bytes")))
        }
        _ => status,
    }
}

/// The next message.
#[derive(Default)]
struct Unsent {
    message: wire::MultiplexResponse,
    bytes: usize,
    charges: Vec<Charge>,
}

impl Unsent {
    fn greeting(max_request_bytes: usize) -> Self {
        let message = wire::MultiplexResponse { answers: Vec::new(), max_request_bytes: max_request_bytes as u64 };
        Self { bytes: message.encoded_len(), message, charges: Vec::new() }
    }

    fn into_parcel(self) -> Result<QueuedFrame, Status> {
        QueuedFrame::new(self.message, self.charges)
    }

    fn push(&mut self, (mut answer, charge): Charged<wire::Answer>) {
        if self.bytes >= MAX_UNSENT_BYTES
            && let Some(answer::Result::Get(_) | answer::Result::ScanPage(_) | answer::Result::ChangePage(_)) =
                answer.result
        {
            let problem = format!("the stream is at its limit of {MAX_UNSENT_BYTES} bytes of unsent answers");
            answer.result = Some(failure(ErrorKind::Busy.error(problem)));
        } else {
            self.charges.extend(charge);
        }
        self.bytes += answer.encoded_len();
        self.message.answers.push(answer);
    }
}
