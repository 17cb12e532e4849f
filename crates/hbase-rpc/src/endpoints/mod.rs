//! The coprocessor endpoints that ship with HBase. Every table has them, whether or not its schema names them.

mod aggregate;

use prost::Message;
use staffa_hbase::cells::CellReader;
use staffa_hbase::exception::{Exception, unsupported};
use staffa_hbase::wire;
use staffa_model::{MultiRowMutation, Mutation, Nonce};

use crate::{HbaseRpc, Request, Result, requests, views};

impl HbaseRpc {
    pub(crate) async fn exec_service(&self, request: &Request<'_>) -> Result<wire::ExecAnswer> {
        let wire::ExecCall { region, call } = request.decode()?;
        let answer = self.call_endpoint(request, &region, &call).await?;
        Ok(wire::ExecAnswer { region, answer })
    }

    pub(crate) async fn call_endpoint(
        &self,
        request: &Request<'_>,
        region: &wire::RegionName,
        call: &wire::EndpointCall,
    ) -> Result<wire::Pair> {
        let service = call.service.strip_prefix("hbase.pb.").unwrap_or(&call.service);
        let message = match (service, &call.method[..]) {
            ("AggregateService", method) => {
                self.aggregate(request, region, method, request.decode_part(&call.message)?).await?.encode_to_vec()
            }
            ("MultiRowMutationService", "MutateRows") => {
                self.mutate_rows(request, region, request.decode_part(&call.message)?).await?.encode_to_vec()
            }
            (service, method) => return Err(no_such_endpoint(service, method)),
        };
        Ok(wire::Pair { key: Default::default(), value: message.into() })
    }

    async fn mutate_rows(
        &self,
        request: &Request<'_>,
        region: &wire::RegionName,
        wanted: wire::MutateRowsCall,
    ) -> Result<wire::OneFlag> {
        let table = self.named_region(&request.call, region).await.and_then(views::writable)?;
        let no_block = &mut CellReader::new(Default::default());
        let changes = wanted.mutations.iter().map(|mutation| requests::mutation(mutation, None, no_block));
        let check = |condition: &wire::Condition| {
            requests::conditional(Mutation::new(condition.row.clone()), Some(condition), &self.backend)
        };
        let mutations = changes.chain(wanted.conditions.iter().map(check)).collect::<staffa_model::Result<Vec<_>>>()?;
        let mut rows = MultiRowMutation::new(mutations);
        rows.nonce = requests::nonce(wanted.nonce_group, wanted.nonce).map(|id| Nonce { id, first_attempt: false });
        Ok(wire::OneFlag { flag: self.backend.tables.mutate_rows(&request.call, &table, &rows).await? })
    }
}

pub fn no_such_endpoint(service: &str, method: &str) -> Exception {
    let refusal = unsupported(format_args!("{service:.200}.{method:.64}: coprocessors need a JVM on the server"));
    Exception::new("exceptions.UnknownProtocolException", refusal.message())
}
