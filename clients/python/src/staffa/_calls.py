"""Calls and their retries, with no I/O, so that the blocking client and asyncio's share them."""

import os
import random
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypedDict, TypeVar

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from staffa._errors import StaffaError
from staffa._selection import check_options
from staffa.v1 import access_pb2, admin_pb2, replication_pb2, table_pb2

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

DEFAULT_ADDRESS = "127.0.0.1:16020"
DEFAULT_TIMEOUT = 30.0
# A server forgets a nonce after 30 minutes, and would apply a later retry again.
_MAX_RETRY_SECONDS = 25 * 60
# A server that has never answered is more likely at another address than restarting.
_FIRST_CONTACT_SECONDS = 3.0
_CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Streams have no deadline, so only pings notice a frozen server.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_METHODS = {
    method.input_type: method
    for file in (access_pb2, admin_pb2, replication_pb2, table_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class Options(TypedDict, total=False):
    timeout: float
    """Seconds for a read or a write with its retries, and for a stream to get going again."""
    token: str
    tls: bool
    """Trust the usual authorities. Any of the options below turns TLS on too."""
    tls_ca: str | os.PathLike[str]
    tls_server_name: str
    client_cert: str | os.PathLike[str]
    client_key: str | os.PathLike[str]


class Send(NamedTuple):
    request: Message
    timeout: float | None


Plan = Generator[Send | float, Any, T]
"""The steps of a call. It yields a request and is sent the answer or thrown the error, or yields seconds to sleep."""


class Stream(Protocol[T_co]):
    """A streaming call. `request` goes on from the last response, and is None once all has been read."""

    request: Any

    def take(self, response: Any) -> Iterable[T_co]: ...


class Backoff:
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + min(seconds, _MAX_RETRY_SECONDS)
        self._pause = 0.01

    def time_left(self) -> float:
        return self._deadline - time.monotonic()

    def pause_after(self, error: StaffaError) -> float | None:
        """None if the call is not to be retried."""
        self._pause = min(2 * self._pause, 1.0)
        pause = max(self._pause * random.uniform(0.5, 1), error.retry_after_ms / 1000)
        return pause if error.is_retryable and pause < self.time_left() else None


class Endpoint:
    """How to reach a server, and how long to try."""

    def __init__(self, address: str, options: Options) -> None:
        check_options(options, Options)
        self.address = address
        self.timeout = options.get("timeout", DEFAULT_TIMEOUT)
        self.has_answered = False
        self.metadata = (("authorization", f"Bearer {options['token']}"),) if "token" in options else ()
        self.channel_options = list(_CHANNEL_OPTIONS)
        if name := options.get("tls_server_name"):
            self.channel_options.append(("grpc.ssl_target_name_override", name))
        files = [options.get("tls_ca"), options.get("client_key"), options.get("client_cert")]
        if bool(files[1]) != bool(files[2]):
            raise ValueError("give both client_cert and client_key")
        pems = [Path(file).read_bytes() if file else None for file in files]
        self.credentials = grpc.ssl_channel_credentials(*pems) if options.get("tls") or name or any(files) else None

    def backoff(self) -> Backoff:
        return Backoff(self.timeout if self.has_answered else min(self.timeout, _FIRST_CONTACT_SECONDS))

    def call(self, request: Message, *, is_long: bool = False) -> Plan[Any]:
        """A long call has no deadline, and the timeout counts from its first failure."""
        if _METHODS[request.DESCRIPTOR].server_streaming:
            raise TypeError(f"{request.DESCRIPTOR.name} is answered by a stream; use a table's scan() or changes()")
        if "nonce" in request.DESCRIPTOR.fields_by_name:
            request = type(request).FromString(request.SerializeToString())
            request.MergeFrom(type(request)(nonce=os.urandom(16)))  # type: ignore[call-arg]
        whole, backoff = Backoff(self.timeout), None
        while True:
            try:
                return (yield Send(request, None if is_long else whole.time_left()))
            except StaffaError as error:
                backoff = backoff or (whole if self.has_answered and not is_long else self.backoff())
                if (pause := backoff.pause_after(error)) is None:
                    raise
            yield pause


def method_of(request: Message) -> tuple[str, Any, Any]:
    """The path, serializer and deserializer of the call that takes `request`."""
    method = _METHODS[request.DESCRIPTOR]
    path = f"/{method.containing_service.full_name}/{method.name}"
    return path, type(request).SerializeToString, GetMessageClass(method.output_type).FromString
