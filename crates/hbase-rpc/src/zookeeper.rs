//! As much of ZooKeeper as HBase's clients use to find a cluster. It is read-only, and has no sessions and no watches.
//!
//! ```text
//! request   length of the rest (4) | id (4) | operation (4) | body
//! answer    length of the rest (4) | id (4) | transaction (8) | error (4) | body
//! ```

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use http::HeaderMap;
use prost::Message;
use staffa_api::Call;
use staffa_hbase::{Backend, ClientView, names, wire};
use staffa_model::ErrorKind;
use staffa_net::stream::{Input, malformed, send};
use staffa_net::{Connection, Listener};
use tokio_util::sync::CancellationToken;

use crate::views;

/// For reading the catalog. A client gives up on a server that is silent for two thirds of its session's timeout.
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_FRAME_BYTES: usize = 1 << 20;
const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const SYNC: i32 = 9;
const PING: i32 = 11;
const GET_CHILDREN_AND_STAT: i32 = 12;
const AUTHENTICATE: i32 = 100;
const SET_WATCHES: [i32; 2] = [101, 105];
const CLOSE: i32 = -11;
/// The client tries again.
const CONNECTION_LOSS: i32 = -4;
const NO_NODE: i32 = -101;
const NOT_PERMITTED: i32 = -102;
/// Of a region.
const OPEN: i32 = 3;

/// Serves until `stop`.
pub async fn serve(listener: Listener, backend: Arc<Backend>, stop: CancellationToken) {
    let serve = move |connection, stop: CancellationToken| {
        let session = stop.run_until_cancelled_owned(session(connection, backend.clone()));
        async { session.await.unwrap_or(Ok(())) }
    };
    staffa_net::serve(listener, stop, serve).await;
}

async fn session(connection: Connection, backend: Arc<Backend>) -> io::Result<()> {
    let client_view = backend.directory.client_view(&connection.peer);
    let admitted = backend.admit(&connection.peer, &HeaderMap::new()).await.ok();
    // The client then tries again, where it would take a missing node for an answer.
    let cluster_id = backend.directory.cluster_id().map_err(io::Error::other)?;
    let (reader, mut writer) = tokio::io::split(connection);
    let (mut input, mut has_greeted) = (Input::new(reader), false);
    while input.has_more().await? {
        let length = input.length().await?;
        if length == u32::from_be_bytes(*b"ruok") as usize {
            return send(&mut writer, b"imok").await;
        }
        if length > MAX_FRAME_BYTES {
            return Err(malformed("it does not speak ZooKeeper's protocol"));
        }
        let (mut request, mut answer, mut operation) = (input.take(length).await?, vec![0; 4], 0);
        if std::mem::replace(&mut has_greeted, true) {
            answer.put_i32(request.try_get_i32().map_err(malformed)?);
            operation = request.try_get_i32().map_err(malformed)?;
            let nodes = Nodes {
                backend: &backend,
                client_view: &client_view,
                cluster_id: &cluster_id,
                admitted: admitted.as_ref(),
            };
            let body = nodes.answer(operation, request).await;
            answer.put_i64(1);
            answer.put_i32(body.as_ref().err().copied().unwrap_or(0));
            answer.extend(body.unwrap_or_default());
        } else {
            greet(request, backend.env.random_u64(), &mut answer).map_err(malformed)?;
        }
        let length = (answer.len() as u32 - 4).to_be_bytes();
        answer[..4].copy_from_slice(&length);
        send(&mut writer, &answer).await?;
        if operation == CLOSE {
            break;
        }
    }
    Ok(())
}

/// Grants any session, new or old.
fn greet(mut request: Bytes, fresh_id: u64, answer: &mut Vec<u8>) -> Result<(), bytes::TryGetError> {
    let (version, _last_transaction) = (request.try_get_i32()?, request.try_get_i64()?);
    let (timeout_ms, id) = (request.try_get_i32()?, request.try_get_u64()?);
    let password_bytes = request.try_get_u32()? as usize;
    answer.put_i32(version);
    answer.put_i32(timeout_ms.clamp(4000, 120_000));
    answer.put_u64(if id == 0 { fresh_id | 1 } else { id });
    put_counted(answer, &[0; 16]);
    // "Read-only" would make clients look for another server. Old ones know no such flag.
    answer.extend((request.len() > password_bytes).then_some(0));
    Ok(())
}

fn put_counted(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

struct Nodes<'a> {
    backend: &'a Backend,
    client_view: &'a ClientView,
    cluster_id: &'a str,
    /// A stranger gets a session all the same, since a client whose connection is closed tries again for minutes.
    admitted: Option<&'a Call>,
}

impl Nodes<'_> {
    /// The body, or ZooKeeper's number for the error.
    async fn answer(&self, operation: i32, mut request: Bytes) -> Result<Vec<u8>, i32> {
        if [PING, CLOSE, AUTHENTICATE].contains(&operation) || SET_WATCHES.contains(&operation) {
            return Ok(Vec::new());
        }
        let length = request.try_get_u32().unwrap_or_default() as usize;
        let (path, mut body) = (String::from_utf8_lossy(request.get(..length).unwrap_or_default()), Vec::new());
        if operation == SYNC {
            put_counted(&mut body, path.as_bytes());
            return Ok(body);
        }
        let is_read = [EXISTS, GET_DATA, GET_CHILDREN, GET_CHILDREN_AND_STAT].contains(&operation);
        let call = self.admitted.filter(|_| is_read).ok_or(NOT_PERMITTED)?.another(PATIENCE);
        let node = self.node(&call, &path).await.map_err(|error| match error.kind() {
            ErrorKind::AccessDenied | ErrorKind::Unauthenticated => NOT_PERMITTED,
            _ => CONNECTION_LOSS,
        });
        let (data, children) = node?.ok_or(NO_NODE)?;
        match operation {
            GET_DATA => put_counted(&mut body, &data),
            GET_CHILDREN | GET_CHILDREN_AND_STAT => {
                body.put_u32(children.len() as u32);
                children.iter().for_each(|child| put_counted(&mut body, child.as_bytes()));
            }
            _ => {}
        }
        if operation != GET_CHILDREN {
            // Times, versions and the owner come first, and a transaction last.
            body.put_bytes(0, 52);
            body.put_u32(data.len() as u32);
            body.put_u32(children.len() as u32);
            body.put_u64(0);
        }
        Ok(body)
    }

    /// Its data and children. Any first name will do for `/hbase`, since distributions differ in that.
    async fn node(&self, call: &Call, path: &str) -> staffa_model::Result<Option<(Vec<u8>, Vec<String>)>> {
        let directory = &self.backend.directory;
        // A mark, the writer's name after its length, and another mark.
        let leaf = |message: Vec<u8>| ([b"\xFF\0\0\0\x06staffaPBUF", &message[..]].concat(), Vec::new());
        let server =
            |server, state| leaf(wire::OneServer { server: names::server_to_wire(&server), state }.encode_to_vec());
        let folder = |children: &[&str]| (Vec::new(), children.iter().map(|&child| child.into()).collect());
        Ok(Some(match path.split('/').collect::<Vec<_>>()[..] {
            ["", ""] => folder(&["hbase"]),
            ["", _] => folder(&["backup-masters", "hbaseid", "master", "meta-region-server", "rs", "table"]),
            ["", _, "backup-masters"] => folder(&[]),
            ["", _, "hbaseid"] => leaf(wire::OneText { text: self.cluster_id.into() }.encode_to_vec()),
            ["", _, "master"] => server(directory.master(self.client_view), None),
            ["", _, "meta-region-server"] => server(directory.meta_server(self.client_view), Some(OPEN)),
            ["", _, "rs"] => (Vec::new(), directory.servers(self.client_view).iter().map(names::server_name).collect()),
            // Clients before 2.0 read tables' states here.
            ["", _, "table"] => {
                let tables = views::tables(self.backend, call, None).await?;
                (Vec::new(), tables.iter().map(|table| table.schema.name().to_string()).collect())
            }
            ["", _, "table", name] => {
                let Ok(name) = name.parse() else { return Ok(None) };
                let table = views::tables(self.backend, call, Some(&name)).await?.pop();
                return Ok(table.map(|table| leaf(wire::OneNumber { number: table.state as i64 }.encode_to_vec())));
            }
            _ => return Ok(None),
        }))
    }
}
