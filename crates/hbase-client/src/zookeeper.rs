//! Reads one node of ZooKeeper's or lists it, in a session of its own.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use staffa_model::{Error, ErrorKind, Result};
use staffa_net::stream::{Input, malformed, send};
use tokio::net::TcpStream;
use tokio::time::timeout;

const USUAL_PORT: u16 = 2181;
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_FRAME_BYTES: usize = 1 << 20;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const CLOSE: i32 = -11;
const NO_NODE: i32 = -101;
const NOT_ALLOWED: i32 = -102;

/// ZooKeeper's servers, and the node below which HBase keeps its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Quorum {
    servers: Vec<(String, u16)>,
    parent: String,
}

/// `HOST[:PORT],...[:/PARENT]`. The last port also serves the hosts that have none.
impl FromStr for Quorum {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let bad = || Error::invalid(format!("'{text:.256}' is not like zk1,zk2,zk3:2181:/hbase"));
        let (hosts, parent) = text.split_once('/').unwrap_or((text, "hbase"));
        let (mut servers, mut usual) = (Vec::new(), None);
        for server in hosts.trim_end_matches(':').rsplit(',').map(str::trim) {
            let given = server.rsplit_once(':').filter(|_| !server.ends_with(']'));
            let port = given.map(|(_, port)| port.parse().map_err(|_| bad())).transpose()?;
            let (host, usual) =
                (given.map_or(server, |(host, _)| host), *usual.get_or_insert(port.unwrap_or(USUAL_PORT)));
            servers
                .insert(0, (Some(host).filter(|host| !host.is_empty()).ok_or_else(bad)?.into(), port.unwrap_or(usual)));
        }
        Ok(Self { servers, parent: format!("/{}", parent.trim_end_matches('/')) })
    }
}

/// As a replication peer's cluster key.
impl fmt::Display for Quorum {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let servers: Vec<_> = self.servers.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        write!(out, "{}:{}", servers.join(","), self.parent)
    }
}

impl Quorum {
    /// The message in one of HBase's nodes.
    pub async fn read<M: Message + Default>(&self, name: &str) -> Result<M> {
        let answer = self.ask(GET_DATA, name).await?;
        let mut answer = answer.ok_or_else(|| ErrorKind::Unavailable.error(format!("{self} has no node {name}")))?;
        take_text(&mut answer).and_then(unwrap).ok_or_else(|| Error::invalid(format!("{self}/{name} is not HBase's")))
    }

    /// The names of a node's children. A node that does not exist has none.
    pub async fn list(&self, name: &str) -> Result<Vec<String>> {
        let Some(mut answer) = self.ask(GET_CHILDREN, name).await? else { return Ok(Vec::new()) };
        let count = answer.try_get_u32().ok();
        let child = |_| String::from_utf8(take_text(&mut answer)?.into()).ok();
        let children = count.and_then(|count| (0..count).map(child).collect());
        children.ok_or_else(|| Error::invalid(format!("the list of {self}/{name} is malformed")))
    }

    /// The answer of the first server that gives one. None if there is no such node.
    async fn ask(&self, operation: i32, name: &str) -> Result<Option<Bytes>> {
        let (path, mut cause) = (format!("{}/{name}", self.parent), String::new());
        for (host, port) in &self.servers {
            let address = format!("{host}:{port}");
            match timeout(PATIENCE, call(&address, operation, &path)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok((0, answer)) => return Ok(Some(answer)),
                Ok((NO_NODE, _)) => return Ok(None),
                Ok((NOT_ALLOWED, _)) => {
                    return Err(ErrorKind::AccessDenied.error(format!("ZooKeeper does not let {path} be read")));
                }
                Ok((code, _)) => cause = format!("{address}: it answered with error {code}"),
                Err(error) => cause = format!("{address}: {error}"),
            }
        }
        Err(ErrorKind::Unavailable.error(format!("cannot read {path} in ZooKeeper at {cause}")))
    }
}

fn take_text(answer: &mut Bytes) -> Option<Bytes> {
    let length = answer.try_get_u32().ok()? as usize;
    (length <= answer.len()).then(|| answer.split_to(length))
}

/// HBase puts a mark, the writer's name after its length, and another mark before the message.
fn unwrap<M: Message + Default>(data: Bytes) -> Option<M> {
    let mut rest = data.strip_prefix(&[0xFF])?;
    let name_bytes = rest.try_get_u32().ok()? as usize;
    M::decode(rest.get(name_bytes..)?.strip_prefix(b"PBUF")?).ok()
}

/// Returns the answer's error code, and what follows it.
async fn call(address: &str, operation: i32, path: &str) -> io::Result<(i32, Bytes)> {
    let (reader, mut writer) = TcpStream::connect(address).await?.into_split();
    let mut input = Input::new(reader);
    let mut exchange = async |request: Vec<u8>| {
        send(&mut writer, &[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).await?;
        match input.length().await? {
            length if length > MAX_FRAME_BYTES => Err(malformed("it does not speak ZooKeeper's protocol")),
            length => input.take(length).await,
        }
    };
    // The version and the last transaction, a timeout, and no session with no password.
    let mut greeting = vec![0; 12];
    greeting.put_u32(PATIENCE.as_millis() as u32);
    greeting.put_u64(0);
    greeting.put_u32(16);
    greeting.put_bytes(0, 16);
    exchange(greeting).await?;

    let header = |id: i32, operation: i32| [id, operation].map(i32::to_be_bytes).concat();
    let request = [&header(1, operation)[..], &(path.len() as u32).to_be_bytes(), path.as_bytes(), &[0]].concat();
    let mut answer = exchange(request).await?;
    let _or_the_session_expires = exchange(header(2, CLOSE)).await;
    let (_id, _transaction) = (answer.try_get_i32()?, answer.try_get_i64()?);
    Ok((answer.try_get_i32()?, answer))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quorum_is_read_as_hbase_and_zookeeper_spell_it() {
        for (text, key) in [
            ("zk", "zk:2181:/hbase"),
            ("a, b:2222:/hbase-secure", "a:2222,b:2222:/hbase-secure"),
            ("a:1,b:2/x/", "a:1,b:2:/x"),
            ("[::1]", "[::1]:2181:/hbase"),
        ] {
            assert_eq!(text.parse::<Quorum>().unwrap().to_string(), key);
        }
        assert!(["", "a,,b", "a:port"].iter().all(|text| text.parse::<Quorum>().is_err()));
    }
}
