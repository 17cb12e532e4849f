//! The start of a connection: the preamble, the refusal of SASL, and the client's greeting.

use std::io;

use prost::Message;
use staffa_api::Call;
use staffa_hbase::cells::Codec;
use staffa_hbase::exception::Exception;
use staffa_hbase::{Directory, wire};
use staffa_net::Connection;
use staffa_net::stream::{Input, malformed, send};
use tokio::io::{ReadHalf, WriteHalf};

use crate::client::ClientVersion;
use crate::compression::Compressor;
use crate::frame::{MAX_HEADER_BYTES, head};

/// The id of an answer that is about the connection.
const NO_CALL: u32 = u32::MAX;
const SIMPLE_AUTHENTICATION: u8 = 80;
/// In the place of the length of a SASL token, it tells the client to go on without.
const SWITCH_TO_SIMPLE: i32 = -88;
const NO_KERBEROS: &str = "Staffa does not support Kerberos or SASL; set hbase.security.authentication to simple";

/// What a client has asked for.
pub struct Terms {
    pub service: String,
    pub client: ClientVersion,
    pub codec: Codec,
    pub compressor: Option<Compressor>,
}

/// The client's terms, or all that it is still to be sent.
pub async fn greet(
    directory: &Directory,
    admitted: &staffa_model::Result<Call>,
    input: &mut Input<ReadHalf<Connection>>,
    writer: &mut WriteHalf<Connection>,
) -> io::Result<Result<Terms, Vec<u8>>> {
    let mut preamble = input.take(6).await?;
    // Clients from 2.6 on can ask for the server's principal first.
    if preamble == "Securi" {
        send(writer, &refusal("ipc.SecurityNotEnabledException", NO_KERBEROS)).await?;
        preamble = input.take(6).await?;
    }
    match (&preamble[..], admitted) {
        ([b'H', b'B', b'a', b's', 0, SIMPLE_AUTHENTICATION], _) => {}
        ([b'H', b'B', b'a', b's', 0, _], Ok(_)) => {
            send(writer, &[0, SWITCH_TO_SIMPLE].map(i32::to_be_bytes).concat()).await?;
            let _its_first_token = read_counted(input).await?;
        }
        ([b'H', b'B', b'a', b's', 0, _], Err(cause)) => {
            return Ok(Err(sasl_refusal(&format!("Staffa does not support Kerberos or SASL, and {cause}"))));
        }
        ([b'H', b'B', b'a', b's', ..], _) => {
            return Ok(Err(refusal("ipc.WrongVersionException", "Staffa speaks version 0")));
        }
        (b"Regist", _) => {
            let id = admitted.clone().and_then(|_| directory.cluster_id()).map(|text| wire::OneText { text }.into());
            return Ok(Err(head(NO_CALL, id.map_err(Into::into), 0)));
        }
        _ => {
            send(writer, b"This port speaks gRPC and HBase's RPC.\r\n").await?;
            return Err(malformed("it speaks neither gRPC nor HBase's RPC"));
        }
    }
    Ok(terms(&wire::Greeting::decode(read_counted(input).await?).map_err(malformed)?))
}

async fn read_counted(input: &mut Input<ReadHalf<Connection>>) -> io::Result<bytes::Bytes> {
    match input.length().await? {
        length if length > MAX_HEADER_BYTES => Err(malformed(format_args!("its greeting has {length} bytes"))),
        length => input.take(length).await,
    }
}

fn terms(greeting: &wire::Greeting) -> Result<Terms, Vec<u8>> {
    let codec = Codec::of(greeting.codec.as_deref()).ok_or_else(|| {
        let problem = format!("Staffa does not support {:.200}; use KeyValueCodec", greeting.codec());
        refusal("ipc.UnsupportedCellCodecException", &problem)
    })?;
    let compressor = |class: &str| {
        Compressor::of(class).ok_or_else(|| {
            let problem = format!("Staffa does not support {class:.200}; hbase.client.rpc.compressor can be");
            refusal("ipc.UnsupportedCompressionCodecException", &format!("{problem} Snappy, LZ4, gzip or deflate"))
        })
    };
    let compressor = greeting.compressor.as_deref().map(compressor).transpose()?;
    if greeting.cipher.is_some() {
        return Err(refusal("ipc.UnsupportedCryptoException", NO_KERBEROS));
    }
    Ok(Terms { service: greeting.service().into(), client: ClientVersion::of(greeting), codec, compressor })
}

fn refusal(class: &'static str, problem: &str) -> Vec<u8> {
    head(NO_CALL, Err(Exception::new(class, problem)), 0)
}

/// A client that has begun SASL reads a status, and then a class and a text, each after its length.
fn sasl_refusal(problem: &str) -> Vec<u8> {
    let class = Exception::new("ipc.BadAuthException", "").full_class();
    let counted = |text: &str| [&(text.len() as u32).to_be_bytes(), text.as_bytes()].concat();
    [1_u32.to_be_bytes().to_vec(), counted(&class), counted(problem)].concat()
}
