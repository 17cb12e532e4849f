"""Clients of both APIs, generated from the definitions in proto/hbase."""

import os
import socket
import ssl
from pathlib import Path
from typing import Any

import thriftpy2
from thriftpy2.protocol import TBinaryProtocolFactory, TCompactProtocolFactory
from thriftpy2.rpc import make_client
from thriftpy2.transport import TBufferedTransportFactory, TFramedTransportFactory

DEFINITIONS = Path(__file__).resolve().parents[3] / "proto" / "hbase"
one = thriftpy2.load(str(DEFINITIONS / "thrift1.thrift"), module_name="one_thrift")
two = thriftpy2.load(str(DEFINITIONS / "thrift2.thrift"), module_name="two_thrift")

FORMS = [(transport, protocol) for transport in ("buffered", "framed") for protocol in ("binary", "compact")]
TIMEOUT_SECONDS = 120

Address = tuple[str, int]


def parse_address(text: str) -> Address:
    host, port = text.rsplit(":", 1)
    return host, int(port)


def under_test(version: int) -> Address:
    """From THRIFT1 or THRIFT2."""
    return parse_address(os.environ[f"THRIFT{version}"])


def connect(
    version: int,
    address: Address | None = None,
    transport: str = "buffered",
    protocol: str = "binary",
    tls: ssl.SSLContext | None = None,
) -> Any:
    protocols = {"binary": TBinaryProtocolFactory, "compact": TCompactProtocolFactory}
    transports = {"buffered": TBufferedTransportFactory, "framed": TFramedTransportFactory}
    return make_client(
        one.Hbase if version == 1 else two.THBaseService,
        *(address or under_test(version)),
        proto_factory=protocols[protocol](decode_response=False),
        trans_factory=transports[transport](),
        timeout=TIMEOUT_SECONDS * 1000,
        ssl_context=tls,
    )


def raw_socket(version: int) -> socket.socket:
    return socket.create_connection(under_test(version), timeout=TIMEOUT_SECONDS)


def text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
