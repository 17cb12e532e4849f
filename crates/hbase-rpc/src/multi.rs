//! Multi: batches, and what is atomic or conditional in one row.

use std::collections::BTreeMap;

use futures::future::join_all;
use staffa_hbase::cells::{CellReader, CellWriter};
use staffa_hbase::exception::{Exception, unsupported};
use staffa_hbase::wire;
use staffa_model::{Error, ErrorKind, MAX_BATCH_ITEMS, Mutation, Operation, Outcome, Row, TableName};

use crate::{HbaseRpc, Request, Result, requests, rows, views};

/// What is known of an action, or of a region's atomic actions together: its place in its table's batch, or its fault.
type ItemIndex = Result<usize>;

struct MultiPlan {
    table: Result<TableName>,
    is_atomic: bool,
    /// The condition came in the call's own field. Such a client reads the verdict only from results that have no row.
    has_old_condition: bool,
    places: Vec<ItemIndex>,
}

type Outcomes = BTreeMap<TableName, Vec<Result<Outcome>>>;

impl HbaseRpc {
    pub(crate) async fn multi(&self, request: &mut Request<'_>) -> Result<wire::MultiAnswer> {
        let mut multi: wire::MultiCall = request.decode()?;
        if multi.regions.iter().flat_map(|region| &region.actions).any(|action| action.endpoint_call.is_some()) {
            return Box::pin(self.call_endpoints(request, &multi)).await;
        }
        let has_old_condition = multi.condition.is_some();
        if let Some(first) = multi.regions.first_mut().filter(|_| has_old_condition) {
            first.condition = multi.condition.take();
        }
        let (mut batches, mut plans) = (BTreeMap::<TableName, Vec<Operation>>::new(), Vec::new());
        for region in &multi.regions {
            let table = self.named_region(&request.call, &region.region).await.and_then(views::writable);
            let is_atomic = region.atomic() || region.condition.is_some();
            let mut operations: Vec<_> = region
                .actions
                .iter()
                .map(|action| self.operation(action, multi.nonce_group, &mut request.input))
                .collect();
            if is_atomic {
                let whole = join(operations)
                    .and_then(|whole| requests::conditional(whole, region.condition.as_ref(), &self.backend));
                operations = vec![whole.map(Operation::Mutate)];
            }
            let mut unplaced = Vec::new();
            let batch = table.as_ref().map_or(&mut unplaced, |table| batches.entry(table.clone()).or_default());
            let place = |operation: staffa_model::Result<Operation>| {
                batch.push(operation?);
                Ok(batch.len() - 1)
            };
            let places = operations.into_iter().map(place).collect();
            plans.push(MultiPlan { places, table, is_atomic, has_old_condition });
        }

        let run = async |(table, items): (TableName, Vec<Operation>)| {
            (table.clone(), self.run_batch(request, &table, &items).await)
        };
        let outcomes: Outcomes = join_all(batches.into_iter().map(run)).await.into_iter().collect();
        let answer = |(region, plan)| results(region, plan, &outcomes, &mut request.output);
        let regions: Vec<_> = multi.regions.iter().zip(plans).map(answer).collect();
        let has_writes = || multi.regions.iter().flat_map(|region| &region.actions).any(|it| it.mutation.is_some());
        request.hold_answer().or_else(|busy| if has_writes() { Ok(()) } else { Err(busy) })?;
        // Clients before 2.4 read one verdict for the whole call.
        let applied = regions.iter().filter_map(|region| region.applied).max();
        Ok(wire::MultiAnswer { applied, regions })
    }

    /// Java's `batchCoprocessorService` sends such calls alone.
    async fn call_endpoints(&self, request: &Request<'_>, multi: &wire::MultiCall) -> Result<wire::MultiAnswer> {
        let mut regions = Vec::new();
        for wire::RegionActions { region, actions, .. } in &multi.regions {
            let mut results = Vec::new();
            for action in actions {
                let answer = match &action.endpoint_call {
                    Some(call) => self.call_endpoint(request, region, call).await,
                    None => Err(unsupported("gets or writes in one call with a coprocessor's").into()),
                };
                let mut result = wire::ActionResult { index: action.index, ..Default::default() };
                match answer {
                    Ok(answer) => result.endpoint_answer = Some(wire::EndpointAnswer { answer: Some(answer) }),
                    Err(exception) => result.thrown = Some(pair(exception)),
                }
                results.push(result);
            }
            regions.push(wire::RegionResults { results, thrown: None, applied: None });
        }
        Ok(wire::MultiAnswer { regions, applied: None })
    }

    fn operation(
        &self,
        action: &wire::Action,
        nonce_group: Option<u64>,
        block: &mut CellReader,
    ) -> staffa_model::Result<Operation> {
        match action {
            wire::Action { mutation: Some(mutation), .. } => {
                requests::mutation(mutation, nonce_group, block).map(Into::into)
            }
            wire::Action { get: Some(get), .. } => requests::get(get, &self.backend).map(Into::into),
            _ => Err(Error::invalid("an action is a get or a mutation")),
        }
    }

    async fn run_batch(&self, request: &Request<'_>, table: &TableName, items: &[Operation]) -> Vec<Result<Outcome>> {
        let mut outcomes = Vec::with_capacity(items.len());
        for items in items.chunks(MAX_BATCH_ITEMS) {
            let results = self.backend.tables.batch(&request.call, table, items).await;
            outcomes.extend(results.unwrap_or_else(|error| vec![Err(error); items.len()]));
        }
        // With this class, the client sends the rest at once, and does not count it as a failure.
        let has_progressed = outcomes.iter().any(Result::is_ok);
        let thrown = |item: &Operation, error: Error| match (item, error.kind()) {
            (Operation::Get(_), ErrorKind::Busy) if has_progressed => {
                Exception { class: "MultiActionResultTooLarge", ..error.into() }
            }
            _ => error.into(),
        };
        outcomes.into_iter().zip(items).map(|(outcome, item)| outcome.map_err(|error| thrown(item, error))).collect()
    }
}

fn join(operations: Vec<staffa_model::Result<Operation>>) -> staffa_model::Result<Mutation> {
    let mut whole: Option<Mutation> = None;
    for operation in operations {
        let Operation::Mutate(part) = operation? else {
            return Err(Error::invalid("a get cannot be atomic with writes"));
        };
        match &mut whole {
            None => whole = Some(part),
            Some(whole) if whole.row == part.row => {
                whole.edits.extend(part.edits);
                whole.nonce = whole.nonce.or(part.nonce);
                whole.never_first_attempt |= part.never_first_attempt;
                whole.durability = whole.durability.strongest(part.durability);
            }
            Some(_) => {
                return Err(unsupported("an atomic change of several rows in Multi; use MultiRowMutationService"));
            }
        }
    }
    whole.ok_or_else(|| Error::invalid("an atomic change needs at least one mutation"))
}

fn pair(exception: Exception) -> wire::Pair {
    wire::Pair { key: exception.full_class().into(), value: exception.to_string().into() }
}

fn results(
    region: &wire::RegionActions,
    plan: MultiPlan,
    outcomes: &Outcomes,
    output: &mut CellWriter,
) -> wire::RegionResults {
    let failed = |exception| wire::RegionResults { thrown: Some(pair(exception)), ..wire::RegionResults::default() };
    let outcomes = match plan.table {
        Ok(table) => outcomes.get(&table).map_or(&[][..], Vec::as_slice),
        Err(exception) => return failed(exception),
    };
    let mut outcomes = plan.places.into_iter().map(|place| outcomes[place?].clone());
    let (mut applied, mut shared) = (None, None);
    if plan.is_atomic {
        match outcomes.next() {
            Some(Ok(outcome)) => (applied, shared) = (Some(outcome.applied), Some(outcome.row)),
            Some(Err(exception)) => return failed(exception),
            None => {}
        }
    }
    let wants_row = |action: &wire::Action| action.mutation.as_ref().is_none_or(requests::wants_result);
    let any_wants_row = region.actions.iter().any(wants_row);
    let result = |(position, action): (u32, &wire::Action)| {
        // Atomic actions need not be numbered. The client waits for a result at each place, and reads the first.
        let index = if plan.is_atomic { Some(position) } else { action.index };
        if plan.has_old_condition {
            return wire::ActionResult { index, ..Default::default() };
        }
        let row = match if plan.is_atomic { any_wants_row } else { wants_row(action) } {
            true => outcomes.next().map_or_else(|| Ok(shared.take().unwrap_or_default()), |it| it.map(|it| it.row)),
            false => outcomes.next().transpose().map(|_| Row::default()),
        };
        let existence_only = action.get.as_ref().is_some_and(wire::Get::existence_only);
        match row.and_then(|row| Ok(rows::found(&row, existence_only, output)?)) {
            Ok(row) => wire::ActionResult { index, row: Some(row), ..Default::default() },
            Err(exception) => wire::ActionResult { index, thrown: Some(pair(exception)), ..Default::default() },
        }
    };
    wire::RegionResults { results: (0..).zip(&region.actions).map(result).collect(), thrown: None, applied }
}
